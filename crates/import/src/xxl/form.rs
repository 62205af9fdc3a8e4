//! A job as the routes of XXL-JOB's admin take and give it.
//!
//! A form has the fields of a row of `xxl_job_info`, and is converted as such a row is. But a caller
//! reads no remarks, so whatever would get one is refused.

use std::collections::BTreeMap;

use quorate_api::document::JobDoc;
use quorate_api::wire::variant_name;
use quorate_model::{Missed, Overlap, Placement, Time, limits};
use serde_json::{Value, json};

use super::job::XxlJob;
use crate::quartz;
use crate::row::Row;

/// Its values, by the names that XXL-JOB gives them.
pub type Form = BTreeMap<String, String>;

/// What the description holds of a form, in order, each with its label.
const FACTS: [(&str, &str); 3] = [
    ("jobDesc", "title"),
    ("author", "author"),
    ("alarmEmail", "alarm email"),
];
/// The fields that a row may have any text in, and a form only these words.
const WORDS: [(&str, &[&str]); 3] = [
    ("scheduleType", &["NONE", "CRON", "FIX_RATE"]),
    ("misfireStrategy", &["DO_NOTHING", "FIRE_ONCE_NOW"]),
    (
        "executorBlockStrategy",
        &["SERIAL_EXECUTION", "DISCARD_LATER", "COVER_EARLY"],
    ),
];
/// A name leaves room for a dash and this much more, to tell it from others of the same title.
pub const SUFFIX_CHARACTERS: usize = 12;

/// An app whose executors run jobs.
pub struct Group {
    pub name: String,
    /// Set if its executors do not register.
    pub addresses: Option<Vec<String>>,
}

/// The job that `/jobinfo/add` asks for. Its name may be taken.
pub fn new_job(form: &Form, group: &Group, timezone: &str, now: Time) -> Result<JobDoc, String> {
    let title = text(form, "jobDesc");
    if title.is_empty() {
        return Err("jobDesc: it is required".into());
    }
    for (field, words) in WORDS {
        let is_known = |given: &str| words.iter().any(|word| given.eq_ignore_ascii_case(word));
        if let Some(given) = form.get(field).filter(|given| !is_known(given.trim())) {
            return Err(format!(
                "{field}: {given:?} is not one of {}",
                words.join(", ")
            ));
        }
    }
    let row = |cells: Form| {
        let (columns, values): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
        Row::new(1, &columns, values.into_iter())
    };
    let mut cells = form.clone();
    // A row needs an id, and the job gets its own once it exists.
    cells.insert("id".into(), "1".into());
    cells.remove("triggerNextTime");
    // XXL-JOB does the same, since bash takes a carriage return for part of a word.
    if text(form, "glueType").eq_ignore_ascii_case("GLUE_SHELL") {
        (cells.entry("glueSource".into())).and_modify(|source| source.retain(|each| each != '\r'));
    }
    // An expression that is only written another way is the same schedule, and needs no remark.
    for field in ["scheduleConf", "jobCron"] {
        let mut read = JobDoc::default();
        if quartz::set_cron(&mut read, text(form, field)).is_some() {
            cells.extend(read.cron.map(|cron| (field.into(), cron)));
        }
    }
    let addresses = group.addresses.as_ref().map(|list| list.join(","));
    let group = Form::from([
        ("appName".into(), group.name.clone()),
        (
            "addressType".into(),
            u8::from(addresses.is_some()).to_string(),
        ),
        ("addressList".into(), addresses.unwrap_or_default()),
    ]);
    let job = XxlJob::new(&row(cells), &row(group), timezone).map_err(|fault| fault.message)?;
    if let Some(remark) = job.remarks.first() {
        return Err(format!(
            "this would not be the job that is asked for: {remark}"
        ));
    }
    let mut doc = job.doc;
    let name = title
        .chars()
        .take(limits::NAME_CHARACTERS - SUFFIX_CHARACTERS - 1);
    let name = name.map(|each| {
        if each == '/' || each.is_control() {
            '-'
        } else {
            each
        }
    });
    doc.name = Some(String::from_iter(name).trim().into());
    let facts = FACTS.map(|(field, label)| (label, text(form, field)));
    let facts = facts.iter().filter(|(_, text)| !text.is_empty());
    let facts = Vec::from_iter(facts.map(|(label, text)| format!("{label}: {text}")));
    doc.description = Some(facts.join("; "));
    doc.start = doc.every.map(|every| now + every);
    let is_stopped = has_schedule(&doc) && text(form, "triggerStatus") != "1";
    (doc.paused, doc.start_paused) = (Some(is_stopped), None);
    doc.handler.get_or_insert_default().stopped = is_stopped.then_some(true);
    doc.xxl.get_or_insert_default().id = None;
    Ok(doc)
}

