//! The two day fields as Kubernetes and Supercronic read them, rewritten to mean the same here.
//!
//! Both differ from Unix cron in two ways. A field such as `*/2` counts as set, so with the other
//! field set too, a day need match only one. And a step through the weekdays ends at Saturday, where
//! cron's goes on to 7, which is Sunday.

/// Returns the day of month and the weekday.
pub(crate) fn rewrite(month_day: &str, weekday: &str) -> (String, String) {
    let both_set = is_set(month_day) && is_set(weekday);
    let field = |text: &str, whole: &str, last: Option<&str>| {
        let item = |item: &str| match (item.split_once('/'), last) {
            (Some(("*" | "?", step)), _) if both_set => format!("{whole}/{step}"),
            (Some((from, step)), Some(last)) if !from.contains(['*', '?', '-']) => {
                format!("{from}-{last}/{step}")
            }
            _ => item.to_owned(),
        };
        match is_set(text) {
            true => Vec::from_iter(text.split(',').map(item)).join(","),
            false => "*".to_owned(),
        }
    };
    (
        field(month_day, "1-31", None),
        field(weekday, "0-6", Some("6")),
    )
}

fn is_set(field: &str) -> bool {
    !field.split(',').any(|item| matches!(item, "*" | "?"))
}
