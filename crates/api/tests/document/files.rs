use quorate_api::document::{FieldError, JobFile};

const FILE: &str = r#"[[calendar]]
name = "work"
weekdays = ["mon-fri"]
remove = [
    "2027-01-01",
    "2027-02-05..2027-02-12",
    "2027-04-05",
    "2027-05-01..2027-05-05",
    "2027-10-01..2027-10-07",
]

[[job]]
name = "settle"
cron = "0 0 2 * * ?"
start = "2027-01-01T00:00:00Z"
timezone = "Asia/Shanghai"
shell = './settle "$QUORATE_SHARD_PARAM"'
env = { MODE = "fast" }
shards = ["Beijing", "Shanghai", "Guangzhou"]
overlap = "skip"

[[job]]
name = "对账"
http = { url = "https://books.example/check", headers = { X-Key = "1" } }
retries = 2

[[job]]
name = "script"
shell = """
cd /srv
make
"""
"#;

fn parse(text: &str) -> JobFile {
    JobFile::parse(text, "jobs.toml").unwrap()
}

fn errors(text: &str) -> Vec<String> {
    let shown = JobFile::parse(text, "jobs.toml").unwrap_err().to_string();
    shown.lines().map(str::to_owned).collect()
}

#[test]
fn a_file_is_written_as_a_person_would() {
    assert_eq!(parse(FILE).to_toml(), FILE);
    assert_eq!(parse("# nothing yet\n").to_toml(), "");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved_or_typed() {
    for variant in [
        format!("\u{feff}{FILE}"),
        FILE.replace('\n', "\r\n"),
        FILE.replace(r#""2027-01-01T00:00:00Z""#, "2027-01-01 08:00:00+08:00"),
        FILE.replace(r#""2027-04-05""#, "2027-04-05"),
        FILE.replace(r#""skip""#, r#""Skip""#),
        FILE.replace(r#"env = { MODE = "fast" }"#, r#"env.MODE = "fast""#),
    ] {
        assert_ne!(variant, FILE);
        assert_eq!(parse(&variant).to_toml(), FILE);
    }
}

#[test]
fn every_bad_table_is_reported_with_its_line() {
    let text = r#"
[[job]]
name = "a"
shel = "true"

[[job]]
name = "b"
[job.http]
url = "http://localhost/"
methd = "GET"

[[job]]
name = "c"
shell = "true"

[[calendar]]
name = "c"
add = [
  2027-01-01,
  "1 May",
]

[[job]]
shell = "true"
name = "c"

[[job]]
shell = "true"

[[job]]
name = "c"
namespace = "other"
shell = "true"

[[job]]
name = "d"
shell = "true"
at = 2027-01-01T09:00:00

[[jobs]]
"#;
    let found = errors(&text.replace('\n', "\r\n"));
    let wanted = [
        r#"jobs.toml:4: job "a": shel: unknown key "shel"; did you mean "shell"?"#,
        r#"jobs.toml:10: job "b": http.methd: unknown key "methd"; did you mean "method"?"#,
        r#"jobs.toml:20: calendar "c": add[1]: "1 May" is not a date"#,
        r#"jobs.toml:25: job "c": name: is used twice; it is also on line 13"#,
        r#"jobs.toml:27: job number 5: name: is required"#,
        r#"jobs.toml:38: job "d": at: "2027-01-01T09:00:00" is not a time with an offset"#,
        r#"jobs.toml:40: unknown key "jobs"; did you mean "job"?"#,
    ];
    assert_eq!(found.len(), wanted.len(), "{found:#?}");
    for (found, wanted) in found.iter().zip(wanted) {
        assert!(found.starts_with(wanted), "{found}");
    }
}

#[test]
fn a_file_of_the_wrong_shape_is_told_so() {
    let deep = format!("a = {}", "[".repeat(100_000));
    for (text, start) in [
        (
            "\n[job]\nname = 'a'",
            "jobs.toml:2: each job starts with [[job]]",
        ),
        ("name = 'a'", "jobs.toml:1: unknown key \"name\""),
        ("[[job]]\ncron = * * * * *", "jobs.toml:2: not valid TOML"),
        (
            "[[job]]\nname = 'a'\nname = 'b'",
            "jobs.toml:3: not valid TOML",
        ),
        (&deep, "jobs.toml:1: not valid TOML"),
    ] {
        let found = errors(text);
        assert!(found[0].starts_with(start), "{found:?}");
    }
}

#[test]
fn bounds_that_depend_on_the_zone_of_the_cluster_are_left_to_it() {
    let text = "[[job]]\nname = 'a'\nshell = 'true'\ncron = '0 9 * * *'\n\
                start = 2027-01-01T08:00:00+08:00\nend = 2027-01-01T10:00:00+08:00\n";
    assert!(parse(text).jobs[0].end.is_some());
    assert!(errors(&format!("{text}timezone = 'UTC'"))[0].contains("can never fire"));
    assert!(errors(&text.replace("T10", "T07"))[0].contains("before the start"));
}

#[test]
fn a_later_refusal_finds_its_line() {
    let file = parse(FILE);
    let refusal = |field| FieldError::new(field, "no");
    for (error, shown) in [
        (
            file.job_error(1, &refusal("http.url")),
            r#"jobs.toml:24: job "对账": http.url: no"#,
        ),
        (
            file.job_error(0, &refusal("grace")),
            r#"jobs.toml:12: job "settle": grace: no"#,
        ),
        (
            file.calendar_error(0, &refusal("")),
            r#"jobs.toml:1: calendar "work": no"#,
        ),
    ] {
        assert_eq!(error.to_string(), shown);
    }
}

#[test]
fn the_example_in_the_manual_is_valid() {
    let page = include_str!("../../../../docs/reference/schedules.md");
    let example = page.split("```").find_map(|part| part.strip_prefix("toml"));
    let file = parse(example.unwrap());
    assert_eq!(file.jobs[0].calendar, file.calendars[0].name);
}

#[test]
fn pools_are_written_before_their_jobs_and_a_bad_one_is_reported_with_its_line() {
    let (job, pool, namespace) = (
        "[[job]]\nname = \"a\"\nshell = \"true\"\npool = \"db\"\n",
        "[[pool]]\nname = \"db\"\nsize = 3\n",
        "[[namespace]]\nname = \"shop\"\nslots = 200\n",
    );
    let file = parse(&[job, pool, namespace].concat());
    assert_eq!(file.to_toml(), [namespace, pool, job].join("\n"));
    let refused = file.pool_error(0, &FieldError::new("size", "no"));
    assert_eq!(refused.to_string(), r#"jobs.toml:7: pool "db": size: no"#);

    for (text, wanted) in [
        (
            pool.replace('3', "0"),
            r#":3: pool "db": size: 0 is not from 1 to 1000000"#,
        ),
        (
            pool.replace("size = 3", ""),
            r#":1: pool "db": size: is required"#,
        ),
        (pool.replace("size", "sise"), r#"did you mean "size"?"#),
        (pool.repeat(2), r#":5: pool "db": name: is used twice"#),
        (
            namespace.replace("200", "0"),
            r#":3: namespace "shop": slots: 0 is not from 1"#,
        ),
    ] {
        let found = errors(&text);
        assert!(found[0].contains(wanted), "{found:?}");
    }
}
