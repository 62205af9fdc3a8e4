//! One line of a crontab, read as cron reads it.

const BLANKS: [char; 2] = [' ', '\t'];

pub(super) enum Line<'a> {
    Blank,
    Comment(&'a str),
    Variable {
        name: &'a str,
        value: &'a str,
    },
    /// `rest` is the command, after the account if the file has that column.
    Job {
        schedule: String,
        rest: &'a str,
    },
}

impl Line<'_> {
    /// Returns `None` for a line that cron would refuse.
    pub(super) fn parse(text: &str) -> Option<Line<'_>> {
        let text = text.trim_start();
        if text.is_empty() {
            return Some(Line::Blank);
        }
        if text.starts_with('#') {
            return Some(Line::Comment(text.trim_start_matches('#').trim()));
        }
        variable(text).or_else(|| job(text))
    }
}

fn variable(text: &str) -> Option<Line<'_>> {
    let (name, value) = text.split_once('=')?;
    let name = unquoted(name);
    let value = unquoted(value);
    (!name.is_empty() && !name.contains(BLANKS)).then_some(Line::Variable { name, value })
}

fn unquoted(text: &str) -> &str {
    let text = text.trim_matches(BLANKS);
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

fn job(text: &str) -> Option<Line<'_>> {
    let count = match text.chars().next()? {
        '@' => 1,
        '*' | '0'..='9' => 5,
        _ => return None,
    };
    let (mut fields, mut rest) = (Vec::new(), text);
    for _ in 0..count {
        let field;
        (field, rest) = first_word(rest);
        fields.push(field);
    }
    let schedule = fields.join(" ");
    (!rest.is_empty()).then_some(Line::Job { schedule, rest })
}

/// The first word, and what follows the blanks after it.
pub(super) fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(BLANKS).unwrap_or((text, ""));
    (word, rest.trim_start_matches(BLANKS))
}

/// Drops `-n` and `-q`, which some crons take before a command. They only hold back mail and logs.
pub(super) fn without_options(mut text: &str) -> Result<&str, String> {
    loop {
        match first_word(text) {
            ("-n" | "-q", rest) => text = rest,
            (word, _) if word.starts_with('-') => {
                return Err(format!("the option {word} before its command is not known"));
            }
            _ => return Ok(text),
        }
    }
}

/// The command, and its standard input: `\%` is `%`, the first bare `%` ends the command, and each
/// later one is a line break.
pub(super) fn command_and_input(text: &str) -> (String, Option<String>) {
    let (mut parts, mut part) = (Vec::new(), String::new());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '%' => parts.push(std::mem::take(&mut part)),
            '\\' => match characters.next() {
                Some('%') => part.push('%'),
                next => part.extend([character].into_iter().chain(next)),
            },
            _ => part.push(character),
        }
    }
    parts.push(part);
    let mut input = parts.split_off(1).join("\n");
    if !input.is_empty() && !input.ends_with('\n') {
        input.push('\n');
    }
    // Blanks at the end mean nothing to a shell, unless one is escaped.
    let command = match parts[0].trim_end_matches(BLANKS) {
        trimmed if trimmed.ends_with('\\') => parts[0].as_str(),
        trimmed => trimmed,
    };
    (command.to_owned(), (!input.is_empty()).then_some(input))
}
