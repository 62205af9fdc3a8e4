//! The jobs by id. Ids are issued in order, so neighbours share a page, and the tree that finds a
//! page stays small enough for the processor's cache.

use std::sync::Arc;

use imbl::OrdMap;
use quorate_model::JobId;

use super::Job;

const PAGE: u64 = 64;

type Page = [Option<Arc<Job>>; PAGE as usize];

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Jobs {
    /// None is empty.
    pages: OrdMap<u64, Arc<Page>>,
    count: usize,
}

impl Jobs {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn get(&self, id: JobId) -> Option<&Job> {
        self.pages.get(&(id.0 / PAGE))?[place(id)].as_deref()
    }

    pub fn get_mut(&mut self, id: JobId) -> Option<&mut Job> {
        let page = Arc::make_mut(self.pages.get_mut(&(id.0 / PAGE))?);
        page[place(id)].as_mut().map(Arc::make_mut)
    }

    /// In the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.pages.values().flat_map(|page| page.iter().flatten())
    }

    pub fn insert(&mut self, job: Job) {
        let blank = || Arc::new([const { None }; PAGE as usize]);
        let page = Arc::make_mut(self.pages.entry(job.id.0 / PAGE).or_insert_with(blank));
        self.count += usize::from(page[place(job.id)].replace(Arc::new(job)).is_none());
    }

    pub fn remove(&mut self, id: JobId) {
        let Some(page) = self.pages.get_mut(&(id.0 / PAGE)).map(Arc::make_mut) else {
            return;
        };
        self.count -= usize::from(page[place(id)].take().is_some());
        if page.iter().all(Option::is_none) {
            self.pages.remove(&(id.0 / PAGE));
        }
    }
}

fn place(id: JobId) -> usize {
    (id.0 % PAGE) as usize
}