/// The job as `/jobinfo/update` leaves it. Only what the form changes is changed, so the job keeps the
/// settings that XXL-JOB has no words for. Glue stays as it is, as it does there.
pub fn updated_job(
    stored: JobDoc,
    form: &Form,
    group: &Group,
    now: Time,
) -> Result<JobDoc, String> {
    let before = form_of(&stored);
    let mut form = form.clone();
    for field in ["glueType", "glueSource"] {
        form.insert(field.into(), before[field].clone());
    }
    if let Some(cron) = form
        .remove("jobCron")
        .filter(|_| !form.contains_key("scheduleType"))
    {
        form.extend([
            ("scheduleType".into(), "CRON".into()),
            ("scheduleConf".into(), cron),
        ]);
    }
    let differs = |fields: &[&str]| {
        fields
            .iter()
            .any(|each| text(&form, each) != text(&before, each))
    };
    let is_rescheduled = differs(&["scheduleType", "scheduleConf"]);
    let mut to_convert = form.clone();
    if !is_rescheduled {
        // The stored schedule may be one that only Quorate reads.
        to_convert.insert("scheduleType".into(), "NONE".into());
    }
    let new = new_job(
        &to_convert,
        group,
        stored.timezone.as_deref().unwrap_or("UTC"),
        now,
    )?;
    let after = form_of(&new);
    let changes = |field: &str| after[field] != before[field];
    let mut doc = JobDoc {
        paused: None,
        ..stored
    };
    if FACTS.iter().any(|(field, _)| changes(field)) {
        let (own_text, _) = facts_of("", doc.description.as_deref());
        let parts = Some(own_text).filter(|text| !text.is_empty()).into_iter();
        doc.description = Some(Vec::from_iter(parts.chain(new.description.as_deref())).join("; "));
    }
    if is_rescheduled {
        if doc.after.is_some() {
            return Err(
                "scheduleType: the job runs after others, and cannot have a schedule too".into(),
            );
        }
        if before["scheduleType"] == "NONE" {
            doc.paused = Some(true);
        }
        (doc.cron, doc.dialect, doc.every, doc.start) =
            (new.cron, new.dialect, new.every, new.start);
        (doc.delay, doc.at) = (None, None);
    }
    if (before["scheduleType"] == "NONE" && is_rescheduled || differs(&["misfireStrategy"]))
        && has_schedule(&doc)
    {
        let catches_up = text(&form, "misfireStrategy").eq_ignore_ascii_case("FIRE_ONCE_NOW");
        doc.missed = (!catches_up).then_some(Missed::Skip);
    }
    let (xxl, new_xxl) = (doc.xxl.get_or_insert_default(), new.xxl.unwrap_or_default());
    if changes("executorRouteStrategy") {
        (xxl.route, doc.placement) = (new_xxl.route, new.placement);
    }
    if changes("executorRouteStrategy") || changes("executorBlockStrategy") {
        doc.overlap = new.overlap;
    }
    if changes("executorTimeout") {
        doc.timeout = new.timeout;
    }
    if changes("executorFailRetryCount") {
        (doc.retries, doc.backoff) = (new.retries, doc.backoff.or(new.backoff));
    }
    if let Some((handler, new)) = doc.handler.as_mut().zip(new.handler) {
        if handler.group != new.group {
            xxl.addresses = new_xxl.addresses;
        }
        (handler.group, handler.name, handler.param) = (new.group, new.name, new.param);
    }
    Ok(doc)
}

