use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use openraft::testing::log::{StoreBuilder, Suite};
use parking_lot::RwLock;
use tempfile::{TempDir, tempdir};

use super::disk_log::{DiskLog, METADATA};
use super::folder::{Folder, Identity, LOG, SNAPSHOT, WATERMARK};
use super::log::{Log, LogThread};
use super::recovery::{Replay, recover};
use super::sled_db::SledDb;
use super::state::AppliedState;
use super::state_machine::StateMachine;
use crate::backup::verify;
use crate::error::StorageError;
use crate::machine::{Machine, Origin};
use crate::shutdown::Shutdown;
use crate::snapshot::{Header, SnapshotReader, SnapshotWriter};
use crate::types::{
    Cluster, ClusterId, Command, EntryRecord, LeaderId, LogId, Member, Membership, Payload,
    SnapshotMeta, StoredMembership, TypeConfig, Vote,
};
use crate::{codec, frame};

const FIRST_FILE: &str = "00000000000000000000.entries";

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Lines(Vec<String>);

impl Machine for Lines {
    type Command = String;
    type Reply = ();
    const FORMAT: u16 = 1;

    fn apply(&mut self, line: String) {
        self.0.push(line);
    }

    fn save(&self, out: &mut SnapshotWriter) -> io::Result<()> {
        out.put(&self.0.len())?;
        self.0.iter().try_for_each(|line| out.put(line))
    }

    fn load(input: &mut SnapshotReader, _: Origin) -> io::Result<Self> {
        let lines = (0..input.take::<usize>()?).map(|_| input.take());
        lines.collect::<io::Result<_>>().map(Self)
    }
}

fn members() -> BTreeMap<u64, Member> {
    let member = Member {
        name: "n1".into(),
        address: "a:1".into(),
        format: 1,
    };
    BTreeMap::from([(7, member)])
}

fn cluster() -> Cluster {
    Cluster {
        id: ClusterId(9),
        founding_settings: "UTC".into(),
        founders: members(),
        member_since: 0,
    }
}

fn id(term: u64, index: u64) -> LogId {
    LogId::new(LeaderId { term, node_id: 7 }, index)
}

fn record(index: u64, format: u16) -> EntryRecord {
    let bytes = codec::encode(&format!("line {index}")).into();
    EntryRecord {
        id: id(2, index),
        payload: Payload::Command(Command { format, bytes }),
    }
}

fn lines(count: u64) -> Lines {
    Lines((0..count).map(|index| format!("line {index}")).collect())
}

fn state(path: &Path) -> (AppliedState, Arc<RwLock<Lines>>) {
    let machine = Arc::new(RwLock::new(Lines::default()));
    let (shutdown, applied) = (Shutdown::default(), Default::default());
    let state = AppliedState::new(machine.clone(), cluster(), path, shutdown, applied);
    (state, machine)
}

fn reopen(path: &Path, replay: Replay) -> Result<Lines, StorageError> {
    let (state, machine) = state(path);
    recover(&state, &DiskLog::open(path)?, replay)?;
    Ok(machine.read().clone())
}

/// A closed log of `count` entries, each flushed by itself, all but the last committed.
fn log_of(count: u64) -> TempDir {
    let folder = tempdir().unwrap();
    let mut disk = DiskLog::create(folder.path()).unwrap();
    for index in 0..count {
        disk.append(&record(index, 1)).unwrap();
        disk.save_committed(index.checked_sub(1).map(|index| id(2, index)));
        disk.flush().unwrap();
    }
    folder
}

