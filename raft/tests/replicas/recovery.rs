//! Snapshots, restarts, backups, and new clusters from old state.

use std::fs::{self, File};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use quorate_raft::{
    Config, Machine, Origin, Replica, SnapshotReader, SnapshotWriter, StartError, StorageError,
    read_state, seed, verify,
};
use tokio::sync::Mutex;

use crate::support::*;

pub fn frequent_snapshots(network: &TestNetwork, host: u8) -> Config {
    Config {
        snapshot_log_bytes: Some(100_000),
        ..network.config(host, &[1, 2, 3])
    }
}

/// Stops the third node, and writes until the others have purged what it lacks.
pub async fn leave_the_third_behind(network: &TestNetwork) -> (Vec<Node>, Vec<String>) {
    let mut nodes = start_all([1, 2, 3].map(|host| frequent_snapshots(network, host))).await;
    let third = nodes.pop().unwrap();
    third.shutdown().await;
    let behind = third.status().applied + 5;
    let lines: Vec<_> = (10..40).map(|it| it.to_string().repeat(20_000)).collect();
    for line in &lines {
        write(&nodes[0], line).await;
    }
    until(&nodes, |status| status.purged > Some(behind)).await;
    (nodes, lines)
}

#[tokio::test]
async fn a_follower_behind_the_purged_log_gets_a_snapshot_and_all_restart_from_theirs() {
    let network = TestNetwork::new();
    let (mut nodes, lines) = leave_the_third_behind(&network).await;
    nodes.push(start(frequent_snapshots(&network, 3)).await);
    assert!(read(&nodes[2]).await == lines);
    until(&nodes, |status| status.snapshot_bytes > 0).await;
    stop(&nodes).await;

    let nodes = start_all([1, 2, 3].map(|host| frequent_snapshots(&network, host))).await;
    for node in &nodes {
        assert!(read(node).await == lines);
    }
    stop(&nodes).await;
}

#[tokio::test]
async fn a_damaged_snapshot_reaches_nobody_else_and_is_refused_at_a_start() {
    let network = TestNetwork::new();
    let (nodes, lines) = leave_the_third_behind(&network).await;
    // Restarted so that no later snapshot replaces the damaged one.
    stop(&nodes).await;
    let nodes = [
        network.start(1, &[2, 3]).await,
        network.start(2, &[1, 3]).await,
    ];
    lead_from_first(&nodes).await;
    let path = frequent_snapshots(&network, 1).data_dir.join("snapshot");
    let mut bytes = fs::read(&path).unwrap();
    bytes[1000] ^= 1;
    fs::write(&path, bytes).unwrap();

    let third = start(frequent_snapshots(&network, 3)).await;
    assert!(read(&third).await == lines);
    nodes[0].shutdown().await;
    let refusal = Node::start(frequent_snapshots(&network, 1))
        .await
        .err()
        .unwrap();
    assert!(matches!(
        refusal,
        StartError::Storage(StorageError::Damaged { .. })
    ));
    stop(&[third, nodes[1].clone()]).await;
}

#[tokio::test]
async fn a_slow_load_keeps_its_follower_alive_and_the_log_that_it_will_need() {
    static LOADING: Mutex<()> = Mutex::const_new(());
    static LOADS: AtomicUsize = AtomicUsize::new(0);

    #[derive(Clone, Default)]
    struct Slow(Lines);

    impl Machine for Slow {
        type Command = Arc<str>;
        type Reply = usize;
        const FORMAT: u16 = Lines::FORMAT;

        fn apply(&mut self, line: Arc<str>) -> usize {
            self.0.apply(line)
        }

        fn save(&self, out: &mut SnapshotWriter) -> io::Result<()> {
            self.0.save(out)
        }

        fn load(input: &mut SnapshotReader, origin: Origin) -> io::Result<Self> {
            LOADS.fetch_add(1, Ordering::Relaxed);
            drop(LOADING.blocking_lock());
            Lines::load(input, origin).map(Slow)
        }
    }

    let network = TestNetwork::new();
    let (nodes, mut lines) = leave_the_third_behind(&network).await;
    lead_from_first(&nodes).await;
    let held = LOADING.lock().await;
    let config = frequent_snapshots(&network, 3);
    let (third, _) = Replica::<Slow>::start(config).await.unwrap();
    until(&nodes, |_| LOADS.load(Ordering::Relaxed) > 0).await;
    let sent = nodes[0].status().applied;
    for number in 40..60 {
        lines.push(number.to_string().repeat(20_000));
        write(&nodes[0], lines.last().unwrap()).await;
    }
    until(&nodes[1..], |status| status.purged > Some(sent + 5)).await;
    assert!(nodes[0].status().purged <= Some(sent));
    assert_eq!(third.status().leader.as_deref(), Some("n1"));

    drop(held);
    third.read_barrier(TEST_TIMEOUT).await.unwrap();
    assert!(third.read(|slow| slow.0.0.iter().map(|line| &**line).eq(&lines)));
    assert_eq!(LOADS.load(Ordering::Relaxed), 1);
    third.shutdown().await;
    stop(&nodes).await;
}

