//! A job's action: a handler, a script or an HTTP call.
//!
//! ElasticJob passes its sharding context, a JSON object, to a script as the last argument and to
//! an endpoint in a header. The imported jobs send the same object, so neither has to change.

use std::collections::BTreeMap;

use quorate_api::document::{Diagnostic, HandlerDoc, HttpDoc, JobDoc, ShardsDoc, ValueDoc};
use quorate_model::Span;

use super::config::{ConfigReader, NAMESPACE_KEY};

/// Stands for the instance in a task's id, where ElasticJob has an address and a process id.
const INSTANCE: &str = "READY@-@quorate@-@0";
const CONNECT_MILLISECONDS: u32 = 3000;
const READ_MILLISECONDS: u32 = 5000;

/// Gives `job` its action, and returns the jobs that result, with their names. Only an HTTP job
/// with several shards gives more than one.
pub(super) fn jobs(
    reader: &mut ConfigReader,
    mut job: JobDoc,
) -> Result<Vec<(String, JobDoc)>, Diagnostic> {
    let param = reader.text("jobParameter")?;
    let kind = reader.text("elasticJobType")?.or(reader.text("jobType")?);
    let kind = kind.map(|kind| kind.trim().to_uppercase());
    // The registry keeps no type for 3.x, so there the properties tell.
    let may_be = |wanted: &str| kind.as_deref().is_none_or(|kind| kind == wanted);
    let (mut line, mut url) = (None, None);
    if may_be("SCRIPT") {
        line = reader.text("props.script.command.line")?;
        line = line.or(reader.text("scriptCommandLine")?);
    }
    if may_be("HTTP") && line.is_none() {
        url = reader.text("props.http.uri")?;
    }
    let context = ShardingContext {
        name: reader.name().to_owned(),
        param: param.clone().unwrap_or_default(),
    };
    match (kind.as_deref(), line, url) {
        (_, Some(line), _) => script(reader, &line, &context, &mut job)?,
        (_, _, Some(url)) => return http(reader, url, &context, job),
        (Some("SCRIPT"), ..) => return Err(reader.error("it has no script.command.line")),
        (Some("HTTP"), ..) => return Err(reader.error("it has no http.uri")),
        _ => job.handler = Some(handler(reader, param, job.paused)?),
    }
    Ok(vec![(context.name, job)])
}

fn handler(
    reader: &mut ConfigReader,
    param: Option<String>,
    stopped: Option<bool>,
) -> Result<HandlerDoc, Diagnostic> {
    let streams = reader.flag("props.streaming.process")?;
    if streams.or(reader.flag("streamingProcess")?) == Some(true) {
        reader
            .remark("it streams: its handler must itself fetch and process until nothing is left");
    }
    let environment = reader.environment;
    let known = |key| {
        environment
            .fill(environment.get(key)?, &mut Vec::new())
            .ok()
    };
    let application = known(NAMESPACE_KEY).or_else(|| known("spring.application.name"));
    let fallback = application.map_or("elasticjob".to_owned(), |name| name.replace('/', "-"));
    Ok(HandlerDoc {
        group: reader.collector.group(&fallback),
        name: reader.name().to_owned(),
        param,
        stopped,
    })
}

struct ShardingContext {
    name: String,
    param: String,
}