fn write_snapshot(path: &Path, format: u16, state: &Lines) -> Vec<u8> {
    let meta = SnapshotMeta {
        last_log_id: Some(id(2, 5)),
        last_membership: StoredMembership::new(Some(id(1, 0)), members().into()),
    };
    let header = Header::new(format, &cluster(), &meta);
    let file = File::create(path).unwrap();
    SnapshotWriter::write(file, &header, Default::default(), |out| state.save(out)).unwrap();
    fs::read(path).unwrap()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

struct EmptyStore;

impl StoreBuilder<TypeConfig, Log, StateMachine, (LogThread, TempDir)> for EmptyStore {
    async fn build(
        &self,
    ) -> Result<((LogThread, TempDir), Log, StateMachine), openraft::StorageError<TypeConfig>> {
        let folder = tempdir().unwrap();
        Folder::open(folder.path(), "n1").unwrap();
        let disk = DiskLog::create(folder.path()).unwrap();
        let (log, thread) = Log::start(disk, Shutdown::default()).unwrap();
        let machine = StateMachine::start(Arc::new(state(folder.path()).0)).unwrap();
        Ok(((thread, folder), log, machine))
    }
}

#[tokio::test]
async fn passes_the_openraft_storage_suite() {
    Suite::test_all(EmptyStore).await.unwrap();
}

/// If this fails, released data can no longer be read: add a version, do not edit the bytes.
#[test]
fn stored_bytes_do_not_change() {
    let identity = Identity {
        id: 7,
        name: "n1".into(),
        cluster: Some(cluster()),
    };
    let folder = log_of(1);
    let mut disk = DiskLog::open(folder.path()).unwrap();
    let membership = Payload::Membership((&Membership::from(members())).into());
    for (index, payload) in [(1, Payload::Blank), (2, membership)] {
        let id = id(2, index);
        disk.append(&EntryRecord { id, payload }).unwrap();
    }
    disk.truncate_after(Some(id(2, 2))).unwrap();
    disk.save_vote(Vote::new_committed(2, 7)).unwrap();
    disk.save_committed(Some(id(2, 1)));
    disk.flush().unwrap();
    drop(disk);

    let mut stored = format!("identity {}\n", hex(&frame::encode(&identity)));
    let db = SledDb::open(&folder.path().join(LOG).join(METADATA)).unwrap();
    for (key, value) in db.iter().map(Result::unwrap) {
        stored += &format!("marks {} {}\n", hex(&key), hex(&value));
    }
    let entries = fs::read(folder.path().join(LOG).join(FIRST_FILE)).unwrap();
    let mut rest = &entries[..];
    while let Ok(payload) = frame::read(&mut rest) {
        stored += &format!("entries {}\n", hex(&frame::wrap(&payload)));
    }
    let watermark = fs::read(folder.path().join(WATERMARK)).unwrap();
    stored += &format!("witness {}\n", hex(&watermark));
    let snapshot = write_snapshot(&folder.path().join(SNAPSHOT), 1, &lines(2));
    stored += &format!("snapshot {}\n", hex(&snapshot));
    assert_eq!(stored, include_str!("golden.txt"), "now:\n{stored}");
}

#[test]
fn a_newer_frame_is_told_from_a_damaged_one() {
    let folder = tempdir().unwrap();
    drop(Folder::open(folder.path(), "n1"));
    let path = folder.path().join("identity");
    let mut bytes = fs::read(&path).unwrap();
    let open = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        Folder::open(folder.path(), "n1").err().unwrap()
    };
    bytes[0] = 2;
    assert!(matches!(open(&bytes), StorageError::Damaged { .. }));
    let checksum = crc32fast::hash(&[&bytes[..5], &bytes[9..]].concat());
    bytes[5..9].copy_from_slice(&checksum.to_le_bytes());
    let message = open(&bytes).to_string();
    assert!(
        message.contains("newer version (storage format 2"),
        "{message}"
    );
}

#[test]
fn newer_commands_and_snapshots_are_refused() {
    let folder = log_of(1);
    let mut disk = DiskLog::open(folder.path()).unwrap();
    disk.append(&record(1, 2)).unwrap();
    disk.flush().unwrap();
    drop(disk);
    let message = reopen(folder.path(), Replay::Everything).unwrap_err();
    assert!(
        message
            .to_string()
            .contains("newer version (command format 2")
    );

    write_snapshot(&folder.path().join(SNAPSHOT), 2, &lines(1));
    let message = reopen(folder.path(), Replay::Everything).unwrap_err();
    assert!(
        message
            .to_string()
            .contains("newer version (snapshot format 2")
    );
}

