//! Growing, shrinking, moving, and the nodes that must be turned away.

use quorate_raft::{Config, FatalError, MembershipError};

use crate::support::*;

#[tokio::test]
async fn a_cluster_grows_from_one_to_five_and_shrinks_to_one() {
    let network = TestNetwork::new();
    let mut nodes = vec![network.start(1, &[]).await];
    write(&nodes[0], "1").await;
    for (joiners, through) in [([2, 3], 1), ([4, 5], 3)] {
        for host in joiners {
            nodes.push(network.start(host, &[through]).await);
            write(&nodes[0], &host.to_string()).await;
        }
        until_all_vote(&nodes, nodes.len()).await;
    }
    assert_eq!(read(&nodes[4]).await, ["1", "2", "3", "4", "5"]);

    while nodes.len() > 1 {
        // The leader itself and a follower, by turns.
        let at = leader(&nodes).await;
        let leaving = (at + nodes.len() % 2) % nodes.len();
        let name = nodes[leaving].status().name;
        remove(&nodes, &name).await;
        let fatal = failure(&nodes.remove(leaving)).await;
        assert!(matches!(fatal, FatalError::Removed(_)), "{fatal}");
        until_all_vote(&nodes, nodes.len()).await;
        write(&nodes[0], &name).await;
    }
    assert_eq!(read(&nodes[0]).await.len(), 9);
    let last = nodes[0].remove(&nodes[0].status().name).await;
    assert!(matches!(last, Err(MembershipError::WouldLoseQuorum { .. })));
    assert_eq!(
        nodes[0].transfer(None).await,
        Err(MembershipError::NoSuccessor)
    );
    stop(&nodes).await;
}

#[tokio::test]
async fn a_dead_node_is_removed_refused_on_its_old_disk_and_welcome_once_wiped() {
    let network = TestNetwork::new();
    let mut nodes = network.three().await;
    write(&nodes[0], "a").await;
    nodes.pop().unwrap().shutdown().await;
    let removal = async |name| on_leader(&nodes, async |node| node.remove(name).await).await;
    let would_lose = MembershipError::WouldLoseQuorum {
        name: "n2".into(),
        reachable: 1,
        voters: 2,
    };
    assert_eq!(removal("n2").await, Err(would_lose));
    let unknown = MembershipError::UnknownName("n9".into());
    assert_eq!(removal("n9").await, Err(unknown));
    let dead = MembershipError::NotReady("n3".into());
    let transfer = on_leader(&nodes, async |node| node.transfer(Some("n3")).await);
    assert_eq!(transfer.await, Err(dead));
    remove(&nodes, "n3").await;

    let fatal = failure(&network.start(3, &[1, 2, 3]).await).await;
    assert!(matches!(fatal, FatalError::Removed(_)), "{fatal}");
    network.wipe(3);
    nodes.push(network.start(3, &[1, 2, 3]).await);
    until_all_vote(&nodes, 3).await;
    assert_eq!(read(&nodes[2]).await, ["a"]);
    stop(&nodes).await;
}

#[tokio::test]
async fn a_wiped_node_replaces_the_member_of_its_name() {
    let network = TestNetwork::new();
    let mut nodes = network.three().await;
    write(&nodes[0], "a").await;
    lead_from_first(&nodes).await;
    nodes[0].shutdown().await;
    let old_disk = network.folder.path().join("old");
    std::fs::rename(network.config(1, &[]).data_dir, &old_disk).unwrap();
    nodes[0] = network.start(1, &[1, 2, 3]).await;
    until_all_vote(&nodes, 3).await;
    assert_eq!(read(&nodes[0]).await, ["a"]);

    let old = start(Config {
        data_dir: old_disk,
        ..network.moved(1, 9, &[1, 2, 3])
    });
    let fatal = failure(&old.await).await;
    assert!(matches!(fatal, FatalError::Replaced { .. }), "{fatal}");
    nodes[1].shutdown().await;
    write(&nodes[0], "b").await;
    stop(&nodes).await;
}

#[tokio::test]
async fn a_namesake_or_a_copy_of_a_live_node_is_refused() {
    let network = TestNetwork::new();
    let mut nodes = network.three().await;
    write(&nodes[0], "a").await;
    let twin = |folder: &str, host| Config {
        data_dir: network.folder.path().join(folder),
        ..network.moved(3, host, &[1, 2])
    };
    let fatal = failure(&start(twin("blank", 8)).await).await;
    assert!(matches!(fatal, FatalError::NameTaken { .. }), "{fatal}");

    nodes[2].shutdown().await;
    copy_folder(&network.config(3, &[]).data_dir, &twin("copy", 9).data_dir);
    nodes[2] = network.start(3, &[1, 2, 3]).await;
    until_all_vote(&nodes, 3).await;
    let fatal = failure(&start(twin("copy", 9)).await).await;
    assert!(matches!(fatal, FatalError::Copy { .. }), "{fatal}");

    // Once the original has moved, only the others know where it is.
    nodes[2].shutdown().await;
    nodes[2] = start(network.moved(3, 7, &[1, 2])).await;
    until(&nodes, |status| {
        status
            .members
            .get(2)
            .is_some_and(|it| it.address == network.address(7))
    })
    .await;
    let fatal = failure(&start(twin("copy", 9)).await).await;
    assert!(matches!(fatal, FatalError::Copy { address, .. } if address == network.address(7)));
    until_all_vote(&nodes, 3).await;
    assert_eq!(read(&nodes[2]).await, ["a"]);
    stop(&nodes).await;
}

#[tokio::test]
async fn nodes_that_all_restart_on_new_addresses_meet_again() {
    for hosts in [&[1, 2, 3][..], &[1]] {
        let network = TestNetwork::new();
        let nodes = start_all(hosts.iter().map(|host| network.config(*host, hosts))).await;
        write(&nodes[0], "a").await;
        stop(&nodes).await;

        // Two of the three take an address that another had.
        let moved: Vec<_> = hosts.iter().map(|host| host + 1).collect();
        let nodes = start_all(
            hosts
                .iter()
                .map(|host| network.moved(*host, host + 1, &moved)),
        )
        .await;
        let addresses: Vec<_> = moved.iter().map(|host| network.address(*host)).collect();
        until(&nodes, |status| {
            status.members.iter().map(|it| &it.address).eq(&addresses)
        })
        .await;
        assert_eq!(read(&nodes[0]).await, ["a"]);
        stop(&nodes).await;
    }
}

#[tokio::test]
async fn a_wiped_lone_founder_does_not_become_a_second_cluster() {
    let network = TestNetwork::new();
    let configs = || [network.config(2, &[1]), network.config(3, &[1])];
    let first = network.start(1, &[]).await;
    write(&first, "a").await;
    let mut others = futures_util::future::join_all(configs().map(start)).await;
    until_all_vote(&others, 3).await;
    first.shutdown().await;
    network.wipe(1);
    let fatal = failure(&network.start(1, &[]).await).await;
    assert!(matches!(fatal, FatalError::Claimed { .. }), "{fatal}");

    // It cannot know while the others are down, but stops when they return.
    stop(&others).await;
    let first = network.start(1, &[]).await;
    or_time_out(first.lead()).await;
    others = futures_util::future::join_all(configs().map(start)).await;
    assert!(matches!(failure(&first).await, FatalError::Claimed { .. }));

    network.wipe(1);
    others.push(network.start(1, &[2]).await);
    until_all_vote(&others, 3).await;
    assert_eq!(read(&others[2]).await, ["a"]);
    stop(&others).await;
}
