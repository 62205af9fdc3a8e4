use std::collections::BTreeMap;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use quorate_engine::{Base, ByteView, Order, Row, Store};
use quorate_raft::{
    Config, Machine, Origin, Replica, Secret, SnapshotReader, SnapshotWriter, StorageError, Usage,
    read_state, seed, verify,
};
use tempfile::tempdir;

use crate::disk::{Access, Disk};
use crate::{Change, StoreFiles};

type Model = BTreeMap<ByteView, ByteView>;

/// Only a failing test ever waits this long.
const TEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Keys fall into each space in turn.
fn key(number: u64) -> ByteView {
    let table = [0x01, 0x41, 0x81][number as usize % 3];
    [&[table][..], &number.to_be_bytes()].concat().into()
}

/// Puts and removes some of the first `keys` keys, as `round` decides.
fn changes(round: u64, keys: u64) -> BTreeMap<ByteView, Option<ByteView>> {
    let change = |number: u64| {
        let random = xxhash_rust::xxh3::xxh3_64_with_seed(&number.to_le_bytes(), round);
        let value = random.to_string().repeat(random as usize % 7).into_bytes();
        (random >> 62 == 0).then(|| (key(number), (random & 24 > 0).then(|| value.into())))
    };
    (0..keys).filter_map(change).collect()
}

fn apply(model: &mut Model, changes: impl IntoIterator<Item = Change>) {
    for (key, value) in changes {
        match value {
            Some(value) => model.insert(key, value),
            None => model.remove(&key),
        };
    }
}

fn assert_reads(base: &dyn Base, model: &Model, keys: u64) {
    for key in (0..keys).map(key) {
        assert_eq!(base.get(&key).as_ref(), model.get(&key));
    }
    for (start, end) in [(0, 3 * keys), (31, 31 + keys / 6 * 3), (5, 8)] {
        let (start, end) = (key(start), key(end));
        let rows = model.range(start.clone()..end.clone());
        let rows = Vec::from_iter(rows.map(|(key, value)| (key.clone(), value.clone())));
        assert!(base.range(&start, &end, Order::Ascending).eq(rows.clone()));
        let descending = base.range(&start, &end, Order::Descending);
        assert!(descending.eq(rows.into_iter().rev()));
    }
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let nested = paths.flat_map(|path| match path.is_dir() {
        true => files(&path),
        false => BTreeMap::from([(path.clone(), fs::read(path).unwrap())]),
    });
    nested.collect()
}