#[test]
fn a_folder_has_one_opener_and_one_name() {
    let folder = tempdir().unwrap();
    let open = |name| Folder::open(folder.path(), name);
    let first = open("n1").unwrap();
    assert!(matches!(open("n1"), Err(StorageError::Locked(_))));
    let id = first.identity.id;
    drop(first);
    assert!(matches!(open("n2"), Err(StorageError::OtherName { .. })));
    assert_eq!(open("n1").unwrap().identity.id, id);
}

#[test]
fn a_lock_that_is_about_to_be_released_is_waited_for() {
    let held = std::cell::Cell::new(true);
    let take = || match held.replace(false) {
        true => Err(io::ErrorKind::WouldBlock.into()),
        false => Ok(()),
    };
    crate::wait::retry_while_held(take).unwrap();
}

#[test]
fn a_folder_that_holds_other_files_loses_none_of_them() {
    let folder = tempdir().unwrap();
    let theirs = folder.path().join("staging/theirs");
    fs::create_dir(folder.path().join("staging")).unwrap();
    fs::write(&theirs, "kept").unwrap();
    Folder::open(folder.path(), "n1").unwrap();
    assert!(theirs.exists());
}

#[test]
fn a_folder_that_lost_a_part_is_not_taken_for_a_new_one() {
    let folder = log_of(3);
    let opened = Folder::open(folder.path(), "n1");
    assert!(matches!(opened, Err(StorageError::Damaged { .. })));
    fs::remove_dir_all(folder.path().join(LOG)).unwrap();
    for _ in 0..2 {
        let opened = DiskLog::open(folder.path());
        assert!(matches!(opened, Err(StorageError::Damaged { .. })));
    }
}

#[test]
fn a_restart_applies_what_was_committed_and_a_recovery_everything() {
    let folder = log_of(5);
    assert_eq!(reopen(folder.path(), Replay::Committed), Ok(lines(4)));
    assert_eq!(reopen(folder.path(), Replay::Everything), Ok(lines(5)));
}

#[test]
fn truncation_and_purges_survive_a_restart() {
    let folder = log_of(0);
    let mut disk = DiskLog::open(folder.path()).unwrap();
    (0..2000).for_each(|index| disk.append(&record(index, 1)).unwrap());
    disk.flush().unwrap();
    disk.purge(id(2, 1989)).unwrap();
    disk.truncate_after(Some(id(2, 1994))).unwrap();
    disk.flush().unwrap();
    drop(disk);

    let mut disk = DiskLog::open(folder.path()).unwrap();
    let records = disk.read(0..u64::MAX, usize::MAX).unwrap();
    assert!(records.iter().map(|it| it.id.index).eq(1990..=1994));
    disk.purge(id(3, 1 << 40)).unwrap();
    drop(disk);
    let disk = DiskLog::open(folder.path()).unwrap();
    assert_eq!(disk.last(), Some(id(3, 1 << 40)));
    drop(disk);
    let without_snapshot = reopen(folder.path(), Replay::Committed);
    assert!(matches!(
        without_snapshot,
        Err(StorageError::Damaged { .. })
    ));
}

#[tokio::test]
async fn a_truncation_is_synced_before_it_returns() {
    use openraft::storage::RaftLogStorage;
    let folder = log_of(5);
    let watermark = || fs::read(folder.path().join(WATERMARK)).unwrap();
    let disk = DiskLog::open(folder.path()).unwrap();
    let (mut log, _thread) = Log::start(disk, Shutdown::default()).unwrap();
    let before = watermark();
    log.truncate_after(Some(id(2, 3))).await.unwrap();
    assert_ne!(watermark(), before);
}

#[test]
fn damage_to_what_is_purged_does_no_harm() {
    let folder = log_of(5);
    DiskLog::open(folder.path())
        .unwrap()
        .purge(id(2, 2))
        .unwrap();
    let path = folder.path().join(LOG).join(FIRST_FILE);
    let mut bytes = fs::read(&path).unwrap();
    bytes[12] ^= 1;
    fs::write(&path, bytes).unwrap();
    let records = DiskLog::open(folder.path()).unwrap().read(0..9, usize::MAX);
    assert!(records.unwrap().iter().map(|it| it.id.index).eq(3..5));
}

