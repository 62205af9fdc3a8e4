//! Writes, reads and forwarded requests, while leaders come and go.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join_all, select_all};
use quorate_raft::{
    AskError, Config, IncomingRequest, MAX_COMMAND_BYTES, MembershipError, NoQuorum, WriteError,
};
use tokio::sync::mpsc::Receiver;

use crate::support::*;

const SHORT_WAIT: Duration = Duration::from_millis(200);

/// The test itself answers the requests that reach these nodes.
async fn three_behind_relays(
    network: &TestNetwork,
) -> (Vec<Node>, Vec<Receiver<IncomingRequest>>, Vec<Relay>) {
    let (mut nodes, mut inboxes, mut relays) = (Vec::new(), Vec::new(), Vec::new());
    for host in 1..=3 {
        let bind = network.address(host + 10);
        relays.push(Relay::start(&network.address(host), bind.clone()).await);
        let config = network.config(host, &[1, 2, 3]);
        let (node, inbox) = Node::start(Config { bind, ..config }).await.unwrap();
        nodes.push(node);
        inboxes.push(inbox);
    }
    until_all_vote(&nodes, 3).await;
    (nodes, inboxes, relays)
}

/// The next request to reach any node, and that node's position.
async fn next_request(inboxes: &mut [Receiver<IncomingRequest>]) -> (usize, IncomingRequest) {
    let any = select_all(inboxes.iter_mut().map(|inbox| Box::pin(inbox.recv())));
    let (incoming, at, _) = or_time_out(any).await;
    (at, incoming.unwrap())
}

fn ask_leader(node: &Node) -> tokio::task::JoinHandle<Result<Bytes, AskError>> {
    let node = node.clone();
    tokio::spawn(async move { node.ask_leader("?".into(), 2 * TEST_TIMEOUT).await })
}

#[tokio::test]
async fn acknowledged_writes_outlive_one_leader_after_another() {
    let network = TestNetwork::new();
    let mut nodes = network.three().await;
    let mut written = Vec::new();
    for round in 0..3 {
        let old = leader(&nodes).await;
        let term = nodes[old].lead().await;
        let lines: Vec<_> = (0..50).map(|line| format!("{round}.{line}")).collect();
        let survivor = nodes[(old + 1) % 3].clone();
        let writes = join_all(lines.iter().map(|line| write(&survivor, line)));
        let kill = async {
            or_time_out(survivor.applied().changed()).await.unwrap();
            nodes[old].shutdown().await;
        };
        tokio::join!(writes, kill);
        written.extend(lines);
        assert!(term.has_ended());
        assert_eq!(term.write(&"late".into()).await, Err(WriteError::NotLeader));
        assert_eq!(term.confirm().await, Err(NoQuorum));
        nodes[old] = network.start(old as u8 + 1, &[1, 2, 3]).await;
        until_all_vote(&nodes, 3).await;
    }
    let mut lines = read(&nodes[0]).await;
    assert_eq!(read(&nodes[1]).await, lines);
    assert_eq!(read(&nodes[2]).await, lines);
    lines.sort();
    written.sort();
    assert_eq!(lines, written);
    stop(&nodes).await;
}

#[tokio::test]
async fn a_read_on_any_node_sees_the_write_just_before_it() {
    let network = TestNetwork::new();
    let nodes = network.three().await;
    for count in 1..=30 {
        write(&nodes[count % 3], &count.to_string()).await;
        assert_eq!(read(&nodes[(count + 1) % 3]).await.len(), count);
    }
    stop(&nodes).await;
}