impl ShardingContext {
    /// Writes the context as JSON. `item`, `total` and `parameter` differ by shard, and go in as
    /// they are, so they may be shell variables. The constant text between them goes through
    /// `quote`.
    fn to_json(&self, quote: fn(&str) -> String, [item, total, parameter]: [&str; 3]) -> String {
        let (name, param) = (json_escape(&self.name), json_escape(&self.param));
        let pieces: [&str; 8] = [
            &quote(&format!(r#"{{"jobName":"{name}","taskId":"{name}@-@"#)),
            item,
            &quote(&format!(r#"@-@{INSTANCE}","shardingTotalCount":"#)),
            total,
            &quote(&format!(r#","jobParameter":"{param}","shardingItem":"#)),
            item,
            parameter,
            &quote("}"),
        ];
        pieces.concat()
    }
}

/// The inside of a JSON string.
fn json_escape(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Escapes everything outside ASCII, so that a header can carry the JSON.
fn ascii(json: &str) -> String {
    let spell = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(spell).collect()
}

fn shell_word(text: &str) -> String {
    let is_plain = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./:=".contains(c));
    match is_plain && !text.is_empty() {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

fn script(
    reader: &mut ConfigReader,
    line: &str,
    context: &ShardingContext,
    job: &mut JobDoc,
) -> Result<(), Diagnostic> {
    let mut words =
        words(line.trim()).ok_or_else(|| reader.error("its command line has an open quote"))?;
    // ElasticJob's launcher puts quotes back around such a word, and the program gets them.
    for word in words
        .iter_mut()
        .skip(1)
        .filter(|word| word.contains([' ', '"', '\'']))
    {
        let quote = if word.contains('"') { '\'' } else { '"' };
        *word = format!("{quote}{word}{quote}");
        reader.remark(&format!(
            "the argument {word} keeps its quotes, as it did in ElasticJob"
        ));
    }
    let mut parameter = "";
    if let Some(ShardsDoc::Params(params)) = &mut job.shards {
        parameter = r#""${QUORATE_SHARD_PARAM:+,\"shardingParameter\":\"$QUORATE_SHARD_PARAM\"}""#;
        for param in params
            .iter_mut()
            .filter(|param| json_escape(param) != **param)
        {
            *param = json_escape(param);
            reader.remark(&format!(
                "the shard {param} is escaped, since it goes into JSON"
            ));
        }
    }
    let json = context.to_json(shell_word, ["$QUORATE_SHARD", "$QUORATE_SHARDS", parameter]);
    let words = Vec::from_iter(words.iter().map(|word| shell_word(word))).join(" ");
    job.shell = Some(format!("exec {words} {json}"));
    reader.collector.remark_on_file(
        "a script starts in its user's home, with none of the application's environment; set dir \
         and env where it needs them",
    );
    Ok(())
}

/// Splits at spaces outside quotes. Unlike in a shell, a backslash is an ordinary character.
fn words(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for character in line.chars() {
        match (quote, character) {
            (None, ' ') => words.extend(word.take()),
            (None, '"' | '\'') => (quote, _) = (Some(character), word.get_or_insert_default()),
            (Some(open), _) if open == character => quote = None,
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

/// A job's headers are the same for all its shards, so each item becomes a job with its own.
fn http(
    reader: &mut ConfigReader,
    url: String,
    context: &ShardingContext,
    mut job: JobDoc,
) -> Result<Vec<(String, JobDoc)>, Diagnostic> {
    let method = reader.text("props.http.method")?;
    let method = method.ok_or_else(|| reader.error("it has no http.method"))?;
    let method = method.trim().to_uppercase();
    let body = match method.as_str() {
        "POST" | "PUT" | "DELETE" => reader.text("props.http.data")?,
        _ => None,
    };
    // Java's client gives this type to a body that has none.
    let form = body
        .as_ref()
        .map(|_| "application/x-www-form-urlencoded".to_owned());
    let content_type = reader.text("props.http.content.type")?.or(form);
    let connect = reader.number("props.http.connect.timeout.milliseconds")?;
    let read = reader.number("props.http.read.timeout.milliseconds")?;
    let waits = [
        connect.unwrap_or(CONNECT_MILLISECONDS),
        read.unwrap_or(READ_MILLISECONDS),
    ];
    if read == Some(0) {
        reader.remark("it waited for ever, and now has a timeout of a day");
        job.timeout = Some(Span::days(1));
    } else {
        job.timeout = Some(Span(waits.into_iter().map(u64::from).sum()));
    }
    reader.collector.remark_on_file(
        "an HTTP status other than 2xx now fails the run; ElasticJob only logged it",
    );
    let params = match job.shards.take() {
        Some(ShardsDoc::Params(params)) => params,
        Some(ShardsDoc::Count(count)) => vec![String::new(); count as usize],
        None => vec![String::new()],
    };
    let total = params.len();
    if total > 1 {
        reader.remark(&format!(
            "each of its {total} items is a job, so that each sends its own shardingContext header"
        ));
    }
    let job_for_item = |(item, param): (usize, &String)| {
        let parameter = match param.as_str() {
            "" => String::new(),
            param => format!(r#","shardingParameter":"{}""#, json_escape(param)),
        };
        let json = context.to_json(
            str::to_owned,
            [&item.to_string(), &total.to_string(), &parameter],
        );
        let mut headers =
            BTreeMap::from([("shardingContext".to_owned(), ValueDoc::Plain(ascii(&json)))]);
        headers.extend(
            content_type
                .clone()
                .map(|value| ("Content-Type".to_owned(), ValueDoc::Plain(value))),
        );
        let http = Some(HttpDoc {
            url: url.clone(),
            method: Some(method.clone()),
            headers: Some(headers),
            body: body.clone(),
            ..HttpDoc::default()
        });
        let name = match total {
            1 => context.name.clone(),
            _ => format!("{}-{item}", context.name),
        };
        (
            name,
            JobDoc {
                http,
                ..job.clone()
            },
        )
    };
    Ok(params.iter().enumerate().map(job_for_item).collect())
}
