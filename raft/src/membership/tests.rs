use std::net::TcpListener;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::time::sleep;

use crate::config::Config;
use crate::error::MembershipError;
use crate::limits::TICK;
use crate::machine::Machine;
use crate::node::Node;
use crate::secret::Secret;
use crate::storage::tests::Lines;
use crate::types::Member;

#[tokio::test]
async fn a_late_request_to_join_does_not_bring_back_a_removed_node() {
    let (folder, silent) = (
        tempfile::tempdir().unwrap(),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let config = Config {
        name: "one".into(),
        data_dir: folder.path().into(),
        address: "127.0.0.1:0".into(),
        bind: "127.0.0.1:0".into(),
        peers: Vec::new(),
        secret: Secret::new(&"s".repeat(32)).unwrap(),
        founding_settings: String::new(),
        snapshot_log_bytes: None,
    };
    let (node, _stop_on_drop, _requests) =
        Node::start(config, Arc::new(RwLock::new(Lines::default())))
            .await
            .unwrap();
    let member = Member {
        name: "two".into(),
        address: silent.local_addr().unwrap().to_string(),
        format: Lines::FORMAT,
    };
    let scenario = async {
        while node.changes.add_learner(2, member.clone()).await.is_err()
            || !node.changes.ever_members.lock().contains(&2)
        {
            sleep(TICK).await;
        }
        while node.changes.remove("two").await != Err(MembershipError::UnknownName("two".into())) {
            sleep(TICK).await;
        }
        loop {
            match node.changes.add_learner(2, member.clone()).await {
                Err(MembershipError::NotLeader) => sleep(TICK).await,
                answer => return answer,
            }
        }
    };
    let answer = tokio::time::timeout(TICK * 1200, scenario).await.unwrap();
    assert_eq!(answer, Err(MembershipError::Removed("two".into())));
}
