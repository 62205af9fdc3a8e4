//! Writes, reads and asks, while leaders come and go.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join_all, select_all};
use quorate_raft::{
    AskError, Config, IncomingRequest, MAX_COMMAND_BYTES, MembershipError, NoQuorum, WriteError,
};
use tokio::sync::mpsc::Receiver;

use crate::support::*;

const BRIEFLY: Duration = Duration::from_millis(200);

/// Three nodes behind relays, whose calls the test answers.
async fn relayed(site: &Site) -> (Vec<Node>, Vec<Receiver<IncomingRequest>>, Vec<Relay>) {
    let (mut nodes, mut calls, mut relays) = (Vec::new(), Vec::new(), Vec::new());
    for host in 1..=3 {
        let bind = site.address(host + 10);
        relays.push(Relay::start(&site.address(host), bind.clone()).await);
        let config = site.config(host, &[1, 2, 3]);
        let (node, inbox) = Node::start(Config { bind, ..config }).await.unwrap();
        nodes.push(node);
        calls.push(inbox);
    }
    voters(&nodes, 3).await;
    (nodes, calls, relays)
}

/// The next call to reach any node, and that node's position.
async fn next_call(calls: &mut [Receiver<IncomingRequest>]) -> (usize, IncomingRequest) {
    let any = select_all(calls.iter_mut().map(|calls| Box::pin(calls.recv())));
    let (call, at, _) = soon(any).await;
    (at, call.unwrap())
}

fn ask_leader(node: &Node) -> tokio::task::JoinHandle<Result<Bytes, AskError>> {
    let node = node.clone();
    tokio::spawn(async move { node.ask_leader("?".into(), 2 * PATIENCE).await })
}

#[tokio::test]
async fn acknowledged_writes_outlive_one_leader_after_another() {
    let site = Site::new();
    let mut nodes = site.three().await;
    let mut written = Vec::new();
    for round in 0..3 {
        let old = leader(&nodes).await;
        let term = nodes[old].lead().await;
        let lines: Vec<_> = (0..50).map(|line| format!("{round}.{line}")).collect();
        let survivor = nodes[(old + 1) % 3].clone();
        let writes = join_all(lines.iter().map(|line| write(&survivor, line)));
        let kill = async {
            soon(survivor.applied().changed()).await.unwrap();
            nodes[old].shutdown().await;
        };
        tokio::join!(writes, kill);
        written.extend(lines);
        assert!(term.has_ended());
        assert_eq!(term.write(&"late".into()).await, Err(WriteError::NotLeader));
        assert_eq!(term.confirm().await, Err(NoQuorum));
        nodes[old] = site.start(old as u8 + 1, &[1, 2, 3]).await;
        voters(&nodes, 3).await;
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
    let site = Site::new();
    let nodes = site.three().await;
    for count in 1..=30 {
        write(&nodes[count % 3], &count.to_string()).await;
        assert_eq!(read(&nodes[(count + 1) % 3]).await.len(), count);
    }
    stop(&nodes).await;
}

#[tokio::test]
async fn a_leader_without_a_quorum_ends_its_term_and_later_begins_another() {
    let site = Site::new();
    let (nodes, _calls, relays) = relayed(&site).await;
    let first = leader(&nodes).await;
    let term = nodes[first].lead().await;
    let freeze = |frozen| relays.iter().for_each(|it| _ = it.frozen.send(frozen));
    freeze(true);
    let line = "in doubt".into();
    let (written, confirmed) =
        soon(async { tokio::join!(term.write(&line), term.confirm()) }).await;
    assert!(written.is_err() && confirmed.is_err());
    soon(term.ended()).await;
    until(&nodes, |status| !status.has_quorum).await;
    for node in &nodes {
        assert_eq!(node.sync(BRIEFLY).await, Err(NoQuorum));
        let asked = node.ask_leader("?".into(), BRIEFLY).await;
        assert_eq!(asked, Err(AskError::NoQuorum));
    }
    assert_eq!(
        nodes[first].remove("n2").await,
        Err(MembershipError::NotLeader)
    );

    freeze(false);
    let next = async || nodes[leader(&nodes).await].lead().await;
    soon(async { while next().await.write(&"after".into()).await.is_err() {} }).await;
    assert_eq!(term.write(&line).await, Err(WriteError::NotLeader));
    assert_eq!(read(&nodes[2]).await.last().unwrap(), "after");
    stop(&nodes).await;
}

#[tokio::test]
async fn calls_are_answered_in_any_order_and_a_declined_one_comes_again() {
    let site = Site::new();
    let (nodes, mut calls, _relays) = relayed(&site).await;
    let large = Bytes::from(vec![7; 32 << 20]);
    let requests = [large, "a".into(), "b".into()];
    let asks = requests
        .iter()
        .map(|it| nodes[1].ask("n3", it.clone(), PATIENCE));
    let echo = async {
        let mut open = Vec::new();
        while open.len() < 3 {
            open.push(calls[2].recv().await.unwrap());
        }
        for call in open.into_iter().rev() {
            let request = call.request.clone();
            call.answer(request);
        }
    };
    let (answers, ()) = soon(async { tokio::join!(join_all(asks), echo) }).await;
    assert!(answers == requests.map(Ok));
    let nobody = nodes[1].ask("n9", "?".into(), PATIENCE).await;
    assert_eq!(nobody, Err(AskError::NoQuorum));

    for node in &nodes {
        let asked = ask_leader(node);
        next_call(&mut calls).await.1.not_leader();
        drop(next_call(&mut calls).await);
        assert_eq!(soon(asked).await.unwrap(), Err(AskError::Unknown));
    }
    stop(&nodes).await;
    assert!(soon(calls[0].recv()).await.is_none());
}

#[tokio::test]
async fn a_leader_that_hands_over_may_still_answer_but_a_frozen_one_is_not_awaited() {
    let site = Site::new();
    let (nodes, mut calls, relays) = relayed(&site).await;
    // The time to answer is short, so a starved machine may need several tries.
    soon(async {
        loop {
            let asker = &nodes[(leader(&nodes).await + 1) % 3];
            let asked = ask_leader(asker);
            let (at, call) = next_call(&mut calls).await;
            let handed_over = nodes[at].transfer(None).await.is_ok();
            let old = Some(nodes[at].status().name);
            if handed_over {
                asker.leader().wait_for(|now| *now != old).await.unwrap();
            }
            call.answer("late".into());
            if asked.await.unwrap() == Ok("late".into()) && handed_over {
                break;
            }
        }
    })
    .await;

    let asked = ask_leader(&nodes[(leader(&nodes).await + 1) % 3]);
    let _never_answered = next_call(&mut calls).await;
    for relay in &relays {
        relay.frozen.send_replace(true);
    }
    assert_eq!(soon(asked).await.unwrap(), Err(AskError::Unknown));
    stop(&nodes).await;
}

#[tokio::test]
async fn the_largest_command_is_replicated_and_a_larger_one_refused() {
    let site = Site::new();
    let nodes = site.three().await;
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
