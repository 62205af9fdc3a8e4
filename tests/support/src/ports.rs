//! TCP ports that stay a test's own while its node is down.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};

/// Below the ephemeral ports, which the system could give to any outgoing connection.
const FIRST: u32 = 12_000;
const COUNT: u32 = 20_000;

/// The UDP port of the same number is the lock: every test process sees it, and the system frees
/// it when its owner dies.
pub struct Port(UdpSocket);

impl Port {
    pub fn reserve() -> Port {
        Port::reserve_pattern(&[0]).remove(0)
    }

    /// Ports at these distances from the first.
    pub fn reserve_pattern(offsets: &[u16]) -> Vec<Port> {
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let start = std::process::id().wrapping_mul(211) % COUNT;
        let attempt = |_| {
            let base = FIRST + (start + TRIED.fetch_add(1, Ordering::Relaxed)) % COUNT;
            (offsets
                .iter()
                .map(|offset| Port::claim(base as u16 + offset)))
            .collect()
        };
        (0..COUNT).find_map(attempt).expect("free ports")
    }

    fn claim(number: u16) -> Option<Port> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let lock = UdpSocket::bind(address).ok()?;
        // It does not listen, so a copy in a child that is just starting keeps no node out.
        let probe = tokio::net::TcpSocket::new_v4().ok()?;
        probe.set_reuseaddr(true).ok()?;
        probe.bind(address).ok()?;
        Some(Port(lock))
    }

    pub fn number(&self) -> u16 {
        self.address().port()
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().expect("a bound socket")
    }
}