fn entry_files(folder: &Path) -> Vec<std::path::PathBuf> {
    let mut found = files(folder);
    found.retain(|path| path.extension().is_some_and(|it| it == "entries"));
    found.sort();
    found
}

#[test]
fn any_mix_of_appends_truncations_purges_and_restarts_reads_back() {
    let folder = log_of(0);
    let mut disk = DiskLog::open(folder.path()).unwrap();
    let (mut model, mut purged, mut term, mut seed) = (Vec::<LogId>::new(), None, 2, 1_u64);
    let mut below = |most: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((seed >> 33) % most) as usize
    };
    for step in 0..400 {
        let last = model.last().copied().or(purged);
        let next = last.map_or(0, |id| id.index + 1);
        match below(40) {
            0..4 => {
                model.truncate(below(model.len() as u64 + 1));
                disk.truncate_after(model.last().copied().or(purged))
                    .unwrap();
                term += 1;
            }
            4..7 if !model.is_empty() => {
                purged = model.drain(..=below(model.len() as u64)).next_back();
                disk.purge(purged.unwrap()).unwrap();
            }
            7 => {
                (model, purged) = (Vec::new(), Some(id(term, next + 5)));
                disk.purge(purged.unwrap()).unwrap();
            }
            _ => {
                model.push(id(term, next));
                let id = id(term, next);
                disk.append(&EntryRecord {
                    id,
                    ..record(next, 1)
                })
                .unwrap();
            }
        }
        if step % 25 == 24 {
            disk.flush().unwrap();
            drop(disk);
            disk = DiskLog::open(folder.path()).unwrap();
        }
        let records = disk.read(0..u64::MAX, usize::MAX).unwrap();
        assert_eq!(
            Vec::from_iter(records.iter().map(|it| it.id)),
            model,
            "{step}"
        );
        assert_eq!(disk.last(), model.last().copied().or(purged), "{step}");
    }
    disk.purge(id(term, 1 << 20)).unwrap();
    let left = entry_files(folder.path());
    assert!(
        left.len() == 1 && left[0].metadata().unwrap().len() == 0,
        "{left:?}"
    );
}

#[test]
fn a_write_that_was_never_synced_may_be_torn_and_what_followed_it_never_returns() {
    let folder = log_of(3);
    let mut disk = DiskLog::open(folder.path()).unwrap();
    let path = folder.path().join(LOG).join(FIRST_FILE);
    let synced = path.metadata().unwrap().len() as usize;
    (3..6).for_each(|index| disk.append(&record(index, 1)).unwrap());
    drop(disk);
    let mut bytes = fs::read(&path).unwrap();
    bytes[synced + 12] ^= 1;
    fs::write(&path, bytes).unwrap();

    let mut disk = DiskLog::open(folder.path()).unwrap();
    assert_eq!(disk.last(), Some(id(2, 2)));
    disk.append(&record(3, 1)).unwrap();
    disk.flush().unwrap();
    drop(disk);
    assert_eq!(reopen(folder.path(), Replay::Everything), Ok(lines(4)));
}

#[test]
fn a_long_log_spans_files_and_none_may_be_missing_or_short() {
    let folder = log_of(0);
    let mut disk = DiskLog::open(folder.path()).unwrap();
    let bytes = bytes::Bytes::from(vec![7; 6 << 20]);
    for index in 0..7 {
        let payload = Payload::Command(Command {
            format: 1,
            bytes: bytes.clone(),
        });
        disk.append(&EntryRecord {
            id: id(2, index),
            payload,
        })
        .unwrap();
    }
    disk.flush().unwrap();
    drop(disk);
    let all = entry_files(folder.path());
    assert_eq!(all.len(), 3);
    for path in &all {
        let whole = fs::read(path).unwrap();
        fs::write(path, &whole[..5 << 20]).unwrap();
        assert!(matches!(
            DiskLog::open(folder.path()),
            Err(StorageError::Damaged { .. })
        ));
        fs::remove_file(path).unwrap();
        assert!(matches!(
            DiskLog::open(folder.path()),
            Err(StorageError::Damaged { .. })
        ));
        fs::write(path, whole).unwrap();
    }
    assert_eq!(DiskLog::open(folder.path()).unwrap().last(), Some(id(2, 6)));
}

