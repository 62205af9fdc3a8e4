//! Which database a dump is written for, and so where its texts and comments end.

/// They differ in what a backslash in a text means, so reading one as the other changes data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// MySQL and MariaDB, where a backslash starts an escape.
    MySql,
    /// The same with `NO_BACKSLASH_ESCAPES`, which only a statement can switch on.
    MySqlWithoutEscapes,
    /// PostgreSQL, Oracle and SQL Server, where a backslash stands for itself.
    Standard,
}

const MYSQL_SIGNS: [&str; 8] = [
    "sql_mode",
    "`",
    "#",
    "/*!",
    "auto_increment",
    "engine=",
    "engine =",
    "replace into",
];
const STANDARD_SIGNS: [&str; 15] = [
    "standard_conforming_strings",
    "from stdin",
    "comment on ",
    "::",
    "public.",
    "table \"",
    "into \"",
    "exists \"",
    "[dbo]",
    "bigserial",
    "e'",
    "bytea",
    "int4",
    "nextval",
    "varchar2",
];

impl Dialect {
    /// Goes by the first thing outside texts and comments that only one of the two has.
    pub(super) fn of(dump: &str) -> Option<Dialect> {
        let mut rest = dump.as_bytes();
        while !rest.is_empty() {
            let is_next = |sign: &&str| {
                let start = rest.get(..sign.len());
                start.is_some_and(|start| start.eq_ignore_ascii_case(sign.as_bytes()))
            };
            if MYSQL_SIGNS.iter().any(is_next) {
                return Some(Dialect::MySql);
            }
            if STANDARD_SIGNS.iter().any(is_next) {
                return Some(Dialect::Standard);
            }
            let unit;
            (unit, rest) = rest.split_at(Dialect::Standard.unit_length(rest));
            // The two disagree on whether this text has ended, so what follows tells nothing.
            if unit.ends_with(b"\\'") || unit.ends_with(b"\\\"") {
                break;
            }
        }
        None
    }

    /// The length of the text, comment or word that `sql` starts with, or else 1.
    ///
    /// A doubled quote reads as two texts side by side, which end in the same place.
    pub(super) fn unit_length(self, sql: &[u8]) -> usize {
        let length = match (self, sql) {
            (_, [b'/', b'*', ..]) => length_through(sql, 2, b"*/"),
            (Dialect::MySql, [b'\'' | b'"', ..]) => escaped_length(sql),
            (Dialect::MySqlWithoutEscapes, [b'\'' | b'"', ..]) => length_through(sql, 1, &sql[..1]),
            (Dialect::MySqlWithoutEscapes, _) => Dialect::MySql.unit_length(sql),
            (Dialect::MySql, [b'`', ..]) => length_through(sql, 1, b"`"),
            (Dialect::MySql, [b'#', ..]) => length_through(sql, 1, b"\n"),
            (Dialect::MySql, [b'-', b'-', next, ..]) if !next.is_ascii_whitespace() => 1,
            (_, [b'-', b'-', ..]) => length_through(sql, 2, b"\n"),
            (Dialect::Standard, [b'\'' | b'"', ..]) => length_through(sql, 1, &sql[..1]),
            (Dialect::Standard, [b'E' | b'e', b'\'', ..]) => 1 + escaped_length(&sql[1..]),
            (Dialect::Standard, [b'$', ..]) => dollar_quoted_length(sql),
            _ => word_length(sql).max(1),
        };
        length.min(sql.len())
    }
}

fn word_length(sql: &[u8]) -> usize {
    let is_letter = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_' || !byte.is_ascii();
    sql.iter().take_while(is_letter).count()
}

fn escaped_length(sql: &[u8]) -> usize {
    let (quote, mut at) = (sql[0], 1);
    while at < sql.len() {
        match sql[at] {
            b'\\' => at += 2,
            byte if byte == quote && sql.get(at + 1) == Some(&quote) => at += 2,
            byte if byte == quote => break,
            _ => at += 1,
        }
    }
    at + 1
}

/// PostgreSQL writes a function's body as `$tag$ ... $tag$`.
fn dollar_quoted_length(sql: &[u8]) -> usize {
    let tag = 1 + word_length(&sql[1..]);
    match sql.get(tag) {
        Some(b'$') => length_through(sql, tag + 1, &sql[..=tag]),
        _ => 1,
    }
}

fn length_through(sql: &[u8], from: usize, end: &[u8]) -> usize {
    let found = sql[from..].windows(end.len()).position(|each| each == end);
    found.map_or(sql.len(), |position| from + position + end.len())
}
