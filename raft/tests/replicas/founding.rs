//! From blank folders to a cluster, and the mistakes on the way.

use quorate_raft::{Config, Secret, StartError, StorageError};

use crate::support::*;

#[tokio::test]
async fn nodes_found_one_cluster_whatever_their_order_and_spelling() {
    let network = TestNetwork::new();
    let third = network.start(3, &[3, 1, 2]).await;
    waiting_for(&third, &format!("{} is not listening", network.address(1))).await;
    let first = network.start(1, &[2, 3]).await;
    waiting_for(&first, &format!("{} is not listening", network.address(2))).await;
    let _alias = Relay::start(&network.address(9), network.address(2)).await;
    let nodes = [first, network.start(2, &[1, 9, 3]).await, third];
    until_all_vote(&nodes, 3).await;

    write(&nodes[1], "a").await;
    for node in &nodes {
        assert_eq!(read(node).await, ["a"]);
        assert_eq!(node.status().cluster, nodes[0].status().cluster);
        assert_eq!(node.status().waiting, None);
        assert_eq!(node.founding_settings().as_deref(), Some("UTC"));
    }
    stop(&nodes).await;
}

#[tokio::test]
async fn a_cluster_of_one_has_its_state_as_soon_as_it_restarts() {
    let network = TestNetwork::new();
    let node = network.start(1, &[]).await;
    assert_eq!(
        or_time_out(node.lead()).await.write(&"a".into()).await,
        Ok(1)
    );
    node.shutdown().await;

    let node = start(Config {
        founding_settings: "Asia/Tokyo".into(),
        ..network.config(1, &[])
    })
    .await;
    assert_eq!(node.read(|lines| lines.0.clone()), ["a".into()]);
    assert_eq!(node.founding_settings().as_deref(), Some("UTC"));
    assert_eq!(
        or_time_out(node.lead()).await.write(&"b".into()).await,
        Ok(2)
    );
    node.shutdown().await;
}

#[tokio::test]
async fn a_node_says_what_is_wrong_with_its_peer_and_founds_once_that_is_mended() {
    let network = TestNetwork::new();
    let first = network.start(1, &[1, 2]).await;
    let good = || network.config(2, &[1, 2]);
    let secret = Secret::new(&"x".repeat(32)).unwrap();
    let founding_settings = "Asia/Tokyo".into();
    let peers = vec![network.address(1), network.address(3)];
    let third = network.start(3, &[4]).await;
    for (config, reason) in [
        (Config { secret, ..good() }, "has a different secret"),
        (
            Config {
                founding_settings,
                ..good()
            },
            "has time zone Asia/Tokyo",
        ),
        (Config { peers, ..good() }, "has another list of peers"),
    ] {
        let second = start(config).await;
        waiting_for(&first, reason).await;
        second.shutdown().await;
    }
    let nodes = [first, start(good()).await];
    until_all_vote(&nodes, 2).await;
    stop(&nodes).await;
    third.shutdown().await;
}

#[tokio::test]
async fn a_folder_or_port_in_use_and_a_bad_address_are_named() {
    let network = TestNetwork::new();
    let node = network.start(1, &[2]).await;
    let refusal = async |config| Node::start(config).await.err().unwrap();
    assert!(matches!(
        refusal(network.moved(1, 3, &[])).await,
        StartError::Storage(StorageError::Locked(_))
    ));
    let taken = refusal(network.moved(3, 1, &[])).await.to_string();
    assert!(taken.contains(&network.address(1)), "{taken}");
    let portless = Config {
        peers: vec!["n2".into()],
        ..network.config(4, &[])
    };
    assert!(matches!(refusal(portless).await, StartError::Address(it) if it == "n2"));
    node.shutdown().await;
}

#[tokio::test]
async fn a_node_of_another_cluster_at_a_members_address_is_left_alone() {
    let network = TestNetwork::new();
    let stranger = network.start(4, &[]).await;
    write(&stranger, "theirs").await;
    let nodes = network.three().await;
    stop(&[stranger, nodes[2].clone()]).await;

    let stranger = start(network.moved(4, 3, &[1, 2])).await;
    write(&nodes[0], "ours").await;
    until(&nodes[..2], |status| !status.members[2].reachable).await;
    assert_eq!(read(&stranger).await, ["theirs"]);
    assert_eq!(read(&nodes[1]).await, ["ours"]);
    assert_eq!(stranger.status().members.len(), 1);
    assert_eq!(nodes[0].status().members.len(), 3);
    stop(&nodes).await;
    stranger.shutdown().await;
}
