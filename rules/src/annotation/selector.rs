//! The annotation that holds a selector in kubectl's syntax.

use berth_model::{NO_QUOTES, Operator as LabelOperator, parse_selector};

use super::condition::{Allowance, Operator, Terms};

/// `None` for an empty selector, which every node matches.
pub fn parse(text: &str) -> Result<Option<Terms>, String> {
    let requirements = parse_selector(text).map_err(|error| match error.as_str() {
        NO_QUOTES => error + "; for a value with spaces or commas, use the affinity annotation",
        _ => error,
    })?;
    let (mut conditions, mut allowance) = (Vec::new(), Allowance::default());
    for requirement in requirements {
        let operator = match requirement.operator() {
            LabelOperator::In => Operator::In,
            LabelOperator::NotIn => Operator::NotIn,
            LabelOperator::Exists => Operator::Exists,
            LabelOperator::DoesNotExist => Operator::DoesNotExist,
            LabelOperator::Gt => Operator::Gt,
            LabelOperator::Lt => Operator::Lt,
        };
        conditions.push(allowance.condition(&requirement.key, operator, requirement.values.into())?);
    }
    Ok((!conditions.is_empty()).then(|| Terms(vec![conditions])))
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
