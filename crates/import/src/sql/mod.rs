//! The rows of some tables, from the `INSERT` and `COPY` statements of a dump or a seed script.
//!
//! The dump is only split into tokens, so a statement that a SQL parser does not know cannot stop
//! it. Statements are found by their verbs, since some tools write no semicolon between them.

mod dialect;
mod mode;
mod prefix;
mod tokens;
mod value;

use std::collections::BTreeMap;
use std::rc::Rc;

use dialect::Dialect;
use mode::Modes;
use quorate_api::document::Diagnostic;
use quorate_model::limits;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;
use tokens::{TokenStream, keyword};

use crate::budget::Budget;
use crate::collector::Collector;
use crate::row::{Cell, Row, check_column_count, column_key};
use crate::source::problem_at;

const BACKSLASH_REMARK: &str = "nothing tells which database this is for, so each backslash is \
    read as MySQL's escape; for any other, start the file with SET standard_conforming_strings = on;";

/// The comments with which `mysqldump` and `pg_dump` start a dump, and end it.
const FIRST_AND_LAST_LINES: [(&str, &str); 3] = [
    ("-- MySQL dump ", "-- Dump completed"),
    ("-- MariaDB dump ", "-- Dump completed"),
    (
        "-- PostgreSQL database dump",
        "-- PostgreSQL database dump complete",
    ),
];

/// A table whose rows are wanted.
pub(crate) struct Table {
    /// In lower case. The dump's name for it may have a prefix.
    pub(crate) name: &'static str,
    /// Its columns in each release of its program, for a dump that does not name them.
    pub(crate) layouts: &'static [&'static str],
    /// Whether a row makes sense, which tells apart layouts that have as many columns.
    pub(crate) is_plausible: fn(&Row) -> bool,
}

impl Table {
    pub(crate) const fn new(name: &'static str, layouts: &'static [&'static str]) -> Table {
        Table {
            name,
            layouts,
            is_plausible: |_| true,
        }
    }
}

/// The rows of `tables`, in the dump's order. Lines must end in LF.
pub(crate) fn read(
    text: &str,
    tables: &[Table],
    collector: &mut Collector,
) -> Result<Vec<Row>, Diagnostic> {
    let dialect = Dialect::of(text);
    let mut dump = Dump {
        tokens: TokenStream::new(text, dialect.unwrap_or(Dialect::MySql)),
        is_dialect_known: dialect.is_some(),
        tables,
        modes: Modes::default(),
        omits_semicolons: false,
        dumped: BTreeMap::new(),
        rows: Vec::new(),
        row_tables: Vec::new(),
        budget: Budget::for_copies("the names and defaults of columns"),
        collector,
    };
    dump.statements().map_err(|mut problem| {
        if dialect.is_none() && text.contains('\\') {
            problem.message += &format!(". Note that {BACKSLASH_REMARK}");
        }
        problem
    })?;
    let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
    for (first, last) in FIRST_AND_LAST_LINES {
        if has_line(first) && !has_line(last) {
            let remark = format!(
                "the dump does not end with {last:?}; if it is cut short, jobs are missing"
            );
            dump.collector.remark_on_file(&remark);
        }
    }
    let chosen = prefix::choose(&dump.dumped, dump.collector)?;
    let rows = dump.rows.into_iter().zip(dump.row_tables);
    Ok(rows
        .filter_map(|(row, name)| chosen.contains(&*name).then_some(row))
        .collect())
}

/// A table of the dump whose name ends as that of a wanted one does.
struct DumpedTable<'a> {
    table: &'a Table,
    /// Where it is first named.
    line: usize,
    /// Its columns by their `column_key`, with their defaults, if the dump creates it.
    definition: Option<Vec<(String, Cell)>>,
    has_rows: bool,
}

/// A wanted table, with the dump's name for it in lower case.
type Named<'a> = (&'a Table, Rc<str>);

/// A dump that is being read. The method for a statement is called once its verb has been taken.
struct Dump<'a, 'b, 'c> {
    tokens: TokenStream<'a>,
    is_dialect_known: bool,
    tables: &'a [Table],
    modes: Modes,
    /// Whether an `INSERT` has been followed by another statement with no semicolon between them.
    omits_semicolons: bool,
    dumped: BTreeMap<String, DumpedTable<'a>>,
    rows: Vec<Row>,
    /// The dump's name for the table of each of `rows`.
    row_tables: Vec<Rc<str>>,
    budget: Budget,
    collector: &'b mut Collector<'c>,
}

