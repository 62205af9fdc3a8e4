//! A limit on what is copied while a file is read.
//!
//! A default, a parent or an alias is written once and may be used many times, so a small file could
//! otherwise take any amount of memory and time.

use std::cell::Cell;

use quorate_api::document::Diagnostic;
use quorate_model::limits;

use crate::source::problem_at;

pub(crate) struct Budget {
    /// What is copied, as the subject of the refusal.
    what: &'static str,
    most: usize,
    spent: Cell<usize>,
}

impl Budget {
    pub(crate) fn new(what: &'static str, most: usize) -> Budget {
        let spent = Cell::new(0);
        Budget { what, most, spent }
    }

    pub(crate) fn for_copies(what: &'static str) -> Budget {
        Budget::new(what, limits::IMPORT_COPIED_BYTES)
    }

    /// Once one charge has failed, so does every later one.
    pub(crate) fn charge(&self, bytes: usize) -> Result<(), String> {
        self.spent.set(self.spent.get().saturating_add(bytes));
        match self.spent.get() <= self.most {
            true => Ok(()),
            false => Err(format!("{} expand to over {} bytes", self.what, self.most)),
        }
    }

    pub(crate) fn charge_at(&self, line: usize, bytes: usize) -> Result<(), Diagnostic> {
        self.charge(bytes).map_err(|why| problem_at(line, why))
    }
}
