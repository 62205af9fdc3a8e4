//! Rows from the `INSERT` statements of a dump. Every other statement, and table, is passed over.
//!
//! The dump is only split into tokens, so a statement that a SQL parser does not know cannot stop
//! it.

use std::collections::BTreeMap;

use quorate_api::document::Diagnostic;
use sqlparser::dialect::MySqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::row::Row;
use crate::source::problem_at;

const JOBS: &str = "xxl_job_info";
const GROUPS: &str = "xxl_job_group";

/// The columns as XXL-JOB creates them, for a dump that does not name them. Each table has the
/// layout of 2.3 and later, then that of 2.2; the number of values in a row tells them apart.
const LAYOUTS: [(&str, &str); 4] = [
    (
        JOBS,
        "id job_group job_desc add_time update_time author alarm_email schedule_type schedule_conf \
         misfire_strategy executor_route_strategy executor_handler executor_param \
         executor_block_strategy executor_timeout executor_fail_retry_count glue_type glue_source \
         glue_remark glue_updatetime child_jobid trigger_status trigger_last_time trigger_next_time",
    ),
    (
        JOBS,
        "id job_group job_cron job_desc add_time update_time author alarm_email \
         executor_route_strategy executor_handler executor_param executor_block_strategy \
         executor_timeout executor_fail_retry_count glue_type glue_source glue_remark \
         glue_updatetime child_jobid trigger_status trigger_last_time trigger_next_time",
    ),
    (
        GROUPS,
        "id app_name title address_type address_list update_time",
    ),
    (GROUPS, "id app_name title address_type address_list"),
];

type Tokens<'a> = &'a [TokenWithSpan];

pub(super) fn read(text: &str) -> Result<Vec<Row>, Diagnostic> {
    let mut tokens = Tokenizer::new(&MySqlDialect {}, text)
        .tokenize_with_location()
        .map_err(|error| {
            let message = format!("this is not SQL: {}", error.message);
            problem_at(error.location.line as usize, message)
        })?;
    tokens.retain(|each| !matches!(each.token, Token::Whitespace(_)));
    let (mut created, mut rows) = (BTreeMap::new(), Vec::new());
    for statement in tokens.split(|each| each.token == Token::SemiColon) {
        let opens = |each: &TokenWithSpan| each.token == Token::LParen || is_values(each);
        let (head, rest) = statement.split_at(statement.iter().position(opens).unwrap_or(0));
        let name = head.last().map(|name| text_of(name).to_lowercase());
        let named = |table: &&str| name.as_ref().is_some_and(|name| name.ends_with(table));
        let Some(table) = [JOBS, GROUPS].into_iter().find(named) else {
            continue;
        };
        match head.first().map(keyword) {
            Some(Keyword::CREATE) => drop(created.insert(table, columns(bracketed_list(rest)?.0))),
            Some(Keyword::INSERT | Keyword::REPLACE) => {
                rows.extend(insert(table, created.get(table).cloned(), rest)?);
            }
            _ => {}
        }
    }
    Ok(rows)
}

/// The rows of one `INSERT`. `rest` is what follows the table's name, and `names` is the columns
/// from its `CREATE TABLE`, if the dump has one.
fn insert(
    table: &str,
    mut names: Option<Vec<String>>,
    mut rest: Tokens,
) -> Result<Vec<Row>, Diagnostic> {
    if rest.first().is_some_and(|each| each.token == Token::LParen) {
        let (items, after) = bracketed_list(rest)?;
        (names, rest) = (Some(columns(items)), after);
    }
    let mut rows = Vec::new();
    while let [before, tuple @ ..] = rest {
        let line = tuple.first().unwrap_or(before).span.start.line as usize;
        let starts = tuple
            .first()
            .is_some_and(|each| each.token == Token::LParen);
        if !starts || !(is_values(before) || before.token == Token::Comma) {
            return Err(problem_at(
                line,
                format!("a row of {table} should start here"),
            ));
        }
        let (values, after) = bracketed_list(tuple)?;
        let default_layout = || {
            let layouts = LAYOUTS.iter().filter(|(of, _)| *of == table);
            let mut layouts =
                layouts.map(|(_, names)| names.split(' ').map(String::from).collect());
            layouts.find(|names: &Vec<String>| names.len() == values.len())
        };
        let names = names.clone().or_else(default_layout);
        let Some(names) = names.filter(|names| names.len() == values.len()) else {
            let message = format!(
                "this row has {} values, which do not fit the columns of {table}; \
                 dump it with mysqldump --complete-insert",
                values.len()
            );
            return Err(problem_at(line, message));
        };
        let value = |tokens: Tokens| tokens.iter().map(text_of).collect();
        rows.push(Row::new(line, &names, values.into_iter().map(value)));
        rest = after;
    }
    Ok(rows)
}

/// The items of the bracketed list that `tokens` starts with, and what follows it.
fn bracketed_list(tokens: Tokens<'_>) -> Result<(Vec<Tokens<'_>>, Tokens<'_>), Diagnostic> {
    let (mut items, mut start, mut depth) = (Vec::new(), 1, 0);
    for (index, each) in tokens.iter().enumerate() {
        match (&each.token, depth) {
            (Token::Comma | Token::RParen, 1) => {
                items.push(&tokens[start..index]);
                start = index + 1;
                if each.token == Token::RParen {
                    return Ok((items, &tokens[start..]));
                }
            }
            (Token::LParen, _) => depth += 1,
            (Token::RParen, _) => depth -= 1,
            _ => {}
        }
    }
    let line = tokens
        .first()
        .map_or(1, |each| each.span.start.line as usize);
    Err(problem_at(
        line,
        "this bracket is never closed; is the dump cut short?",
    ))
}

/// The names in a column list, or in a table's definition, where keys and constraints are skipped.
fn columns(items: Vec<Tokens>) -> Vec<String> {
    use Keyword::{CHECK, CONSTRAINT, FOREIGN, FULLTEXT, INDEX, KEY, PRIMARY, UNIQUE};
    let keys = [
        CHECK, CONSTRAINT, FOREIGN, FULLTEXT, INDEX, KEY, PRIMARY, UNIQUE,
    ];
    let names = items.into_iter().filter_map(<[_]>::first);
    names
        .filter(|name| !keys.contains(&keyword(name)))
        .map(text_of)
        .collect()
}

fn keyword(each: &TokenWithSpan) -> Keyword {
    match &each.token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

fn is_values(each: &TokenWithSpan) -> bool {
    matches!(keyword(each), Keyword::VALUES | Keyword::VALUE)
}

fn text_of(each: &TokenWithSpan) -> String {
    match &each.token {
        _ if keyword(each) == Keyword::NULL => String::new(),
        Token::Word(word) => word.value.clone(),
        Token::SingleQuotedString(text)
        | Token::DoubleQuotedString(text)
        | Token::NationalStringLiteral(text) => text.clone(),
        other => other.to_string(),
    }
}
