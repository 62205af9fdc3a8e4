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
        Some((text, rest)) if rest.is_empty() || is_cast(rest) => Cell::Stored(text),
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
        Some((text, _)) => Cell::Stored(text),
        None => Cell::Computed("DEFAULT".to_owned()),
    }
}

/// The literal that `tokens` start with, and the tokens after it.
fn leading_literal(tokens: &[Token]) -> Option<(String, &[Token])> {
    use Token::{LParen, Minus, Number, RParen, SingleQuotedString, Word};
    Some(match tokens {
        [Minus, Number(digits, _), rest @ ..] => (format!("-{digits}"), rest),
        [Token::HexStringLiteral(digits), rest @ ..] => (from_hex(digits), rest),
        [
            Number(text, _)
            | SingleQuotedString(text)
            | Token::DoubleQuotedString(text)
            | Token::NationalStringLiteral(text)
            | Token::EscapedStringLiteral(text)
            | Token::SingleQuotedByteStringLiteral(text),
            rest @ ..,
        ] => (text.clone(), rest),
        [Token::DollarQuotedString(text), rest @ ..] => (text.value.clone(), rest),
        [Word(word), rest @ ..] => match (word.keyword, rest) {
            (Keyword::NULL, _) => (String::new(), rest),
            (Keyword::TRUE | Keyword::FALSE, _) => (word.value.clone(), rest),
            // MySQL puts a character set before a text, as in `_binary '...'`.
            (_, [SingleQuotedString(text), rest @ ..]) if word.value.starts_with('_') => {
                (text.clone(), rest)
            }
            (_, [Token::HexStringLiteral(digits), rest @ ..]) => (from_hex(digits), rest),
            (_, [LParen, SingleQuotedString(digits), RParen, rest @ ..])
                if word.value.eq_ignore_ascii_case("HEXTORAW") =>
            {
                (from_hex(digits), rest)
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// Navicat writes some text columns in hex too. Bytes that are no text get PostgreSQL's spelling.
fn from_hex(digits: &str) -> String {
    let text = hex::decode(digits)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok());
    text.unwrap_or_else(|| format!("\\x{digits}"))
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
