//! Parses kubectl's label-selector syntax.

use crate::{Operator, Requirement, excerpt};

pub const NO_QUOTES: &str = "a selector has no quotes";

/// The requirements, which are ANDed. Their keys and values are not validated.
pub fn parse_selector(text: &str) -> Result<Vec<Requirement>, String> {
    let (mut input, mut requirements) = (Input(text), Vec::new());
    while !input.is_at_end() {
        if !requirements.is_empty() {
            input.expect(",", "a comma")?;
        }
        let (key, operator, values) = input.condition()?;
        requirements.push(Requirement { key: key.into(), operator: Some(operator), values: values.into() });
    }
    Ok(requirements)
}

/// What is left to read.
struct Input<'a>(&'a str);

impl<'a> Input<'a> {
    fn condition(&mut self) -> Result<(&'a str, Operator, Vec<String>), String> {
        let negated = self.take("!");
        let key = self.word();
        if key.is_empty() {
            return Err(self.unexpected("a key"));
        }
        if negated {
            return Ok((key, Operator::DoesNotExist, Vec::new()));
        }
        if self.is_at_end() || self.0.starts_with(',') {
            return Ok((key, Operator::Exists, Vec::new()));
        }
        if self.0.starts_with(">=") || self.0.starts_with("<=") {
            return Err("a selector has > and <, but no >= or <=".into());
        }
        let signs = [
            ("!=", Operator::NotIn),
            ("==", Operator::In),
            ("=", Operator::In),
            (">", Operator::Gt),
            ("<", Operator::Lt),
        ];
        if let Some((_, operator)) = signs.into_iter().find(|(sign, _)| self.take(sign)) {
            return Ok((key, operator, vec![self.value()?]));
        }
        let no_operator = self.unexpected("=, !=, >, <, in or notin");
        let operator = match self.word() {
            "in" => Operator::In,
            "notin" => Operator::NotIn,
            _ => return Err(no_operator),
        };
        Ok((key, operator, self.list()?))
    }

    fn list(&mut self) -> Result<Vec<String>, String> {
        self.expect("(", "\"(\"")?;
        let mut values = vec![self.value()?];
        while !self.take(")") {
            self.expect(",", "a comma or \")\"")?;
            values.push(self.value()?);
        }
        Ok(values)
    }

    /// May be empty. Unlike a label's, it may be long and hold any letters.
    fn value(&mut self) -> Result<String, String> {
        let value = self.word();
        if value.contains(['"', '\'']) {
            return Err(NO_QUOTES.into());
        }
        Ok(value.to_owned())
    }

    fn word(&mut self) -> &'a str {
        let rest = self.0.trim_start();
        let end = rest.find(|c: char| c.is_whitespace() || "!=<>(),".contains(c)).unwrap_or(rest.len());
        self.0 = &rest[end..];
        &rest[..end]
    }

    fn take(&mut self, symbol: &str) -> bool {
        self.0.trim_start().strip_prefix(symbol).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, symbol: &str, wanted: &str) -> Result<(), String> {
        if self.take(symbol) { Ok(()) } else { Err(self.unexpected(wanted)) }
    }

    fn is_at_end(&mut self) -> bool {
        self.0 = self.0.trim_start();
        self.0.is_empty()
    }

    fn unexpected(&self, wanted: &str) -> String {
        match self.0.trim_start() {
            "" => format!("expected {wanted} at the end"),
            rest => format!("expected {wanted} at \"{}\"", excerpt(rest, 20)),
        }
    }
}
