//! Chooses among tables whose names differ only in a prefix, such as a table and its backup.

use std::collections::{BTreeMap, BTreeSet};

use quorate_api::document::Diagnostic;

use super::{DumpedTable, Table};
use crate::collector::Collector;
use crate::source::problem_at;

/// The names of the tables to read. One program's tables share a prefix: none if any of them has
/// none, and otherwise the only one that they have.
pub(super) fn choose<'a>(
    dumped: &'a BTreeMap<String, DumpedTable>,
    collector: &mut Collector,
) -> Result<BTreeSet<&'a str>, Diagnostic> {
    let program = |table: &Table| table.name.split('_').next();
    let prefix = |name: &'a str, table: &Table| name.strip_suffix(table.name).unwrap_or(name);
    let mut prefixes = BTreeMap::<_, BTreeSet<&str>>::new();
    for (name, DumpedTable { table, .. }) in dumped {
        let of_program = prefixes.entry(program(table)).or_default();
        of_program.insert(prefix(name, table));
    }
    let mut chosen = BTreeSet::new();
    for (name, DumpedTable { table, line, .. }) in dumped {
        let (own, all) = (prefix(name, table), &prefixes[&program(table)]);
        match all.iter().find(|other| **other != own) {
            _ if own.is_empty() => {}
            None => collector.remark(*line, format!("{name} is read as {}", table.name)),
            Some(&"") => {
                let remark = format!("{name} is passed over, as other tables have no prefix");
                collector.remark(*line, remark);
                continue;
            }
            Some(other) => {
                let message =
                    format!("tables have the prefixes {own} and {other}; dump those of only one");
                return Err(problem_at(*line, message));
            }
        }
        chosen.insert(name.as_str());
    }
    Ok(chosen)
}
