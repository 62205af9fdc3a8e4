//! One value of a row, as `INSERT`, `DEFAULT` and `COPY` write it.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::tokens::keyword;
use crate::row::Cell;

/// The value of a whole expression. Only a literal has one that a dump can tell.
pub(super) fn of_expression(tokens: &[Token]) -> Cell {
    let is_cast = |rest: &[Token]| {
        let is_type = |token: &Token| matches!(token, Token::Word(_) | Token::DoubleColon);
        rest.first() == Some(&Token::DoubleColon) && rest.iter().all(is_type)
    };
    match leading_literal(tokens) {
        Some((cell, rest)) if rest.is_empty() || is_cast(rest) => cell,
        _ => Cell::Computed(tokens.iter().map(Token::to_string).collect()),
    }
}

/// The default in a column's definition, which is null if it has none.
pub(super) fn of_default(definition: &[Token]) -> Cell {
    let mut after = definition.splitn(2, |token| keyword(token) == Keyword::DEFAULT);
    let Some(tokens) = after.nth(1) else {
        return Cell::Stored(String::new());
    };
    // SQL Server writes `DEFAULT ((0))`.
    let brackets = tokens.iter().take_while(|token| **token == Token::LParen);
    match leading_literal(&tokens[brackets.count()..]) {
        Some((cell, _)) => cell,
        None => Cell::Computed("DEFAULT".to_owned()),
    }
}

/// The literal that `tokens` start with, and the tokens after it.
fn leading_literal(tokens: &[Token]) -> Option<(Cell, &[Token])> {
    use Token::{HexStringLiteral, LParen, Minus, Number, RParen, SingleQuotedString, Word};
    let stored = |text: &str| Cell::Stored(text.to_owned());
    let binary = |digits: &str| hex::decode(digits).ok().map(Cell::Binary);
    Some(match tokens {
        [Minus, Number(digits, _), rest @ ..] => (stored(&format!("-{digits}")), rest),
        [HexStringLiteral(digits), rest @ ..] => (binary(digits)?, rest),
        // SQL Server writes bytes as MySQL does, but PostgreSQL's tokenizer takes them for a number.
        [Number(text, _), rest @ ..] if text.starts_with("0x") => (binary(&text[2..])?, rest),
        [
            Number(text, _)
            | SingleQuotedString(text)
            | Token::DoubleQuotedString(text)
            | Token::NationalStringLiteral(text)
            | Token::EscapedStringLiteral(text)
            | Token::SingleQuotedByteStringLiteral(text),
            rest @ ..,
        ] => (stored(text), rest),
        [Token::DollarQuotedString(text), rest @ ..] => (stored(&text.value), rest),
        [Word(word), rest @ ..] if word.quote_style.is_none() => {
            match (&*word.value.to_uppercase(), rest) {
                ("NULL", _) => (stored(""), rest),
                ("TRUE" | "FALSE", _) => (stored(&word.value), rest),
                // These two are Oracle's.
                ("EMPTY_BLOB" | "EMPTY_CLOB", [LParen, RParen, rest @ ..]) => (stored(""), rest),
                ("HEXTORAW", [LParen, SingleQuotedString(digits), RParen, rest @ ..]) => {
                    (binary(digits)?, rest)
                }
                // MySQL may put a character set before a text, as in `_binary '...'`.
                (set, [SingleQuotedString(text), rest @ ..]) if set.starts_with('_') => {
                    (Cell::Binary(text.clone().into_bytes()), rest)
                }
                (set, [HexStringLiteral(digits), rest @ ..]) if set.starts_with('_') => {
                    (binary(digits)?, rest)
                }
                _ => return None,
            }
        }
        _ => return None,
    })
}

/// One field of a line of `COPY`. Fails on an escape by number, which `pg_dump` never writes.
pub(super) fn of_copy_field(field: &str) -> Option<Cell> {
    if field == "\\N" {
        return Some(Cell::Stored(String::new()));
    }
    let (mut text, mut characters) = (String::new(), field.chars());
    while let Some(character) = characters.next() {
        text.push(match character {
            '\\' => match characters.next()? {
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                '0'..='7' | 'x' => return None,
                other => other,
            },
            other => other,
        });
    }
    Some(Cell::Stored(text))
}
