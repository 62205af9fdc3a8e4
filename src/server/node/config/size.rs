//! A size in a node file: a number of bytes, or text such as `10GiB`.

use toml::Value;

const UNITS: [(&str, u64); 10] = [
    ("", 1),
    ("b", 1),
    ("kb", 1000),
    ("mb", 1000_u64.pow(2)),
    ("gb", 1000_u64.pow(3)),
    ("tb", 1000_u64.pow(4)),
    ("kib", 1 << 10),
    ("mib", 1 << 20),
    ("gib", 1 << 30),
    ("tib", 1 << 40),
];

/// A smaller number has most likely lost its unit, and would cost the cluster all its history.
const LEAST_HISTORY_BYTES: u64 = 1 << 10;

pub(super) fn history_bytes(value: Value) -> Result<u64, String> {
    match bytes(&value) {
        Some(bytes) if bytes >= LEAST_HISTORY_BYTES => Ok(bytes),
        Some(_) => Err(format!(
            "{value} is less than 1KiB; give it a unit, as in \"10GiB\""
        )),
        None => Err(format!(
            "{value} is neither a number of bytes nor a size such as \"500MiB\" or \"10GiB\""
        )),
    }
}

fn bytes(value: &Value) -> Option<u64> {
    let Value::String(text) = value else {
        return value.as_integer()?.try_into().ok();
    };
    let text = text.trim().to_lowercase();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let (_, unit) = UNITS
        .iter()
        .find(|(name, _)| *name == &text[digits.len()..])?;
    let bytes = digits.trim_end().parse::<f64>().ok()? * *unit as f64;
    (0.0..u64::MAX as f64)
        .contains(&bytes)
        .then_some(bytes as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        for (text, bytes) in [
            ("10GiB", 10 << 30),
            (" 1.5 mib ", 3 << 19),
            ("2GB", 2_000_000_000),
            ("65536", 65536),
        ] {
            assert_eq!(history_bytes(text.into()), Ok(bytes), "{text}");
        }
        assert_eq!(history_bytes(4096.into()), Ok(4096));
        for text in ["", "GiB", "10G", "-1GiB", "10", "1e30TiB", "nan", "十GiB"] {
            assert!(history_bytes(text.into()).is_err(), "{text}");
        }
        for value in [Value::from(0), Value::from(-1), Value::from(true)] {
            assert!(history_bytes(value).is_err());
        }
    }
}
