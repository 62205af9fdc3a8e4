//! Asks the processor to fetch memory that will soon be read. It changes no result.

const CACHE_LINE_BYTES: usize = 64;
/// A shared value has its counts just before it.
const COUNT_BYTES: usize = 2 * size_of::<usize>();
/// The processor follows on through a longer value by itself.
const MOST_BYTES: usize = 2048;

pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    let first = start.wrapping_sub(COUNT_BYTES);
    let bytes = first.addr() % CACHE_LINE_BYTES + COUNT_BYTES + size_of_val(value).min(MOST_BYTES);
    for offset in (0..bytes).step_by(CACHE_LINE_BYTES) {
        branches::prefetch_read_data::<u8, 0>(first.wrapping_add(offset));
    }
}