fn files(folder: &Path) -> Vec<std::path::PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let nested = paths.flat_map(|path| {
        if path.is_dir() {
            files(&path)
        } else {
            vec![path]
        }
    });
    nested.collect()
}

#[test]
fn a_torn_or_flipped_log_is_refused_or_still_whole() {
    let folder = log_of(12);
    // Opening cuts off the zeros, so that the damage strikes entries.
    drop(DiskLog::open(folder.path()).unwrap());
    let all = files(folder.path());
    let original: Vec<_> = all.iter().map(|it| (it, fs::read(it).unwrap())).collect();
    let mut refused = 0;
    for (path, bytes) in original.iter().filter(|(_, bytes)| !bytes.is_empty()) {
        let flipped = [0, bytes.len() / 2, bytes.len() - 1].map(|at| {
            let mut bytes = bytes.clone();
            bytes[at] ^= 0x10;
            bytes
        });
        let torn = bytes[..bytes.len() / 2].to_vec();
        for damaged in flipped.into_iter().chain([torn]) {
            let copy = tempdir().unwrap();
            for (each, bytes) in &original {
                let to = copy.path().join(each.strip_prefix(folder.path()).unwrap());
                fs::create_dir_all(to.parent().unwrap()).unwrap();
                fs::write(to, if each == path { &damaged } else { bytes }).unwrap();
            }
            match reopen(copy.path(), Replay::Everything) {
                Ok(state) => assert_eq!(state, lines(12), "{path:?}"),
                Err(StorageError::Damaged { .. }) => refused += 1,
                Err(other) => panic!("{path:?}: {other}"),
            }
        }
    }
    assert!(refused >= 4, "only {refused} were refused");
}

#[test]
fn every_flip_and_tear_of_a_snapshot_is_refused() {
    let folder = tempdir().unwrap();
    let path = folder.path().join(SNAPSHOT);
    let bytes = write_snapshot(&path, 1, &lines(3));
    assert_eq!(verify::<Lines>(&path).unwrap().state, lines(3));
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [&flipped, &bytes[..at], &[&bytes[..], &[0]].concat()] {
            fs::write(&path, damaged).unwrap();
            let (state, machine) = state(folder.path());
            let loaded = state.load_snapshot(Origin::Own(folder.path()));
            assert!(matches!(loaded, Err(StorageError::Damaged { .. })), "{at}");
            assert_eq!(*machine.read(), Lines::default());
        }
    }
}

#[test]
fn a_record_larger_than_any_frame_is_saved_and_loaded() {
    let folder = tempdir().unwrap();
    let path = folder.path().join(SNAPSHOT);
    let state = Lines(vec![
        "a".repeat(crate::limits::MAX_FRAME_BYTES + 1),
        "b".into(),
    ]);
    write_snapshot(&path, 1, &state);
    assert!(verify::<Lines>(&path).unwrap().state == state);
}

#[test]
fn sound_blocks_in_the_wrong_order_are_refused() {
    let folder = tempdir().unwrap();
    let path = folder.path().join(SNAPSHOT);
    let state = Lines(["a", "b", "c"].map(|it| it.repeat(300 << 10)).into());
    let mut bytes = &write_snapshot(&path, 1, &state)[..];
    assert_eq!(verify::<Lines>(&path).unwrap().state, state);
    let frames = std::iter::from_fn(|| frame::read(&mut bytes).ok());
    let mut frames: Vec<_> = frames.map(|payload| frame::wrap(&payload)).collect();
    frames.swap(2, 3);
    fs::write(&path, frames.concat()).unwrap();
    let verified = verify::<Lines>(&path);
    assert!(matches!(verified, Err(StorageError::BadBackup { .. })));
}
