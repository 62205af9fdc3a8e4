//! The tokens of a dump, one at a time.
//!
//! A token takes some forty times the memory of its text, and the tokenizer returns all of its input
//! at once. So it is given the dump in pieces, which are cut where no token can go on. A piece also
//! ends with its statement, since the lines after a `COPY` are not SQL.

use quorate_api::document::Diagnostic;
use quorate_model::limits;
use sqlparser::dialect::{MySqlDialect, PostgreSqlDialect};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::dialect::Dialect;
use crate::source::problem_at;

const PIECE_BYTES: usize = 64 * 1024;

pub(super) struct TokenStream<'a> {
    /// A change holds from the next statement on.
    pub(super) dialect: Dialect,
    rest: &'a str,
    /// The line breaks before `rest`.
    lines: usize,
    ready: std::vec::IntoIter<TokenWithSpan>,
    /// The line of the token that was taken last.
    pub(super) line: usize,
    /// Whether the piece that is being read has a backslash.
    pub(super) has_backslash: bool,
}

impl<'a> TokenStream<'a> {
    pub(super) fn new(text: &str, dialect: Dialect) -> TokenStream<'_> {
        TokenStream {
            dialect,
            rest: text,
            lines: 0,
            ready: Vec::new().into_iter(),
            line: 1,
            has_backslash: false,
        }
    }

    pub(super) fn peek(&mut self) -> Result<Option<&Token>, Diagnostic> {
        while self.ready.len() == 0 && !self.rest.is_empty() {
            self.read_piece()?;
        }
        Ok(self.ready.as_slice().first().map(|each| &each.token))
    }

    /// Takes the next token that is not a space or a comment, if it is wanted.
    pub(super) fn next_if(
        &mut self,
        is_wanted: impl Fn(&Token) -> bool,
    ) -> Result<Option<Token>, Diagnostic> {
        let is_next = self.peek()?.is_some_and(is_wanted);
        let taken = is_next.then(|| self.ready.next()).flatten();
        Ok(taken.map(|each| {
            self.line = each.span.start.line as usize;
            each.token
        }))
    }

    pub(super) fn next(&mut self) -> Result<Option<Token>, Diagnostic> {
        self.next_if(|_| true)
    }

    /// Takes the next token, unless it is the semicolon that ends this statement.
    pub(super) fn next_in_statement(&mut self) -> Result<Option<Token>, Diagnostic> {
        self.next_if(|token| *token != Token::SemiColon)
    }

    /// Takes the next token if it is `sign`, and says whether it was.
    pub(super) fn skip(&mut self, sign: Token) -> Result<bool, Diagnostic> {
        Ok(self.next_if(|token| *token == sign)?.is_some())
    }

    /// Takes the next token if it is one of `keywords`, and says whether it was.
    pub(super) fn skip_keyword(&mut self, keywords: &[Keyword]) -> Result<bool, Diagnostic> {
        let taken = self.next_if(|token| keywords.contains(&keyword(token)))?;
        Ok(taken.is_some())
    }

    /// Takes the rest of the current line as it is. A statement's semicolon must have been taken
    /// last.
    pub(super) fn raw_line(&mut self) -> Option<&'a str> {
        let text = Some(self.rest).filter(|rest| !rest.is_empty())?;
        let line;
        (line, self.rest) = text.split_once('\n').unwrap_or((text, ""));
        self.lines += 1;
        self.line = self.lines;
        Some(line)
    }

    fn read_piece(&mut self) -> Result<(), Diagnostic> {
        let (piece, rest) = self.rest.split_at(self.piece_length()?);
        let escaped;
        // The tokenizer knows escapes that MySQL does not, such as `\a`, so `unescape` reads them.
        let mysql = |sql| Tokenizer::new(&MySqlDialect {}, sql).with_unescape(false);
        let mut tokenizer = match self.dialect {
            Dialect::MySql => mysql(piece),
            Dialect::MySqlWithoutEscapes => {
                escaped = piece.replace('\\', r"\\");
                mysql(&escaped)
            }
            Dialect::Standard => Tokenizer::new(&PostgreSqlDialect {}, piece),
        };
        let mut tokens = tokenizer.tokenize_with_location().map_err(|error| {
            let message = format!("this is not SQL: {}", error.message);
            problem_at(self.lines + error.location.line as usize, message)
        })?;
        // The tokenizer joins two words at a no-break space, which would hide a statement's verb.
        let is_joined = |each: &&TokenWithSpan| matches!(&each.token, Token::Word(word) if word.quote_style.is_none() && word.value.contains('\u{a0}'));
        if let Some(joined) = tokens.iter().find(is_joined) {
            let line = self.lines + joined.span.start.line as usize;
            return Err(problem_at(line, "this is not SQL: it has a no-break space"));
        }
        // SQL Server puts its names in square brackets.
        let is_filler = |token: &Token| {
            matches!(
                token,
                Token::Whitespace(_) | Token::LBracket | Token::RBracket
            )
        };
        tokens.retain(|each| !is_filler(&each.token));
        for each in &mut tokens {
            each.span.start.line += self.lines as u64;
            match &mut each.token {
                _ if self.dialect == Dialect::Standard => {}
                Token::SingleQuotedString(text) | Token::NationalStringLiteral(text) => {
                    *text = unescape(text, '\'')
                }
                Token::DoubleQuotedString(text) => *text = unescape(text, '"'),
                _ => {}
            }
        }
        self.lines += piece.matches('\n').count();
        self.has_backslash = piece.contains('\\');
        (self.rest, self.ready) = (rest, tokens.into_iter());
        Ok(())
    }

    /// Up to the first semicolon, or the first separator past `PIECE_BYTES`, that is outside all
    /// quotes and comments.
    fn piece_length(&self) -> Result<usize, Diagnostic> {
        let (sql, mut at, mut tokens) = (self.rest.as_bytes(), 0, 0);
        while at < sql.len() {
            let length = match sql[at] {
                b';' => return Ok(at + 1),
                b',' | b'(' | b')' | b' ' | b'\t' | b'\n' if at >= PIECE_BYTES => return Ok(at + 1),
                _ => self.dialect.unit_length(&sql[at..]),
            };
            tokens += most_tokens(&sql[at..at + length]);
            if tokens > PIECE_BYTES + limits::IMPORT_UNBROKEN_SQL_BYTES {
                let line = self.lines + sql[..at].split(|byte| *byte == b'\n').count();
                let most = limits::IMPORT_UNBROKEN_SQL_BYTES;
                let message = format!("this SQL goes on for over {most} bytes without a break");
                return Err(problem_at(line, message));
            }
            at += length;
        }
        Ok(sql.len())
    }
}

/// How many tokens a text, comment, word or sign may give.
fn most_tokens(unit: &[u8]) -> usize {
    match unit {
        // MySQL runs what is in such a comment.
        [b'/', b'*', b'!', ..] => unit.len(),
        [b'\'' | b'"' | b'`' | b'$' | b'#' | b'-' | b'/', ..] | [_, b'\'', ..] => 1,
        word => 1 + word.iter().filter(|byte| !byte.is_ascii()).count(),
    }
}

/// What MySQL stores for the inside of a text.
fn unescape(written: &str, quote: char) -> String {
    let (mut text, mut characters) = (String::new(), written.chars());
    while let Some(character) = characters.next() {
        if character != '\\' && character != quote {
            text.push(character);
            continue;
        }
        // After a quote comes its double, which stands for itself.
        match characters.next().unwrap_or(character) {
            '0' => text.push('\0'),
            'b' => text.push('\x08'),
            'n' => text.push('\n'),
            'r' => text.push('\r'),
            't' => text.push('\t'),
            'Z' => text.push('\x1a'),
            wildcard @ ('%' | '_') => text.extend(['\\', wildcard]),
            other => text.push(other),
        }
    }
    text
}

/// A name in quotes is no keyword.
pub(super) fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}
