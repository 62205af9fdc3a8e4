//! The store of output.

use std::os::unix::fs::PermissionsExt;

use quorate_model::limits::{OUTPUT_BYTES, OUTPUT_CHUNK_BYTES, TAIL_BYTES};
use quorate_worker::output::OutputSummary;
use quorate_worker::remote::OutputSource;

use super::*;

async fn write(store: &Arc<OutputStore>, fence: u64, bytes: &[u8]) -> OutputSummary {
    let mut writer = store.writer(Fence(fence));
    for piece in bytes.chunks(60_000) {
        writer.write(piece).await;
    }
    writer.finish().await
}

async fn read(store: &OutputStore, fence: u64) -> Option<Vec<u8>> {
    let mut all = Vec::new();
    loop {
        let chunk = store.read(Fence(fence), all.len() as u64).await?;
        assert!(chunk.bytes.len() as u64 <= OUTPUT_CHUNK_BYTES);
        assert!(chunk.finished || !chunk.bytes.is_empty());
        all.extend(chunk.bytes);
        assert_eq!(chunk.next, all.len() as u64);
        if chunk.finished {
            return Some(all);
        }
    }
}

/// Text in which a misplaced piece shows.
fn text(length: u64) -> Vec<u8> {
    let pattern = b"abcdefghijklmnopqrstuvw";
    let mut text = pattern.repeat(length as usize / pattern.len() + 1);
    text.truncate(length as usize);
    text
}

/// Checks that `kept` is the start of `whole`, a true notice, and its end. Gives the end's length.
fn assert_cut(kept: Vec<u8>, whole: &[u8]) -> usize {
    let kept = String::from_utf8(kept).unwrap();
    let (start, rest) = kept.split_once("\n[quorate: ").unwrap();
    let (cut, end) = rest
        .split_once(" bytes of output were cut here]\n")
        .unwrap();
    assert!(whole.starts_with(start.as_bytes()) && whole.ends_with(end.as_bytes()));
    assert_eq!(cut.parse(), Ok(whole.len() - start.len() - end.len()));
    end.len()
}

#[tokio::test]
async fn output_that_fits_the_tail_touches_no_file_and_goes_once_released() {
    let dir = tempfile::tempdir().unwrap();
    let store = OutputStore::open(dir.path()).unwrap();
    let whole = text(TAIL_BYTES as u64);
    assert_eq!(write(&store, 1, &whole).await.tail.as_bytes(), whole);
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    assert_eq!(read(&store, 1).await, Some(whole));
    store.release(Fence(1));
    assert_eq!(read(&store, 1).await, None);
}

#[tokio::test]
async fn a_tail_is_text_within_its_limit_and_what_it_drops_is_in_a_file() {
    let dir = tempfile::tempdir().unwrap();
    let store = OutputStore::open(dir.path()).unwrap();
    for (whole, character) in [
        (vec![0xff; 1000], "\u{fffd}"),
        ("账".repeat(1000).into(), "账"),
    ] {
        let tail = write(&store, 1, &whole).await.tail;
        assert_eq!(*tail, character.repeat(TAIL_BYTES / 3));
        store.release(Fence(1));
        assert_eq!(read(&store, 1).await, Some(whole));
    }
}

#[tokio::test]
async fn output_is_followed_from_memory_into_a_private_file_that_outlives_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let store = OutputStore::open(dir.path()).unwrap();
    let (whole, mut writer) = (text(9000), store.writer(Fence(1)));
    let mut next = 0;
    for piece in whole.chunks(900) {
        writer.write(piece).await;
        let chunk = store.read(Fence(1), next).await.unwrap();
        assert_eq!((&*chunk.bytes, chunk.finished), (piece, false));
        next = chunk.next;
    }
    writer.finish().await;
    assert!(store.read(Fence(1), next).await.unwrap().finished);
    let file = dir.path().join("1.out").metadata().unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
    let reopened = OutputStore::open(dir.path()).unwrap();
    assert_eq!(read(&reopened, 1).await, Some(whole));
}

#[tokio::test]
async fn only_output_past_the_limit_loses_its_middle() {
    let dir = tempfile::tempdir().unwrap();
    let store = OutputStore::open(dir.path()).unwrap();
    let whole = text(OUTPUT_BYTES);
    write(&store, 1, &whole).await;
    assert!(read(&store, 1).await == Some(whole));
    for length in [OUTPUT_BYTES + 1, 2 * OUTPUT_BYTES] {
        let whole = text(length);
        assert_eq!(write(&store, 2, &whole).await.bytes, length);
        let kept = read(&store, 2).await.unwrap();
        assert!(kept.len() as u64 <= OUTPUT_BYTES);
        assert!(assert_cut(kept, &whole) > TAIL_BYTES);
    }
}