impl<'a> Dump<'a, '_, '_> {
    fn statements(&mut self) -> Result<(), Diagnostic> {
        let mut is_global = false;
        while let Some(token) = self.tokens.next()? {
            // A global setting is for later sessions, and does not change how this dump is read.
            if !is_global {
                self.assignment(&token)?;
            }
            is_global = match &token {
                Token::Period => is_global,
                Token::Word(word) => ["global", "@@global", "persist"]
                    .iter()
                    .any(|scope| word.value.eq_ignore_ascii_case(scope)),
                _ => false,
            };
            match keyword(&token) {
                Keyword::CREATE => self.create()?,
                Keyword::INSERT | Keyword::REPLACE => self.insert()?,
                Keyword::COPY => self.copy()?,
                Keyword::UPDATE | Keyword::DELETE => self.change(&token)?,
                Keyword::SET => self.set()?,
                _ => {}
            }
        }
        Ok(())
    }

    fn create(&mut self) -> Result<(), Diagnostic> {
        use Keyword::{CHECK, CONSTRAINT, FOREIGN, FULLTEXT, INDEX, KEY, PRIMARY, UNIQUE};
        if !self.tokens.skip_keyword(&[Keyword::TABLE])? {
            return Ok(());
        }
        let Some(table) = self.table(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS])? else {
            return Ok(());
        };
        let keys = [
            CHECK, CONSTRAINT, FOREIGN, FULLTEXT, INDEX, KEY, PRIMARY, UNIQUE,
        ];
        let column = |item: &Vec<Token>| {
            let first = item.first().filter(|first| !keys.contains(&keyword(first)));
            Some((column_key(&name_of(first?)?), value::of_default(item)))
        };
        if let Some((_, items)) = self.list()? {
            let columns = items.iter().filter_map(column).collect();
            self.dumped(&table).definition = Some(columns);
        }
        Ok(())
    }

    fn insert(&mut self) -> Result<(), Diagnostic> {
        let Some(table) = self.table(&[Keyword::IGNORE, Keyword::DELAYED, Keyword::INTO])? else {
            return self.check_not_cut();
        };
        let names = self.column_names()?;
        // `pg_dump` puts this before the values of a table that has an identity column.
        let word = |token: &Token| token.to_string().to_uppercase();
        for wanted in ["OVERRIDING", "SYSTEM", "VALUE"] {
            if self.tokens.next_if(|each| word(each) == wanted)?.is_none() {
                break;
            }
        }
        let mut has_row = (self.tokens).skip_keyword(&[Keyword::VALUES, Keyword::VALUE])?;
        loop {
            let Some((line, items)) = self.list()?.filter(|_| has_row) else {
                let message = format!("VALUES and a row of {} should come here", table.1);
                return Err(problem_at(self.tokens.line, message));
            };
            if self.tokens.has_backslash && !self.is_dialect_known {
                self.collector.remark_on_file(BACKSLASH_REMARK);
            }
            let cell = |item: &Vec<Token>| match &item[..] {
                [only] if keyword(only) == Keyword::DEFAULT => None,
                expression => Some(value::of_expression(expression)),
            };
            self.add_row(&table, names.as_deref(), line, items.iter().map(cell))?;
            has_row = self.tokens.skip(Token::Comma)?;
            if !has_row {
                break;
            }
        }
        self.end_rows()
    }

    /// Takes the end of an `INSERT`. Rows that are cut off from it would otherwise be lost in silence.
    fn end_rows(&mut self) -> Result<(), Diagnostic> {
        if !self.tokens.skip(Token::SemiColon)? {
            if !self.omits_semicolons {
                self.check_not_cut()?;
            }
            // `ON DUPLICATE KEY` and `ON CONFLICT` go on with the same statement.
            self.omits_semicolons |= !self.tokens.skip_keyword(&[Keyword::ON])?;
        }
        while self.tokens.skip(Token::SemiColon)? {}
        let is_of_row = |token: &Token| {
            use Token::{Comma, LParen, Number, RParen, SingleQuotedString};
            matches!(
                token,
                Comma | LParen | RParen | Number(..) | SingleQuotedString(_)
            )
        };
        let message = "this row is in no INSERT; a comma should come before its opening bracket";
        match self.tokens.next_if(is_of_row)? {
            Some(_) => Err(problem_at(self.tokens.line, message)),
            None => Ok(()),
        }
    }

    fn check_not_cut(&mut self) -> Result<(), Diagnostic> {
        let message = "the last statement has no semicolon; is the dump cut short?";
        match self.tokens.peek()? {
            Some(_) => Ok(()),
            None => Err(problem_at(self.tokens.line, message)),
        }
    }

    /// The lines of any table's `COPY` are taken, since they may hold quotes that never close.
    fn copy(&mut self) -> Result<(), Diagnostic> {
        let (table, names) = (self.table(&[])?, self.column_names()?);
        if !(self.tokens.skip_keyword(&[Keyword::FROM])?
            && self.tokens.skip_keyword(&[Keyword::STDIN])?)
        {
            return Ok(());
        }
        let start = self.tokens.line;
        if let Some(table) = &table {
            self.dumped(table);
        }
        if !self.tokens.skip(Token::SemiColon)? {
            let message = "a COPY with options is not read; dump the tables with pg_dump";
            return Err(problem_at(start, message));
        }
        self.tokens.raw_line();
        while let Some(text) = self.tokens.raw_line() {
            if text.trim_end() == "\\." {
                return Ok(());
            }
            let Some(table) = table.as_ref().filter(|_| !text.is_empty()) else {
                continue;
            };
            let line = self.tokens.line;
            let fields = text.split('\t').take(limits::IMPORT_ROW_TOKENS);
            let cells: Vec<Cell> = Option::from_iter(fields.map(value::of_copy_field))
                .ok_or_else(|| problem_at(line, "this row has a \\ that pg_dump does not write"))?;
            self.add_row(table, names.as_deref(), line, cells.into_iter().map(Some))?;
        }
        let message = "the rows of this COPY never end; is the dump cut short?";
        Err(problem_at(start, message))
    }

    fn change(&mut self, verb: &Token) -> Result<(), Diagnostic> {
        if let Some((_, name)) = self.table(&[Keyword::FROM])?
            && self.dumped.get(&*name).is_some_and(|table| table.has_rows)
        {
            let remark = format!(
                "this {verb} is not carried out, so the rows of {name} are as they were inserted; \
                 dump the database to have them as they are now"
            );
            self.collector.remark(self.tokens.line, remark);
        }
        Ok(())
    }

    /// With this setting off, PostgreSQL's texts have escapes that neither dialect reads.
    fn set(&mut self) -> Result<(), Diagnostic> {
        let is = |wanted: &'static str| {
            move |token: &Token| {
                let text = token.to_string();
                text.trim_matches('\'').eq_ignore_ascii_case(wanted)
            }
        };
        for wanted in ["standard_conforming_strings", "=", "off"] {
            if self.tokens.next_if(is(wanted))?.is_none() {
                return Ok(());
            }
        }
        let message = "dump the tables again with standard_conforming_strings on";
        Err(problem_at(self.tokens.line, message))
    }

    /// Follows an assignment to `sql_mode`, or to a variable that may be assigned to it later.
    fn assignment(&mut self, target: &Token) -> Result<(), Diagnostic> {
        let is_mysql = self.tokens.dialect != Dialect::Standard;
        let Some(name) = mode::variable(target).filter(|_| is_mysql) else {
            return Ok(());
        };
        if !(self.tokens.skip(Token::Eq)? || self.tokens.skip(Token::Assignment)?) {
            return Ok(());
        }
        let is_operand = |token: &Token| !matches!(token, Token::LParen | Token::SemiColon);
        let mut value = Vec::from_iter(self.tokens.next_if(is_operand)?);
        if self.tokens.skip(Token::Period)? {
            value.extend(self.tokens.next_if(is_operand)?);
        }
        value.extend(
            self.list()?
                .into_iter()
                .flat_map(|(_, items)| items)
                .flatten(),
        );
        self.modes.assign(name, &value);
        self.tokens.dialect = match self.modes.has_escapes() {
            true => Dialect::MySql,
            false => Dialect::MySqlWithoutEscapes,
        };
        Ok(())
    }

    fn dumped(&mut self, (table, name): &Named<'a>) -> &mut DumpedTable<'a> {
        self.dumped.entry(name.to_string()).or_insert(DumpedTable {
            table,
            line: self.tokens.line,
            definition: None,
            has_rows: false,
        })
    }

    /// Adds a row. A value of `None`, and a column that is not named, take the column's default.
    fn add_row(
        &mut self,
        named: &Named<'a>,
        names: Option<&[String]>,
        line: usize,
        values: impl Iterator<Item = Option<Cell>>,
    ) -> Result<(), Diagnostic> {
        let values = Vec::from_iter(values);
        self.dumped(named).has_rows = true;
        let (table, name) = named;
        let definition = self.dumped[&**name].definition.as_ref();
        check_column_count(line, definition.map_or(0, Vec::len))?;
        let defaults = definition.into_iter().flatten();
        let defaults = defaults.map(|(name, cell)| name.len() + cell.size());
        let copied = names.into_iter().flatten().map(String::len).chain(defaults);
        self.budget
            .charge_at(line, name.len() + copied.sum::<usize>())?;
        let layouts: Vec<Vec<&str>> = match (names, definition) {
            (Some(names), _) => vec![names.iter().map(String::as_str).collect()],
            (_, Some(columns)) => vec![columns.iter().map(|(name, _)| name.as_str()).collect()],
            _ => Vec::from_iter(table.layouts.iter().map(|all| all.split(' ').collect())),
        };
        let row = |names: &Vec<&str>| {
            let given = names.iter().zip(values.iter().cloned());
            let given = given.filter_map(|(name, cell)| Some((column_key(name), cell?)));
            let defaults = definition.into_iter().flatten().cloned();
            Row::from_cells(table.name, line, defaults.chain(given).collect())
        };
        let rows = layouts.iter().filter(|names| names.len() == values.len());
        let Some(row) = rows.map(row).min_by_key(|row| !(table.is_plausible)(row)) else {
            let message = format!(
                "this row has {} values, which do not fit the columns of {}; \
                 dump the table with its CREATE TABLE",
                values.len(),
                table.name
            );
            return Err(problem_at(line, message));
        };
        self.row_tables.push(name.clone());
        row.add_to(&mut self.rows)
    }

    /// Takes any `modifiers`, and then a name such as `public."jobs"`. Returns its table if that is
    /// wanted.
    fn table(&mut self, modifiers: &[Keyword]) -> Result<Option<Named<'a>>, Diagnostic> {
        while self.tokens.skip_keyword(modifiers)? {}
        // `CREATE OR REPLACE` and `ON UPDATE` are followed by no name, and the next verb must stay.
        let verbs = [Keyword::CREATE, Keyword::INSERT, Keyword::COPY];
        let is_name = |token: &Token| name_of(token).is_some() && !verbs.contains(&keyword(token));
        let mut last = self.tokens.next_if(is_name)?;
        while last.is_some() && self.tokens.skip(Token::Period)? {
            last = self.tokens.next_if(is_name)?;
        }
        let name = last.as_ref().and_then(name_of).unwrap_or_default();
        let name = name.to_lowercase();
        let table = self.tables.iter().find(|table| name.ends_with(table.name));
        Ok(table.map(|table| (table, name.into())))
    }

    fn column_names(&mut self) -> Result<Option<Vec<String>>, Diagnostic> {
        let name = |item: &Vec<Token>| item.last().and_then(name_of).unwrap_or_default();
        Ok((self.list()?).map(|(_, items)| items.iter().map(name).collect()))
    }

    /// Takes a bracketed list, if one comes next.
    fn list(&mut self) -> Result<Option<List>, Diagnostic> {
        if !self.tokens.skip(Token::LParen)? {
            return Ok(None);
        }
        let line = self.tokens.line;
        let (mut items, mut item, mut depth) = (Vec::new(), Vec::new(), 0);
        for _ in 0..limits::IMPORT_ROW_TOKENS {
            let Some(token) = self.tokens.next_in_statement()? else {
                let message = "this bracket is never closed; is the dump cut short?";
                return Err(problem_at(line, message));
            };
            match (&token, depth) {
                (Token::Comma | Token::RParen, 0) => {
                    items.push(std::mem::take(&mut item));
                    if token == Token::RParen {
                        return Ok(Some((line, items)));
                    }
                    continue;
                }
                (Token::LParen, _) => depth += 1,
                (Token::RParen, _) => depth -= 1,
                _ => {}
            }
            item.push(token);
        }
        let most = limits::IMPORT_ROW_TOKENS;
        let message = format!("this bracket is not closed within {most} words and signs");
        Err(problem_at(line, message))
    }
}

/// The line of a list's opening bracket, and the tokens of each of its items.
type List = (usize, Vec<Vec<Token>>);

fn name_of(token: &Token) -> Option<String> {
    match token {
        Token::Word(word) => Some(word.value.clone()),
        Token::DoubleQuotedString(name) => Some(name.clone()),
        _ => None,
    }
}
