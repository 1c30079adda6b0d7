//! Parses a node affinity over annotations. Unlike the API server, it refuses unknown fields.

use berth_sdk::from_yaml;
use serde::Deserialize;

use super::condition::{Allowance, Condition, Operator, Terms};

#[derive(Debug)]
pub struct Affinity {
    pub required: Option<Terms>,
    /// With their weights.
    pub preferred: Vec<(u32, Terms)>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
struct Document {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Required>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Option<Vec<Preferred>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping", rename_all = "camelCase")]
struct Required {
    node_selector_terms: Vec<Term>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
struct Preferred {
    weight: String,
    preference: Term,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping", rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
struct Expression {
    key: String,
    operator: Operator,
    values: Option<Vec<String>>,
}

pub fn parse(text: &str) -> Result<Affinity, String> {
    let document: Document = from_yaml(text)?;
    let mut allowance = Allowance::default();

    let mut required = None;
    if let Some(Required { node_selector_terms: terms }) = document.required {
        if terms.is_empty() {
            return Err("nodeSelectorTerms is empty, so no node could match".into());
        }
        required =
            Some(Terms(terms.into_iter().map(|term| conditions(term, &mut allowance)).collect::<Result<_, _>>()?));
    }

    let mut preferred = Vec::new();
    for Preferred { weight, preference } in document.preferred.unwrap_or_default() {
        let Ok(weight @ 1..=100) = weight.parse() else {
            return Err(format!("the weight {weight} is not a whole number from 1 to 100"));
        };
        preferred.push((weight, Terms(vec![conditions(preference, &mut allowance)?])));
    }
    Ok(Affinity { required, preferred })
}

fn conditions(term: Term, allowance: &mut Allowance) -> Result<Vec<Condition>, String> {
    if term.match_expressions.is_empty() {
        return Err("matchExpressions is empty, so no node could match".into());
    }
    let condition =
        |Expression { key, operator, values }| allowance.condition(&key, operator, values.unwrap_or_default());
    term.match_expressions.into_iter().map(condition).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOTH: &str = "
requiredDuringSchedulingIgnoredDuringExecution:
  nodeSelectorTerms:
  - matchExpressions:
    - {key: free, operator: Gt, values: [1.5]}
    - {key: version, operator: In, values: [1.10, yes, 007]}
  - matchExpressions: [{key: sets, operator: Contains, values: [coco]}]
preferredDuringSchedulingIgnoredDuringExecution:
- weight: 30
  preference: {matchExpressions: [{key: warm, operator: Exists}]}
";

    fn requiring(expression: &str) -> String {
        format!(
            "requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{{matchExpressions: [{expression}]}}]}}"
        )
    }

    #[test]
    fn reads_both_parts_and_keeps_bare_values_as_written() {
        let Affinity { required, preferred } = parse(BOTH).unwrap();
        assert_eq!(required.unwrap().to_string(), "free>1.5, version in (1.10, yes, 007) or sets contains (coco)");
        assert_eq!((preferred[0].0, preferred[0].1.to_string().as_str()), (30, "warm"));
    }

    #[test]
    fn names_each_fault() {
        let aliased = format!("{{key: a, operator: In, values: [&v {}{}]}}", "x".repeat(8_000), ", *v".repeat(9));
        for (text, fault) in [
            (requiring("{key: a, operator: Has, values: [b]}"), "Has"),
            (requiring("{key: a, operator: In}"), "a: In needs a value"),
            (requiring("{key: a, operator: In, value: [b]}"), "value"),
            (requiring("{key: a, operator: Exists, values: [b]}"), "takes no values"),
            (requiring("{key: a, operator: Gt, values: [1, 2]}"), "exactly one value"),
            (requiring("{key: a, operator: Lt, values: [few]}"), "\"few\" is not a number"),
            (requiring("{key: 'a b', operator: Exists}"), "not a valid annotation key"),
            (requiring(""), "matchExpressions is empty"),
            (requiring(&aliased), "more than 32768 bytes"),
            (BOTH.replace("30", "101"), "the weight 101"),
            (BOTH.replace("- matchExpressions: [", "- matchFields: ["), "matchFields"),
            ("requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: []}".into(), "is empty"),
            ("nodeAffinity: {}".into(), "nodeAffinity"),
        ] {
            let error = parse(&text).unwrap_err();
            assert!(error.contains(fault), "{error}");
        }
    }

    #[test]
    fn a_damaged_document_is_refused_or_still_makes_sense() {
        let alphabet = b"[]{}:,-&*!|>#'\" \n\t0a";
        let mut random = fastrand::Rng::with_seed(4);
        let (mut accepted, mut refused) = (0, 0);
        for _ in 0..3_000 {
            let mut text = BOTH.as_bytes().to_vec();
            for _ in 0..random.usize(1..4) {
                let position = random.usize(..text.len());
                text[position] = alphabet[random.usize(..alphabet.len())];
            }
            match parse(str::from_utf8(&text).unwrap()) {
                Ok(Affinity { required, preferred }) => {
                    assert!(required.is_none_or(|terms| !terms.0.is_empty() && !terms.0.iter().any(Vec::is_empty)));
                    assert!(preferred.iter().all(|(weight, _)| (1..=100).contains(weight)));
                    accepted += 1;
                }
                Err(fault) => refused += usize::from(!fault.is_empty()),
            }
        }
        assert!(accepted > 10 && accepted + refused == 3_000, "{accepted} and {refused}");
    }
}
