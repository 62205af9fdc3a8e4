//! Every size and timing of replication.

use std::time::Duration;

const MIB: usize = 1 << 20;

/// The largest encoded command.
pub const MAX_COMMAND_BYTES: usize = 16 * MIB;
/// The largest request or answer of a [`IncomingRequest`](crate::IncomingRequest).
pub const MAX_CALL_BYTES: usize = 48 * MIB;
/// The most members of one cluster. Each votes, so each slows every commit.
pub const MAX_MEMBERS: usize = 9;
/// The largest frame on a connection, and the largest record in a snapshot.
pub const MAX_FRAME_BYTES: usize = 64 * MIB;
/// bincode counts a one-byte integer as eight, so anything less could refuse what was committed.
pub const DECODE_BYTES: usize = 8 * MAX_FRAME_BYTES;
/// Entries are read and sent in batches of about this size.
pub const BATCH_BYTES: usize = MIB;
/// Batches on their way to one follower.
pub const BATCHES_IN_FLIGHT: usize = 16;
/// The newest entries stay in memory up to this size.
pub const TAIL_BYTES: usize = 4 * MIB;
/// What an entry costs beyond its command, so that many tiny ones also lead to a snapshot.
pub const ENTRY_OVERHEAD_BYTES: usize = 256;
/// The least log that is worth a snapshot, unless the configuration says otherwise.
pub const SNAPSHOT_LOG_BYTES: u64 = 64 * MIB as u64;
/// A larger request takes a connection of its own, so that small ones do not queue behind it.
pub const SMALL_CALL_BYTES: usize = 64 * 1024;
/// Calls that wait for the application to take them.
pub const QUEUED_CALLS: usize = 1024;

pub const HEARTBEAT: Duration = Duration::from_millis(75);
/// A follower grants no vote for this long after it heard its leader.
pub const LEASE: Duration = Duration::from_millis(250);
/// After the lease, a follower waits between this and [`LEASE`] before it campaigns.
pub const ELECTION_MIN: Duration = Duration::from_millis(200);
/// The gap between the campaigns of followers that saw their leader's connection close.
pub const ELECTION_STAGGER: Duration = Duration::from_millis(30);
/// Silence after which a leader ends its term and a follower stops naming its leader.
pub const QUORUM_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a leader without a quorum keeps quiet, for its followers to vote for another.
pub const MUTE: Duration = Duration::from_millis(750);
/// How often background duties look for work.
pub const TICK: Duration = Duration::from_millis(100);
/// How often they look while nothing changes.
pub const IDLE_TICK: Duration = Duration::from_secs(1);
/// The pause before repeating a call that surely had no effect.
pub const RETRY: Duration = Duration::from_millis(10);
/// The longest wait for a deposed leader that is still alive to answer, or for a handover.
pub const HANDOVER: Duration = Duration::from_secs(1);

pub const PING_INTERVAL: Duration = Duration::from_millis(500);
/// Silence after which the connections to a member are made anew.
pub const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a member gets to show that it is alive, before a decision that depends on it.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
pub const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
/// The pause after a failed dial.
pub const REDIAL: Duration = Duration::from_millis(50);
/// An idle connection is tried this often, and dropped after a few such periods of silence.
pub const KEEPALIVE: Duration = Duration::from_secs(15);
/// How long a lone blank node listens for a cluster that it used to belong to.
pub const LISTEN_BEFORE_FOUNDING: Duration = Duration::from_millis(600);
/// How long a start waits for its lock or port to be released.
pub const RELEASE: Duration = Duration::from_millis(500);
/// How often a reason to wait is logged again.
pub const REMINDER: Duration = Duration::from_secs(60);

/// A snapshot's entries stay this long, so that a follower just behind needs no snapshot.
pub const PURGE_DELAY: Duration = Duration::from_secs(1);
/// On the leader they stay up to this long for a follower that is catching up.
pub const PURGE_PATIENCE: Duration = Duration::from_secs(60);
