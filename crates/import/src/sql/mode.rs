//! Whether MySQL's `sql_mode` has `NO_BACKSLASH_ESCAPES`, as a script sets, saves and restores it.

use std::collections::BTreeSet;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::tokens::keyword;

const SQL_MODE: &str = "sql_mode";

/// The variables whose values have that mode, with `sql_mode` itself among them.
#[derive(Default)]
pub(super) struct Modes(BTreeSet<String>);

impl Modes {
    pub(super) fn has_escapes(&self) -> bool {
        !self.0.contains(SQL_MODE)
    }

    pub(super) fn assign(&mut self, name: String, value: &[Token]) {
        let is_mode = |token: &Token| {
            let text = token.to_string().to_uppercase();
            text.contains("NO_BACKSLASH_ESCAPES")
        };
        let has_mode = match value.iter().any(is_mode) {
            // `REPLACE(@@sql_mode, 'MODE', '')` is how a script takes one mode away.
            true => !value.iter().any(|each| keyword(each) == Keyword::REPLACE),
            false => (value.iter().filter_map(variable)).any(|each| self.0.contains(&each)),
        };
        match has_mode {
            true => self.0.insert(name),
            false => self.0.remove(&name),
        };
    }
}

/// The name of `sql_mode` or of a user's variable, if the token is one.
pub(super) fn variable(token: &Token) -> Option<String> {
    let Token::Word(word) = token else {
        return None;
    };
    let name = word.value.trim_start_matches("@@");
    (name.starts_with('@') || name.eq_ignore_ascii_case(SQL_MODE)).then(|| name.to_lowercase())
}
