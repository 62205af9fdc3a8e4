//! Nodes that move to a newer format, one at a time.

use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use quorate_raft::{Machine, Origin, Replica, SnapshotReader, SnapshotWriter, Usage, codec};

use crate::recovery::{frequent_snapshots, leave_the_third_behind};
use crate::support::*;

/// The next format of [`Lines`], whose commands are numbers.
#[derive(Clone, Default)]
struct Numbers {
    lines: Lines,
    outdated: bool,
}

impl Machine for Numbers {
    type Command = u64;
    type Reply = usize;
    const FORMAT: u16 = 2;

    fn apply(&mut self, number: u64) -> usize {
        self.outdated = false;
        self.lines.apply(number.to_string().into())
    }

    fn apply_older(&mut self, _: u16, command: &[u8]) -> io::Result<()> {
        self.outdated = true;
        self.lines.apply(codec::decode::<Arc<str>>(command)?);
        Ok(())
    }

    fn save(&self, out: &mut SnapshotWriter) -> io::Result<()> {
        assert!(!self.outdated);
        self.lines.save(out)
    }

    fn load(input: &mut SnapshotReader, origin: Origin) -> io::Result<Self> {
        let (outdated, lines) = (input.format() == 1, Lines::load(input, origin)?);
        Ok(Numbers { lines, outdated })
    }

    fn usage(&self) -> Usage {
        Usage {
            outdated: self.outdated,
            ..Usage::default()
        }
    }
}

async fn upgraded(network: &TestNetwork, host: u8) -> Replica<Numbers> {
    let mut config = frequent_snapshots(network, host);
    // Any log at all would lead to a snapshot.
    config.snapshot_log_bytes = Some(1);
    Replica::start(config).await.unwrap().0
}

async fn until_true(check: impl Fn() -> bool) {
    or_time_out(async {
        while !check() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn an_upgraded_node_waits_and_can_go_back_and_an_upgraded_majority_carries_on() {
    let network = TestNetwork::new();
    let mut old = network.three().await;
    write(&old[0], "a").await;
    read(&old[0]).await;
    old[0].shutdown().await;
    let first = upgraded(&network, 1).await;
    until_true(|| (first.status().waiting).is_some_and(|why| why.ends_with("yet: n2, n3"))).await;
    assert!(first.awaits_upgrades());
    write(&old[1], "b").await;
    assert_eq!(first.read(|state| state.lines.0.len()), 1);
    first.shutdown().await;

    old[0] = network.start(1, &[1, 2, 3]).await;
    assert_eq!(read(&old[0]).await, ["a", "b"]);
    stop(&old[..2]).await;
    let new = [upgraded(&network, 1).await, upgraded(&network, 2).await];
    let terms = new.iter().map(|node| Box::pin(node.lead()));
    let term = or_time_out(futures_util::future::select_all(terms)).await.0;
    assert_eq!(term.write(&7).await, Ok(3));
    until(&old[2..], |status| !status.has_quorum).await;
    assert!(!old[2].awaits_upgrades());

    let outdated = network.start(4, &[1]).await;
    waiting_for(&outdated, "runs a newer version").await;
    stop(&[outdated, old[2].clone()]).await;
    futures_util::future::join_all(new.iter().map(Replica::shutdown)).await;
}

#[tokio::test]
async fn a_leader_that_has_not_converted_sends_its_old_snapshot_as_it_is() {
    let network = TestNetwork::new();
    let (old, lines) = leave_the_third_behind(&network).await;
    read(&old[0]).await;
    stop(&old).await;
    let snapshot = |host| fs::read(network.config(host, &[]).data_dir.join("snapshot")).unwrap();
    let before = snapshot(1);

    let new = [upgraded(&network, 1).await, upgraded(&network, 3).await];
    new[1].read_barrier(TEST_TIMEOUT).await.unwrap();
    assert!(snapshot(1) == before && snapshot(3) == before);
    let term = or_time_out(new[0].lead()).await;
    assert_eq!(term.write(&7).await, Ok(lines.len() + 1));
    until_true(|| snapshot(1) != before && snapshot(3) != before).await;
    futures_util::future::join_all(new.iter().map(Replica::shutdown)).await;
}

#[tokio::test]
async fn blank_nodes_of_two_formats_do_not_found_a_cluster() {
    let network = TestNetwork::new();
    let old = network.start(1, &[1, 2]).await;
    let (new, _) = (Replica::<Numbers>::start(network.config(2, &[1, 2])).await).unwrap();
    waiting_for(&old, "runs a newer version").await;
    until_true(|| (new.status().waiting).is_some_and(|why| why.contains("an older version"))).await;
    new.shutdown().await;
    old.shutdown().await;
}
