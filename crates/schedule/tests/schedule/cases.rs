//! Expressions whose times are known from elsewhere.

use quorate_model::{Dialect, Time};
use quorate_schedule::{dialect_of, zone_name};
use serde::Deserialize;

use crate::{cron, following, time};

#[derive(Debug, Deserialize)]
struct Row {
    kind: String,
    cron: String,
    timezone: String,
    dialect: Option<Dialect>,
    after: String,
    next: Vec<String>,
}

/// `unix` rows come from cronsim 2.9, and `quartz` rows from Quartz 2.3.2 and 2.5. The others come
/// from a minute-by-minute walk of the clock-change rule.
#[test]
fn every_recorded_case_is_right() {
    let lines: Vec<&str> = include_str!("cron.jsonl").lines().collect();
    assert_eq!(lines.len(), 382);
    for line in lines {
        let row: Row = serde_json::from_str(line).unwrap();
        let schedule = cron(&row.cron, row.dialect, &row.timezone).expect(line);
        let wanted: Vec<Time> = row.next.iter().map(|text| time(text)).collect();
        // A short `quartz` row is a schedule that ends.
        let count = if row.kind == "quartz" {
            5
        } else {
            wanted.len()
        };
        let after = time(&row.after);
        assert_eq!(following(&schedule, after, count), wanted, "{line}");
        for (n, due) in (1..).zip(&wanted) {
            assert_eq!(schedule.nth(after, n), Some(*due), "{line}");
            assert_eq!(schedule.count(after, *due), n, "{line}");
        }
        for pair in wanted.windows(2) {
            assert_eq!(schedule.previous(pair[1]), Some(pair[0]), "{line}");
        }
    }
}

/// Each line is an expression (with a dialect after `;`), a zone, a start and the times after it.
fn check(table: &str) {
    for line in table.trim().lines() {
        let cells: Vec<&str> = line.split('|').map(str::trim).collect();
        let (expression, dialect) = match cells[0].split_once(';') {
            Some((expression, name)) => (expression, serde_json::from_value(name.into()).unwrap()),
            None => (cells[0], None),
        };
        let schedule = cron(expression, dialect, cells[1]).expect(line);
        let times: Vec<Time> = cells[2..].iter().map(|text| time(text)).collect();
        let found = following(&schedule, times[0], times.len() - 1);
        assert_eq!(found, times[1..], "{line}");
    }
}

#[test]
fn clock_changes_that_broke_other_schedulers() {
    check(
        "
0 2 * * * | America/New_York | 2019-03-09T12:00-05:00 | 2019-03-10T03:00-04:00 | 2019-03-11T02:00-04:00
30 * * * * | Europe/Helsinki | 2017-10-29T03:45+02:00 | 2017-10-29T04:30+02:00
0 * * * * | Europe/London | 2019-10-27T01:03+01:00 | 2019-10-27T01:00+00:00
*/30 * * * * | America/Los_Angeles | 2025-11-02T01:00-07:00 | 2025-11-02T01:30-07:00 | 2025-11-02T01:00-08:00 | 2025-11-02T01:30-08:00
0 2 * * * | America/New_York | 2025-03-09T01:30-05:00 | 2025-03-09T03:00-04:00
0 * * * * | UTC | 2025-10-05T02:00Z | 2025-10-05T03:00Z
0 1 * * * | America/Los_Angeles | 2014-11-02T01:00-07:00 | 2014-11-03T01:00-08:00
0 0 * * * | America/Sao_Paulo | 2018-02-17T00:05-02:00 | 2018-02-18T00:00-03:00
30 1 * * * | America/New_York | 2019-11-03T00:00-04:00 | 2019-11-03T01:30-04:00 | 2019-11-04T01:30-05:00
59 9 * * * | Africa/Cairo | 2025-04-24T12:00+02:00 | 2025-04-25T09:59+03:00
5 2 * * * | Europe/Dublin | 2025-10-25T00:00+01:00 | 2025-10-25T02:05+01:00 | 2025-10-26T02:05+00:00
0 6 * * * | America/Santiago | 2018-08-12T03:00-03:00 | 2018-08-12T06:00-03:00
0 0 * * * | America/Santiago | 2025-09-06T12:00-04:00 | 2025-09-07T01:00-03:00
0 0 * * * | America/Havana | 2026-03-07T12:00-05:00 | 2026-03-08T01:00-04:00
0 0/30 1 * * ? | America/New_York | 2027-11-07T01:10-04:00 | 2027-11-07T01:30-04:00 | 2027-11-07T01:00-05:00
0 12 * * * | Pacific/Apia | 2011-12-29T12:00-10:00 | 2011-12-31T00:00+14:00 | 2011-12-31T12:00+14:00
",
    );
}