/// Whether XXL-JOB would call it started, unless it is paused.
pub fn has_schedule(doc: &JobDoc) -> bool {
    doc.cron.is_some() || doc.every.is_some() || doc.delay.is_some() || doc.at.is_some()
}

/// The fields of `XxlJobInfo` that follow from the definition, with the types that they have there.
pub fn fields_of(doc: &JobDoc) -> serde_json::Map<String, Value> {
    let typed = |(name, text): (String, String)| match &*name {
        "executorTimeout" | "executorFailRetryCount" => {
            (name, json!(text.parse::<u64>().unwrap_or(0)))
        }
        _ => (name, json!(text)),
    };
    form_of(doc).into_iter().map(typed).collect()
}

fn form_of(doc: &JobDoc) -> Form {
    let (handler, xxl) = (
        doc.handler.clone().unwrap_or_default(),
        doc.xxl.clone().unwrap_or_default(),
    );
    let constant = |name: String| name.to_uppercase().replace('-', "_");
    let seconds = |span: quorate_model::Span| span.0.div_ceil(1000).to_string();
    let (kind, setting) = match (&doc.cron, doc.every) {
        (Some(cron), _) => ("CRON", cron.clone()),
        (_, Some(every)) => ("FIX_RATE", seconds(every)),
        _ => ("NONE", String::new()),
    };
    let route = match (doc.placement, xxl.route) {
        (Some(Placement::Every), _) => "SHARDING_BROADCAST".into(),
        (_, route) => route.map_or("ROUND".into(), |route| constant(variant_name(route))),
    };
    let block = match doc.overlap {
        Some(Overlap::Skip) => "DISCARD_LATER",
        Some(Overlap::Replace) => "COVER_EARLY",
        _ => "SERIAL_EXECUTION",
    };
    let misfire = match doc.missed {
        Some(Missed::Skip) => "DO_NOTHING",
        _ => "FIRE_ONCE_NOW",
    };
    let glue = (xxl.glue).map(|glue| format!("GLUE_{}", constant(variant_name(glue))));
    let fields = [
        ("scheduleType", kind.into()),
        ("scheduleConf", setting),
        ("misfireStrategy", misfire.into()),
        ("executorRouteStrategy", route),
        ("executorHandler", handler.name),
        ("executorParam", handler.param.unwrap_or_default()),
        ("executorBlockStrategy", block.into()),
        ("executorTimeout", doc.timeout.map_or("0".into(), seconds)),
        (
            "executorFailRetryCount",
            doc.retries.unwrap_or(0).to_string(),
        ),
        ("glueType", glue.unwrap_or("BEAN".into())),
        ("glueSource", xxl.source.unwrap_or_default()),
    ];
    let (_, facts) = facts_of(
        doc.name.as_deref().unwrap_or_default(),
        doc.description.as_deref(),
    );
    let facts = (FACTS.iter().zip(facts)).map(|((field, _), text)| (*field, text.to_owned()));
    Form::from_iter((fields.into_iter().chain(facts)).map(|(name, text)| (name.into(), text)))
}

/// What a person wrote in the description, and the job's title, author and alarm email. An imported job's name is its title.
pub fn facts_of<'a>(name: &'a str, description: Option<&'a str>) -> (&'a str, [&'a str; 3]) {
    let (mut rest, mut facts) = (description.unwrap_or_default(), [name, "", ""]);
    for (fact, (_, label)) in facts.iter_mut().zip(FACTS).rev() {
        let within = rest.rsplit_once(&format!("; {label}: "));
        let first = || Some(("", rest.strip_prefix(label)?.strip_prefix(": ")?));
        if let Some((before, text)) = within.or_else(first) {
            (rest, *fact) = (before, text);
        }
    }
    (rest, facts)
}

fn text<'a>(form: &'a Form, field: &str) -> &'a str {
    form.get(field).map_or("", |text| text.trim())
}

#[cfg(test)]
mod tests {
    use quorate_model::Span;

    use super::*;

    fn billing() -> Group {
        Group {
            name: "billing".into(),
            addresses: None,
        }
    }