#[tokio::test]
async fn the_store_drops_what_finished_first_and_stays_within_its_budget() {
    let dir = tempfile::tempdir().unwrap();
    let store = OutputStore::with_budget(dir.path(), 1_000_000).unwrap();
    for fence in [3, 1, 2, 4] {
        write(&store, fence, &text(300_000)).await;
    }
    assert_eq!(read(&store, 3).await, None);
    // Each output has a marker beside it, since none has been copied.
    assert_eq!(dir.path().read_dir().unwrap().count(), 3 * 2);

    let store = OutputStore::with_budget(dir.path(), 1_000_000).unwrap();
    let whole = text(2_000_000);
    write(&store, 5, &whole).await;
    assert_eq!(dir.path().read_dir().unwrap().count(), 2);
    let kept = read(&store, 5).await.unwrap();
    assert!(kept.len() <= 1_000_000);
    assert_cut(kept, &whole);
}

#[tokio::test]
async fn output_that_has_been_sent_is_evicted_before_older_output_that_has_not() {
    let dir = tempfile::tempdir().unwrap();
    let store = OutputStore::with_budget(dir.path(), 1_000_000).unwrap();
    write(&store, 1, &text(300_000)).await;
    for fence in 2..=6 {
        write(&store, fence, &text(300_000)).await;
        OutputSource::forget(&*store, Fence(fence));
    }
    for (fence, is_kept) in [(1, true), (4, false), (5, true), (6, true)] {
        assert_eq!(read(&store, fence).await.is_some(), is_kept, "{fence}");
    }
}

#[tokio::test]
async fn files_that_no_other_host_has_take_turns_until_they_are_copied_or_evicted() {
    let dir = tempfile::tempdir().unwrap();
    let store = OutputStore::with_budget(dir.path(), 1_000_000).unwrap();
    let offered = async |expected: &[u64]| {
        for fence in expected {
            assert_eq!(store.next_uncopied().await.fence, Fence(*fence));
        }
    };
    assert!(store.keep_copy(Fence(9), text(9000)).await);
    for fence in [1, 2, 3] {
        write(&store, fence, &text(300_000)).await;
    }
    offered(&[1, 2, 3, 1]).await;
    store.mark_file_copied(store.next_uncopied().await);
    offered(&[3, 1, 3]).await;
    write(&store, 4, &text(600_000)).await;
    offered(&[4, 3, 4]).await;
}

#[tokio::test]
async fn a_restart_remembers_which_files_no_other_host_has() {
    let dir = tempfile::tempdir().unwrap();
    let store = OutputStore::open(dir.path()).unwrap();
    assert!(store.keep_copy(Fence(9), text(9000)).await);
    for fence in [1, 2, 3] {
        write(&store, fence, &text(9000)).await;
    }
    store.mark_file_copied(store.next_uncopied().await);
    OutputSource::forget(&*store, Fence(3));

    let reopened = OutputStore::open(dir.path()).unwrap();
    for _ in 0..2 {
        assert_eq!(reopened.next_uncopied().await.fence, Fence(2));
    }
}

#[tokio::test]
async fn the_copy_of_a_file_that_was_replaced_meanwhile_does_not_count() {
    let dir = tempfile::tempdir().unwrap();
    let store = OutputStore::open(dir.path()).unwrap();
    write(&store, 1, &text(9000)).await;
    let partial = store.next_uncopied().await;
    write(&store, 1, &text(20_000)).await;
    write(&store, 2, &text(9000)).await;
    store.mark_file_copied(partial);
    assert_eq!(store.next_uncopied().await.fence, Fence(1));
}

#[tokio::test]
async fn a_disk_that_takes_no_more_loses_output_but_not_the_tail() {
    if passed_apart("trap '' XFSZ; ulimit -f 200").await {
        return;
    }
    let store = OutputStore::open("output").unwrap();
    let whole = text(1_000_000);
    let tail = &whole[whole.len() - TAIL_BYTES..];
    assert_eq!(write(&store, 1, &whole).await.tail.as_bytes(), tail);
    assert_cut(read(&store, 1).await.unwrap(), &whole);

    std::fs::remove_dir_all("output").unwrap();
    assert_eq!(write(&store, 2, &whole).await.tail.as_bytes(), tail);
    assert_eq!(read(&store, 2).await, None);
}
