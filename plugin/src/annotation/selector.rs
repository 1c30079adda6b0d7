//! Parses kubectl's label-selector syntax.

use berth_model::excerpt;

use super::condition::{Allowance, Operator, Terms};

/// `None` for an empty selector, which every node matches.
pub fn parse(text: &str) -> Result<Option<Terms>, String> {
    let mut input = Input(text);
    if input.is_at_end() {
        return Ok(None);
    }
    let (mut conditions, mut allowance) = (Vec::new(), Allowance::default());
    loop {
        let (key, operator, values) = input.condition()?;
        conditions.push(allowance.condition(key, operator, values)?);
        if input.is_at_end() {
            return Ok(Some(Terms(vec![conditions])));
        }
        input.expect(",", "a comma")?;
    }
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
            return Err(
                "a selector has no quotes; for a value with spaces or commas, use the affinity annotation".into()
            );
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form_that_kubectl_does() {
        for (text, meaning) in [
            ("a=b", "a=b"),
            (" example.com/a == b ,c!=d\n", "example.com/a=b, c notin (d)"),
            ("a in(b, c),d notin (e)", "a in (b, c), d notin (e)"),
            ("a,!b", "a, !b"),
            ("a=,b in ()", "a=, b="),
            ("in in (in)", "in=in"),
            ("a>1.5,b<500Gi", "a>1.5, b<500Gi"),
            ("a=s3://bucket/Zürich", "a=s3://bucket/Zürich"),
        ] {
            assert_eq!(parse(text).unwrap().unwrap().to_string(), meaning);
        }
        assert_eq!(parse(" "), Ok(None));
    }

    #[test]
    fn names_each_fault() {
        for (text, fault) in [
            ("tier in (gold", "expected a comma or \")\" at the end"),
            ("tier in gold", "expected \"(\" at \"gold\""),
            ("tier is gold", "in or notin at \"is gold\""),
            ("a=b,", "expected a key at the end"),
            ("a=b c=d", "expected a comma at \"c=d\""),
            ("!a=b", "expected a comma"),
            ("a>=1", "no >= or <="),
            ("a>lots", "\"lots\" is not a number"),
            ("a=\"b\"", "no quotes"),
            ("a:b", "not a valid annotation key"),
            (&["a"; 65].join(","), "more than 64 conditions"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(fault), "{text}: {error}");
        }
    }

    #[test]
    fn random_text_is_refused_or_survives_printing() {
        let pieces =
            ["a", "b.c/d", "ü", "1", " ", ",", "!", "=", "!=", "<", ">", "(", ")", " in ", " notin ", "\u{a0}"];
        let mut random = fastrand::Rng::with_seed(3);
        let mut accepted = 0;
        for _ in 0..100_000 {
            let text: String = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            if let Ok(Some(terms)) = parse(&text) {
                assert_eq!(parse(&terms.to_string()), Ok(Some(terms)), "{text}");
                accepted += 1;
            }
        }
        assert!(accepted > 2_000, "{accepted}");
    }
}
