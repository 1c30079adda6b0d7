//! Unquoted YAML scalars, as kubectl reads them: by YAML 1.1, where `yes` is a boolean and `0644` is octal.

use std::borrow::Cow;

use crate::tree::Type;

pub(crate) fn type_of(text: &str) -> Type {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Type::Null,
        "<<" => Type::Merge,
        _ if literal(text).is_some() => Type::Unquoted,
        _ => Type::Text,
    }
}

/// The JSON spelling of a boolean or a number.
pub(crate) fn literal(text: &str) -> Option<Cow<'_, str>> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some("true".into()),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some("false".into()),
        _ if text.starts_with(|first: char| first.is_ascii_digit() || matches!(first, '+' | '-' | '.')) => {
            let digits: Cow<str> = if text.contains('_') { text.replace('_', "").into() } else { text.into() };
            integer(&digits).map(|number| number.to_string()).or_else(|| float(&digits)).map(Cow::Owned)
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

fn float(text: &str) -> Option<String> {
    let number = serde_json::Number::from_f64(text.parse().ok()?)?;
    // Where JSON allows it the spelling stays, since a quantity is exact and a float is not.
    Some(if text.parse::<serde_json::Number>().is_ok() { text.to_owned() } else { number.to_string() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_booleans_get_their_json_spelling() {
        for (yaml, json) in [
            ("0644", "420"),
            ("0o17", "15"),
            ("-0x1F", "-31"),
            ("0b11", "3"),
            ("089", "89.0"),
            ("1_000", "1000"),
            ("+7", "7"),
            (".5", "0.5"),
            ("1.10", "1.10"),
            ("129e6", "129e6"),
            ("Yes", "true"),
            ("off", "false"),
        ] {
            assert_eq!(literal(yaml).as_deref(), Some(json), "{yaml}");
        }
    }

    #[test]
    fn what_only_starts_like_a_number_is_text() {
        for text in ["1Gi", "10.0.0.1", "2026-01-02", "1:30", "-", "0x", "0x+1", "++1", "1e999", "-inf", ".nan", "yEs"]
        {
            assert_eq!(type_of(text), Type::Text, "{text}");
        }
    }
}