#[tokio::test]
async fn a_follower_put_back_to_an_older_disk_is_refilled() {
    let network = TestNetwork::new();
    let mut nodes = network.three().await;
    lead_from_first(&nodes).await;
    let (disk, older) = (
        network.config(3, &[]).data_dir,
        network.folder.path().join("older"),
    );
    nodes[2].shutdown().await;
    copy_folder(&disk, &older);
    nodes[2] = network.start(3, &[1, 2, 3]).await;
    write(&nodes[0], "a").await;
    assert_eq!(read(&nodes[2]).await, ["a"]);
    nodes[2].shutdown().await;
    network.wipe(3);
    fs::rename(older, disk).unwrap();
    nodes[2] = network.start(3, &[1, 2, 3]).await;
    assert_eq!(read(&nodes[2]).await, ["a"]);
    stop(&nodes).await;
}

#[tokio::test]
async fn a_backup_or_a_survivor_seeds_a_new_cluster_that_can_grow() {
    let network = TestNetwork::new();
    let nodes = network.three().await;
    let old_id = nodes[0].status().cluster.unwrap();
    write(&nodes[0], "a").await;
    let follower = &nodes[(leader(&nodes).await + 1) % 3];
    let mut backup = follower.backup(TEST_TIMEOUT).await.unwrap();
    let path = network.folder.path().join("backup");
    let copied = std::io::copy(&mut backup.file, &mut File::create(&path).unwrap());
    assert_eq!(copied.unwrap(), backup.bytes);
    let saved = verify::<Lines>(&path).unwrap();
    assert_eq!(saved.state.0, ["a".into()]);
    assert_eq!(
        (&saved.cluster, &*saved.founding_settings),
        (&old_id, "UTC")
    );

    write(&nodes[0], "b").await;
    read(&nodes[0]).await;
    let survivor = network.config(1, &[]).data_dir;
    assert!(matches!(
        read_state::<Lines>(&survivor),
        Err(StorageError::Locked(_))
    ));
    stop(&nodes).await;
    let saved = read_state::<Lines>(&survivor).unwrap();
    let seed_survivor = || seed(&survivor, "n1", &saved.founding_settings, &saved.state);
    assert!(matches!(seed_survivor(), Err(StorageError::Occupied(_))));
    (1..=2).for_each(|host| network.wipe(host));
    let new_id = seed_survivor().unwrap();
    assert_ne!(new_id, old_id);

    // A node of the old cluster, still calling for its peers, disturbs nothing.
    let stale = network.start(3, &[1, 2, 3]).await;
    let first = network.start(1, &[1, 2, 3]).await;
    assert_eq!(read(&first).await, ["a", "b"]);
    until(std::slice::from_ref(&stale), |it| it.members.len() == 3).await;
    stale.shutdown().await;
    network.wipe(3);
    let nodes = [
        first,
        network.start(2, &[1, 2, 3]).await,
        network.start(3, &[1, 2, 3]).await,
    ];
    until_all_vote(&nodes, 3).await;
    assert_eq!(read(&nodes[2]).await, ["a", "b"]);
    assert_eq!(nodes[2].status().cluster, Some(new_id));
    stop(&nodes).await;
}
