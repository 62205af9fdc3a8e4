//! What the benchmark needs of a scheduler, so that it can measure Quorate and its peer alike.

use std::ops::Range;

pub trait Scheduler {
    fn name(&self) -> &'static str;
    /// Each fires every second, and tells the receiver its number.
    fn add_jobs(&mut self, numbers: Range<usize>);
    fn pids(&self) -> Vec<u32>;
    fn leader(&self) -> usize;
    fn kill(&mut self, node: usize);
    fn revive(&mut self, node: usize);
}