    fn form(changes: &[(&str, &str)]) -> Form {
        let usual = [
            ("jobDesc", "close; a/b"),
            ("author", "ops"),
            ("alarmEmail", ""),
            ("scheduleType", "CRON"),
            ("scheduleConf", "0 0 2 ? * 2"),
            ("misfireStrategy", "DO_NOTHING"),
            ("executorRouteStrategy", "CONSISTENT_HASH"),
            ("executorHandler", "close"),
            ("executorParam", " 7 "),
            ("executorBlockStrategy", "COVER_EARLY"),
            ("executorTimeout", "2"),
            ("executorFailRetryCount", "3"),
            ("glueType", "BEAN"),
            ("glueSource", ""),
        ];
        Form::from_iter(
            usual
                .iter()
                .chain(changes)
                .map(|&(name, text)| (name.into(), text.into())),
        )
    }

    fn add(changes: &[(&str, &str)]) -> Result<JobDoc, String> {
        new_job(&form(changes), &billing(), "Asia/Shanghai", Time(0))
    }

    #[test]
    fn a_job_reads_back_as_it_was_added() {
        for changes in [
            &[][..],
            &[
                ("scheduleType", "FIX_RATE"),
                ("scheduleConf", "30"),
                ("alarmEmail", "a@b.example"),
            ],
            &[
                ("executorRouteStrategy", "SHARDING_BROADCAST"),
                ("misfireStrategy", "FIRE_ONCE_NOW"),
            ],
            &[
                ("glueType", "GLUE_SHELL"),
                ("glueSource", r"printf 'a\n'"),
                ("executorHandler", ""),
            ],
        ] {
            assert_eq!(form_of(&add(changes).unwrap()), form(changes));
        }
        let glue = add(&[("glueType", "GLUE_SHELL"), ("glueSource", "true\r\n")]).unwrap();
        assert_eq!(form_of(&glue)["glueSource"], "true\n");
        let zero_step = add(&[("scheduleConf", "0/0 0/5 * * * ?")]).unwrap();
        assert_eq!(zero_step.cron.as_deref(), Some("0 0/5 * * * ?"));
        let added = add(&[]).unwrap();
        assert_eq!(
            (added.name.as_deref(), added.paused),
            (Some("close; a-b"), Some(true))
        );
        assert_eq!(add(&[("triggerStatus", "1")]).unwrap().paused, Some(false));
    }

    #[test]
    fn what_would_be_another_job_is_refused() {
        for (field, value, words) in [
            ("scheduleConf", "0 0 25 * * ?", "0 0 25"),
            ("executorRouteStrategy", "NEAREST", "NEAREST"),
            ("executorFailRetryCount", "101", "101"),
            ("executorTimeout", "soon", "soon"),
            ("jobDesc", " ", "jobDesc"),
            ("scheduleType", "", "scheduleType"),
            ("misfireStrategy", "FIRE_NOW", "FIRE_NOW"),
            ("executorBlockStrategy", "DISCARD", "DISCARD"),
        ] {
            let refusal = add(&[(field, value)]).unwrap_err();
            assert!(refusal.contains(words), "{refusal}");
        }
    }

    #[test]
    fn an_update_changes_only_what_it_changes() {
        let stored = JobDoc {
            cron: Some("0 2 * * 1".into()),
            dialect: None,
            timeout: Some(Span(1500)),
            overlap: Some(Overlap::Latest),
            failover: Some(true),
            missed: Some(Missed::All),
            description: Some("Closes the books.".into()),
            paused: None,
            ..add(&[]).unwrap()
        };
        let mut form = form_of(&stored);
        let update = |form: &Form| updated_job(stored.clone(), form, &billing(), Time(0)).unwrap();
        assert_eq!(update(&form), stored);
        let mut edited = form.clone();
        edited.extend(
            [("author", "dev"), ("scheduleConf", "0 0 3 * * ?")]
                .map(|(name, text)| (name.into(), text.into())),
        );
        let edited = update(&edited);
        assert_eq!(edited.missed, stored.missed);
        assert_eq!(
            edited.description.unwrap(),
            "Closes the books.; title: close; a-b; author: dev"
        );
        form.insert("executorTimeout".into(), "9".into());
        let timeout = Some(Span::seconds(9));
        assert_eq!(
            update(&form),
            JobDoc {
                timeout,
                ..stored.clone()
            }
        );
    }
}
