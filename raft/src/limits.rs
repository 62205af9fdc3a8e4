//! Every size and timing of replication.

use std::time::Duration;

const MIB: usize = 1 << 20;

/// The largest encoded command.
pub const MAX_COMMAND_BYTES: usize = 16 * MIB;
/// The largest request or answer that the application can send between members.
pub(crate) const MAX_REQUEST_BYTES: usize = 48 * MIB;
/// The most members of one cluster. Every member votes, so each one slows every commit.
pub(crate) const MAX_MEMBERS: usize = 9;
/// The largest frame on a connection.
pub(crate) const MAX_FRAME_BYTES: usize = 64 * MIB;
/// The decoder's allocation limit. bincode counts a one-byte integer as eight bytes, so a lower
/// limit could refuse an entry that was already committed.
pub(crate) const DECODE_BYTES: usize = 8 * MAX_FRAME_BYTES;
/// Entries are read and sent in batches of about this size.
pub(crate) const BATCH_BYTES: usize = MIB;
/// How many batches may be on their way to one follower, unacknowledged.
pub(crate) const BATCHES_IN_FLIGHT: usize = 16;
/// The newest entries stay in memory up to this size.
pub(crate) const TAIL_BYTES: usize = 4 * MIB;
/// What an entry costs beyond its command, so that many tiny ones also lead to a snapshot.
pub(crate) const ENTRY_OVERHEAD_BYTES: usize = 256;
/// The least log that is worth a snapshot, unless the configuration says otherwise.
pub(crate) const SNAPSHOT_LOG_BYTES: u64 = 64 * MIB as u64;
/// The least memory in changes that leads to a checkpoint, however short the log.
pub(crate) const CHECKPOINT_BYTES: u64 = 32 * MIB as u64;
/// With this many checkpoints' worth of changes in memory, the leader should hold back new data.
pub(crate) const BACKLOG_CHECKPOINTS: u64 = 3;
/// With this many waiting for the next checkpoint, applying waits for the one that is under way.
pub(crate) const MAX_BACKLOG_CHECKPOINTS: u64 = 4;
/// The most disk space that is kept free for rewriting the machine's files.
pub(crate) const MAX_COMPACTION_BYTES: u64 = 1024 * MIB as u64;
/// A large file is synced this often, because one huge sync at its end would stall the log's syncs.
pub(crate) const SYNC_BYTES: usize = 4 * MIB;
/// The largest part of a snapshot that is sent at once, and how many may wait at either end.
pub(crate) const SNAPSHOT_PART_BYTES: usize = MIB;
pub(crate) const QUEUED_SNAPSHOT_PARTS: usize = 4;
/// A larger request takes a connection of its own, so that small ones do not queue behind it.
pub(crate) const SMALL_REQUEST_BYTES: usize = 64 * 1024;
/// How many incoming requests may wait for the application to take them.
pub(crate) const QUEUED_REQUESTS: usize = 1024;

pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(75);
/// A follower grants no vote for this long after it heard its leader.
pub(crate) const LEASE: Duration = Duration::from_millis(250);
/// After the lease, a follower waits between this and [`LEASE`] before it campaigns.
pub(crate) const ELECTION_TIMEOUT_MIN: Duration = Duration::from_millis(200);
/// The gap between the campaigns of followers that saw their leader's connection close.
pub(crate) const ELECTION_STAGGER: Duration = Duration::from_millis(30);
/// Silence after which a leader ends its term and a follower stops naming its leader.
pub(crate) const QUORUM_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a leader without a quorum stops sending, so that its followers' leases run out and
/// they can vote for another.
pub(crate) const MUTE_DURATION: Duration = Duration::from_millis(750);
/// How often background tasks look for work.
pub(crate) const TICK: Duration = Duration::from_millis(100);
/// How often background tasks look for work while nothing changes.
pub(crate) const IDLE_TICK: Duration = Duration::from_secs(1);
/// The pause before repeating a request that surely had no effect.
pub(crate) const RETRY_DELAY: Duration = Duration::from_millis(10);
/// The longest wait for a deposed leader that is still alive to answer, or for a handover.
pub(crate) const HANDOVER_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) const PING_INTERVAL: Duration = Duration::from_millis(500);
/// Silence after which the connections to a member are closed and dialled again.
pub(crate) const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a member gets to show that it is alive, before a decision that depends on it.
pub(crate) const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
pub(crate) const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
/// The pause after a failed dial.
pub(crate) const REDIAL_DELAY: Duration = Duration::from_millis(50);
/// An idle connection is pinged this often, and dropped after a few such periods of silence.
pub(crate) const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);
/// How long a lone blank node listens for a cluster that it used to belong to.
pub(crate) const LISTEN_BEFORE_FOUNDING: Duration = Duration::from_millis(600);
/// How long a start waits for its lock or port to be released.
pub(crate) const RELEASE_TIMEOUT: Duration = Duration::from_millis(500);
/// How often a problem that persists is logged again.
pub(crate) const LOG_REPEAT_INTERVAL: Duration = Duration::from_secs(60);

/// A snapshot's entries stay this long, so that a follower just behind needs no snapshot.
pub(crate) const PURGE_DELAY: Duration = Duration::from_secs(1);
/// The leader keeps a snapshot's entries up to this long for a follower that is catching up.
pub(crate) const MAX_PURGE_DELAY: Duration = Duration::from_secs(60);