fn put_back(folder: &Path, files: &BTreeMap<PathBuf, Vec<u8>>) {
    fs::remove_dir_all(folder).unwrap();
    for (path, bytes) in files {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn a_view_keeps_its_rows_through_checkpoints_compactions_and_restarts() {
    const KEYS: u64 = 600;
    let (folder, mut model) = (tempdir().unwrap(), Model::new());
    let mut disk = Disk::create(folder.path(), std::iter::empty()).unwrap();
    let name = disk.name();
    // Without its thread, a disk merges only when a checkpoint finds too many before it.
    for (access, rounds) in [(Access::Write, 0..15), (Access::Read, 15..45)] {
        drop(disk);
        disk = Disk::open(folder.path(), name, access).unwrap();
        let (first_view, first_model) = (disk.view(), model.clone());
        for round in rounds {
            assert_eq!(disk.checkpoint(), round);
            disk.write_checkpoint(changes(round, KEYS).into_iter())
                .unwrap();
            apply(&mut model, changes(round, KEYS));
            assert_reads(&*disk.view(), &model, KEYS);
        }
        assert_reads(&*first_view, &first_model, KEYS);
    }
    let view = disk.view();
    while disk.compact().unwrap() {}
    assert_reads(&*view, &model, KEYS);
    assert!(files(folder.path()).len() < 20, "merged files are deleted");

    disk.discard();
    drop(disk);
    assert_reads(&*view, &model, KEYS);
    drop(view);
    assert!(files(folder.path()).is_empty());
}

#[test]
fn every_key_is_found_among_many_blocks_of_filters_and_indexes() {
    const KEYS: u64 = 120_000;
    let (folder, mut model) = (tempdir().unwrap(), Model::new());
    apply(&mut model, changes(0, KEYS));
    let disk = Disk::create(folder.path(), changes(0, KEYS).into_iter().map(Ok)).unwrap();
    assert_reads(&*disk.view(), &model, KEYS);
}

#[test]
fn a_flipped_short_or_missing_file_is_refused_or_does_no_harm() {
    const KEYS: u64 = 300;
    let (folder, mut model) = (tempdir().unwrap(), Model::new());
    let name = Disk::create(folder.path(), std::iter::empty())
        .unwrap()
        .name();
    let open = || Disk::open(folder.path(), name, Access::Read);
    for round in 0..2 {
        let changes = changes(round, KEYS);
        apply(&mut model, changes.clone());
        open()
            .unwrap()
            .write_checkpoint(changes.into_iter())
            .unwrap();
    }
    drop(open());
    let (original, mut refused) = (files(folder.path()), 0);
    for (path, bytes) in &original {
        let flips = (0..bytes.len()).step_by(bytes.len() / 12 + 1).map(|at| {
            let mut bytes = bytes.clone();
            bytes[at] ^= 1;
            Some(bytes)
        });
        for damaged in flips.chain([Some(bytes[..bytes.len() / 2].to_vec()), None]) {
            put_back(folder.path(), &original);
            damaged
                .map_or_else(|| fs::remove_file(path), |bytes| fs::write(path, bytes))
                .unwrap();
            let read = || assert_reads(&*open().unwrap().view(), &model, KEYS);
            if let Err(panic) = catch_unwind(AssertUnwindSafe(read)) {
                let message = panic.downcast::<String>().unwrap().to_lowercase();
                assert!(message.contains("damaged"), "{path:?}: {message}");
                refused += 1;
            }
        }
    }
    assert!(refused > 100, "only {refused} were refused");
}

/// A machine that has nothing but rows. A command is a round of [`changes`].
#[derive(Clone, Default)]
struct Rounds(Store, StoreFiles);

const ROUND_KEYS: u64 = 9000;

impl Machine for Rounds {
    type Command = u64;
    type Reply = ();
    const FORMAT: u16 = 1;

    fn apply(&mut self, round: u64) {
        for (key, value) in changes(round, ROUND_KEYS) {
            self.0.restore_change(key, value);
        }
    }

    fn save(&self, out: &mut SnapshotWriter) -> std::io::Result<()> {
        StoreFiles::save(&self.0, out)
    }

    fn load(input: &mut SnapshotReader, origin: Origin) -> std::io::Result<Self> {
        StoreFiles::load(input, origin).map(|(store, files)| Rounds(store, files))
    }

    /// Any change at all asks for a checkpoint.
    fn usage(&self) -> Usage {
        Usage {
            open_bytes: self.0.open_bytes().min(1) * (40 << 20),
            ..Usage::default()
        }
    }

    fn begin_checkpoint(&mut self) {
        self.0.begin_checkpoint();
    }

    fn save_checkpoint(
        &mut self,
        data_dir: &Path,
        out: &mut SnapshotWriter,
    ) -> std::io::Result<()> {
        self.1.save_checkpoint(&self.0, data_dir, out)
    }

    fn flush_checkpoint(&mut self) -> std::io::Result<()> {
        self.1.flush_checkpoint(&self.0)
    }

    fn finish_checkpoint(&mut self, flushed: &Self) {
        self.1 = flushed.1.clone();
        drop(self.0.finish_checkpoint(self.1.base()));
    }

    fn remove_leftovers(&self, data_dir: &Path) -> std::io::Result<()> {
        self.1.remove_leftovers(data_dir)
    }
}

fn rows_after(rounds: u64) -> Vec<Row> {
    let mut model = Model::new();
    (0..rounds).for_each(|round| apply(&mut model, changes(round, ROUND_KEYS)));
    model.into_iter().collect()
}

async fn start(data_dir: &Path) -> Result<Replica<Rounds>, quorate_raft::StartError> {
    let config = Config {
        name: "n1".into(),
        data_dir: data_dir.into(),
        address: "127.0.0.1:0".into(),
        bind: "127.0.0.1:0".into(),
        peers: Vec::new(),
        secret: Secret::new(&"s".repeat(32)).unwrap(),
        founding_settings: String::new(),
        snapshot_log_bytes: None,
    };
    Ok(Replica::start(config).await?.0)
}

/// Starts a node, has it write one round to its disk, and stops it.
async fn run_round(data_dir: &Path, round: u64) {
    let node = start(data_dir).await.unwrap();
    assert!(node.read(|machine| machine.0.rows().eq(rows_after(round))));
    let checkpointed = async {
        node.lead().await.write(&round).await.unwrap();
        while node.read(|machine| machine.0.changed_bytes() > 0) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(TEST_TIMEOUT, checkpointed)
        .await
        .unwrap();
    assert!(node.read(|machine| machine.0.rows().eq(rows_after(round + 1))));
    node.shutdown().await;
    drop(node);
    // The lock is free once the thread that merges has let go.
    for store in fs::read_dir(data_dir.join("store")).unwrap() {
        fs::File::open(store.unwrap().path())
            .unwrap()
            .lock()
            .unwrap();
    }
}

#[tokio::test]
async fn a_checkpoint_that_was_cut_short_is_finished_and_a_store_of_another_age_is_refused() {
    let folder = tempdir().unwrap();
    let (data_dir, stores) = (folder.path(), folder.path().join("store"));
    let mut after = Vec::new();
    for round in 0..3 {
        run_round(data_dir, round).await;
        after.push(files(&stores));
    }
    let third = files(data_dir);
    // The crash came after none, one or all of the trees had their changes.
    for written in [&[][..], &["keyed"], &["keyed", "queues", "archive"]] {
        let is_written = |path: &Path| written.iter().any(|tree| path.iter().any(|it| it == *tree));
        let mut mixed = after[1].clone();
        mixed.extend(
            after[2]
                .clone()
                .into_iter()
                .filter(|file| is_written(&file.0)),
        );
        mixed.insert(stores.join("0123456789abcdef/left"), Vec::new());
        mixed.insert(stores.join("abc/theirs"), Vec::new());
        put_back(data_dir, &third);
        put_back(&stores, &mixed);
        for made in ["raft-staging", "log/marks/heap/slabs"] {
            fs::create_dir_all(data_dir.join(made)).unwrap();
        }
        run_round(data_dir, 3).await;
        run_round(data_dir, 4).await;
        assert!(!stores.join("0123456789abcdef").exists() && stores.join("abc").exists());
    }
    let fifth = files(&stores);
    for wrong in [&after[0], &fifth, &BTreeMap::new()] {
        put_back(data_dir, &third);
        put_back(&stores, wrong);
        let refusal = start(data_dir).await.err().unwrap().to_string();
        assert!(
            refusal.contains("/store/") && refusal.contains("is damaged"),
            "{refusal}"
        );
    }
}

#[tokio::test]
async fn a_backup_and_a_survivor_are_read_in_place_and_seed_a_store_of_their_own() {
    let folder = tempdir().unwrap();
    let (survivor, path) = (folder.path().join("old"), folder.path().join("backup"));
    for round in 0..3 {
        run_round(&survivor, round).await;
    }
    let node = start(&survivor).await.unwrap();
    let mut backup = node.backup(TEST_TIMEOUT).await.unwrap();
    std::io::copy(&mut backup.file, &mut fs::File::create(&path).unwrap()).unwrap();
    node.shutdown().await;
    drop(node);

    let part = verify::<Rounds>(&survivor.join("snapshot"));
    assert!(matches!(part, Err(StorageError::BadBackup { .. })));
    let before = files(&survivor.join("store"));
    let sources = [verify::<Rounds>(&path), read_state(&survivor)];
    for (saved, name) in sources.into_iter().zip(["from-backup", "from-survivor"]) {
        let data_dir = folder.path().join(name);
        seed(&data_dir, "n1", "", &saved.unwrap().state).unwrap();
        run_round(&data_dir, 3).await;
    }
    assert!(files(&survivor.join("store")) == before);

    let indexed = verify::<Indexed>(&path).unwrap().state.0.unwrap();
    assert_reads(&*indexed, &rows_after(3).into_iter().collect(), ROUND_KEYS);
}

/// Loads a backup of [`Rounds`] as a bare base.
#[derive(Clone, Default)]
struct Indexed(Option<Arc<dyn Base>>);

impl Machine for Indexed {
    type Command = ();
    type Reply = ();
    const FORMAT: u16 = 1;

    fn apply(&mut self, (): ()) {}

    fn save(&self, _: &mut SnapshotWriter) -> std::io::Result<()> {
        unreachable!()
    }

    fn load(input: &mut SnapshotReader, origin: Origin) -> std::io::Result<Self> {
        let (0_u32, Origin::Backup(path)) = (input.take()?, origin) else {
            unreachable!()
        };
        Ok(Indexed(Some(Arc::new(crate::backup::BackupRows::index(
            path, input,
        )?))))
    }
}