#[test]
fn expressions_that_other_schedulers_misread() {
    check(
        "
0 2 * * 0 | UTC | 2019-12-19T00:00Z | 2019-12-22T02:00Z
0 2 * * 7 | UTC | 2019-12-19T00:00Z | 2019-12-22T02:00Z
0 9 * * 1-5 | UTC | 2027-01-07T10:00Z | 2027-01-08T09:00Z | 2027-01-11T09:00Z
0 0 9 ? * 1-5;quartz | UTC | 2027-01-07T10:00Z | 2027-01-10T09:00Z | 2027-01-11T09:00Z
0 0 9 ? * 1-5;spring | UTC | 2027-01-07T10:00Z | 2027-01-08T09:00Z | 2027-01-11T09:00Z
0 16 1,2,3 * 5 | UTC | 2023-05-01T00:00Z | 2023-05-01T16:00Z | 2023-05-02T16:00Z | 2023-05-03T16:00Z | 2023-05-05T16:00Z | 2023-05-12T16:00Z
0 0 */2 * 1 | UTC | 2025-01-01T00:00Z | 2025-01-13T00:00Z
0 0 0 1W * ? | UTC | 2025-05-15T00:00Z | 2025-06-02T00:00Z
0 0 0 4W * ? | UTC | 2025-05-01T00:00Z | 2025-05-05T00:00Z
0 0 0 LW * ? | UTC | 2025-04-01T00:00Z | 2025-04-30T00:00Z
0 0 * * 6#4 | UTC | 2024-08-02T00:00Z | 2024-08-24T00:00Z | 2024-09-28T00:00Z
0 0 29 2 * | UTC | 2025-01-01T00:00Z | 2028-02-29T00:00Z
0 0 31 2 1 | UTC | 2025-01-01T00:00Z | 2025-02-03T00:00Z
0 0 * * * | UTC | 2020-02-29T12:00Z | 2020-03-01T00:00Z
0 0 0 13 * FRI | UTC | 2027-01-01T00:00Z | 2027-08-13T00:00Z
",
    );
}

#[test]
fn nicknames_names_and_steps_read_as_people_type_them() {
    check(
        "
@hourly | UTC | 2027-01-05T10:10Z | 2027-01-05T11:00Z
@Daily | UTC | 2027-01-05T10:10Z | 2027-01-06T00:00Z
@midnight | UTC | 2027-01-05T10:10Z | 2027-01-06T00:00Z
@weekly | UTC | 2027-01-05T10:10Z | 2027-01-10T00:00Z
@weekly;quartz | UTC | 2027-01-05T10:10Z | 2027-01-10T00:00Z
@monthly;spring | UTC | 2027-01-05T10:10Z | 2027-02-01T00:00Z
@yearly | UTC | 2027-01-05T10:10Z | 2028-01-01T00:00Z
@ANNUALLY | UTC | 2027-01-05T10:10Z | 2028-01-01T00:00Z
0\t9  * march Saturday-sun | UTC | 2027-01-05T10:10Z | 2027-03-06T09:00Z | 2027-03-07T09:00Z | 2027-03-13T09:00Z
0 0 1,l * * | UTC | 2027-01-05T10:10Z | 2027-01-31T00:00Z | 2027-02-01T00:00Z
0 0 ? * fril | UTC | 2027-01-05T10:10Z | 2027-01-29T00:00Z
5/20 * * * * | UTC | 2027-01-05T10:10Z | 2027-01-05T10:25Z | 2027-01-05T10:45Z | 2027-01-05T11:05Z
*/60 * * * * | UTC | 2027-01-05T10:10Z | 2027-01-05T11:00Z
0 0 */100,1-7 * MON | UTC | 2027-01-05T10:10Z | 2027-02-01T00:00Z | 2027-03-01T00:00Z | 2027-04-05T00:00Z
0 9 * * * | UTC+8 | 2027-01-05T10:10Z | 2027-01-06T01:00Z
",
    );
}

#[test]
fn the_dialect_follows_from_the_shape() {
    for (expression, dialect) in [
        ("0 9 * * 1-5", Dialect::Unix),
        ("@daily", Dialect::Unix),
        ("0 0 9 * * 1-5", Dialect::Spring),
        ("0/2 * * * * ?", Dialect::Quartz),
        ("0 0 9 ? * MON-FRI", Dialect::Quartz),
        ("0 0 9 ? * FRI#3", Dialect::Quartz),
        ("0 0 9 ? * *", Dialect::Quartz),
        ("0 0 9 ? * 2 *", Dialect::Quartz),
    ] {
        assert_eq!(dialect_of(expression, None), Ok(dialect), "{expression}");
    }
}

#[test]
fn a_zone_has_one_spelling() {
    for (typed, stored) in [
        ("asia/SHANGHAI", "Asia/Shanghai"),
        (" utc ", "UTC"),
        ("Z", "UTC"),
        ("+00:00", "UTC"),
        ("+08:00", "+08:00"),
        ("+0800", "+08:00"),
        ("GMT+08:00", "+08:00"),
        ("utc+8", "+08:00"),
        ("UTC-3:30", "-03:30"),
        ("etc/gmt+8", "Etc/GMT+8"),
    ] {
        assert_eq!(zone_name(typed).as_deref(), Ok(stored), "{typed}");
        assert_eq!(zone_name(stored).as_deref(), Ok(stored));
    }
}
