//! A TCP relay that holds all bytes back for a time, as distance does. Not every kernel has netem.
//!
//! It runs on threads, since Tokio's timers round up to a millisecond.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Gives the address that leads to `target`, with this delay in each direction.
pub fn relay(target: SocketAddr, delay: Duration) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            if let Ok(far) = TcpStream::connect(target) {
                forward(near.try_clone().unwrap(), far.try_clone().unwrap(), delay);
                forward(far, near, delay);
            }
        }
    });
    address
}

/// Reading goes on while earlier bytes wait, so the delay limits no throughput.
fn forward(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    let (sender, held) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && (sender.send((Instant::now() + delay, buffer[..length].to_vec()))).is_ok()
        {}
    });
    thread::spawn(move || {
        to.set_nodelay(true)?;
        for (due, bytes) in held {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Write)
    });
}