#[tokio::test]
async fn a_leader_without_a_quorum_ends_its_term_and_later_begins_another() {
    let network = TestNetwork::new();
    let (nodes, _inboxes, relays) = three_behind_relays(&network).await;
    let first = leader(&nodes).await;
    let term = nodes[first].lead().await;
    let freeze = |frozen| relays.iter().for_each(|it| _ = it.frozen.send(frozen));
    freeze(true);
    let line = "in doubt".into();
    let (written, confirmed) =
        or_time_out(async { tokio::join!(term.write(&line), term.confirm()) }).await;
    assert!(written.is_err() && confirmed.is_err());
    or_time_out(term.ended()).await;
    until(&nodes, |status| !status.has_quorum).await;
    for node in &nodes {
        assert_eq!(node.read_barrier(SHORT_WAIT).await, Err(NoQuorum));
        let asked = node.ask_leader("?".into(), SHORT_WAIT).await;
        assert_eq!(asked, Err(AskError::NoQuorum));
    }
    assert_eq!(
        nodes[first].remove("n2").await,
        Err(MembershipError::NotLeader)
    );

    freeze(false);
    let next = async || nodes[leader(&nodes).await].lead().await;
    or_time_out(async { while next().await.write(&"after".into()).await.is_err() {} }).await;
    assert_eq!(term.write(&line).await, Err(WriteError::NotLeader));
    assert_eq!(read(&nodes[2]).await.last().unwrap(), "after");
    stop(&nodes).await;
}

#[tokio::test]
async fn requests_are_answered_in_any_order_and_a_declined_one_comes_again() {
    let network = TestNetwork::new();
    let (nodes, mut inboxes, _relays) = three_behind_relays(&network).await;
    let large = Bytes::from(vec![7; 32 << 20]);
    let requests = [large, "a".into(), "b".into()];
    let asks = requests
        .iter()
        .map(|it| nodes[1].ask("n3", it.clone(), TEST_TIMEOUT));
    let echo = async {
        let mut open = Vec::new();
        while open.len() < 3 {
            open.push(inboxes[2].recv().await.unwrap());
        }
        for incoming in open.into_iter().rev() {
            let request = incoming.request.clone();
            incoming.answer(request);
        }
    };
    let (answers, ()) = or_time_out(async { tokio::join!(join_all(asks), echo) }).await;
    assert!(answers == requests.map(Ok));
    let nobody = nodes[1].ask("n9", "?".into(), TEST_TIMEOUT).await;
    assert_eq!(nobody, Err(AskError::NoQuorum));

    for node in &nodes {
        let asked = ask_leader(node);
        next_request(&mut inboxes).await.1.decline();
        drop(next_request(&mut inboxes).await);
        assert_eq!(or_time_out(asked).await.unwrap(), Err(AskError::Unknown));
    }
    stop(&nodes).await;
    assert!(or_time_out(inboxes[0].recv()).await.is_none());
}

#[tokio::test]
async fn a_leader_that_hands_over_may_still_answer_but_a_frozen_one_is_not_awaited() {
    let network = TestNetwork::new();
    let (nodes, mut inboxes, relays) = three_behind_relays(&network).await;
    // The time to answer is short, so a starved machine may need several tries.
    or_time_out(async {
        loop {
            let asker = &nodes[(leader(&nodes).await + 1) % 3];
            let asked = ask_leader(asker);
            let (at, incoming) = next_request(&mut inboxes).await;
            let handed_over = nodes[at].transfer(None).await.is_ok();
            let old = Some(nodes[at].status().name);
            if handed_over {
                asker.leader().wait_for(|now| *now != old).await.unwrap();
            }
            incoming.answer("late".into());
            if asked.await.unwrap() == Ok("late".into()) && handed_over {
                break;
            }
        }
    })
    .await;

    let asked = ask_leader(&nodes[(leader(&nodes).await + 1) % 3]);
    let _never_answered = next_request(&mut inboxes).await;
    for relay in &relays {
        relay.frozen.send_replace(true);
    }
    assert_eq!(or_time_out(asked).await.unwrap(), Err(AskError::Unknown));
    stop(&nodes).await;
}

#[tokio::test]
async fn the_largest_command_is_replicated_and_a_larger_one_refused() {
    let network = TestNetwork::new();
    let nodes = network.three().await;
    let term = nodes[leader(&nodes).await].lead().await;
    let line = "x".repeat(MAX_COMMAND_BYTES);
    let refused = term.write(&line.as_str().into()).await;
    assert_eq!(refused, Err(WriteError::TooLarge));
    write(&nodes[0], &line[5..]).await;
    for node in &nodes {
        assert!(read(node).await == [&line[5..]]);
    }
    stop(&nodes).await;
}
