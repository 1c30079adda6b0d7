//! Conditions on a node's annotations.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use berth_model::{Operator as LabelOperator, Quantity, Requirement, describe_terms, excerpt, first_few};
use berth_sdk::Node;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_CONDITIONS: usize = 64;
const MAX_VALUE_BYTES: usize = 2 * super::MAX_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Contains,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Condition {
    /// Means what it does for a label.
    Plain(Requirement),
    Above(String, Bound),
    Below(String, Bound),
    Contains(String, Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Bound {
    amount: Quantity,
    written: String,
}

/// Terms are ORed, and the conditions of each ANDed.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Terms(pub Vec<Vec<Condition>>);

/// What one annotation may still use. YAML aliases can make it larger than its text.
#[derive(Default)]
pub struct Allowance {
    conditions: usize,
    value_bytes: usize,
}

impl Allowance {
    pub fn condition(&mut self, key: &str, operator: Operator, values: Vec<String>) -> Result<Condition, String> {
        self.conditions += 1;
        self.value_bytes += values.iter().map(|value| value.len() + 1).sum::<usize>();
        if self.conditions > MAX_CONDITIONS {
            return Err(format!("it has more than {MAX_CONDITIONS} conditions"));
        }
        if self.value_bytes > MAX_VALUE_BYTES {
            return Err(format!("its values come to more than {MAX_VALUE_BYTES} bytes"));
        }
        if !is_annotation_key(key) {
            return Err(format!("\"{}\" is not a valid annotation key", excerpt(key, 40)));
        }
        Condition::new(key.to_owned(), operator, values).map_err(|fault| format!("{key}: {fault}"))
    }
}

impl Condition {
    fn new(key: String, operator: Operator, values: Vec<String>) -> Result<Self, String> {
        let plain = |key, operator, values: Vec<String>| {
            Ok(Self::Plain(Requirement { key, operator: Some(operator), values: values.into() }))
        };
        let bound = |text: &str| match text.trim().parse::<Quantity>() {
            Ok(amount) => Ok(Bound { amount, written: text.trim().to_owned() }),
            Err(error) => Err(error.to_string()),
        };
        match (operator, values.as_slice()) {
            (Operator::In | Operator::NotIn | Operator::Contains, []) => Err(format!("{operator:?} needs a value")),
            (Operator::In, _) => plain(key, LabelOperator::In, values),
            (Operator::NotIn, _) => plain(key, LabelOperator::NotIn, values),
            (Operator::Contains, _) => Ok(Self::Contains(key, values)),
            (Operator::Exists, []) => plain(key, LabelOperator::Exists, values),
            (Operator::DoesNotExist, []) => plain(key, LabelOperator::DoesNotExist, values),
            (Operator::Exists | Operator::DoesNotExist, _) => Err(format!("{operator:?} takes no values")),
            (Operator::Gt, [value]) => Ok(Self::Above(key, bound(value)?)),
            (Operator::Lt, [value]) => Ok(Self::Below(key, bound(value)?)),
            (Operator::Gt | Operator::Lt, _) => Err(format!("{operator:?} needs exactly one value")),
        }
    }

    fn key(&self) -> &str {
        match self {
            Self::Plain(Requirement { key, .. })
            | Self::Above(key, _)
            | Self::Below(key, _)
            | Self::Contains(key, _) => key,
        }
    }
}

/// The values in `wanted` that are not items of a JSON list, or else of a comma-separated one.
fn absent_from<'a>(list: &str, mut wanted: BTreeSet<&'a str>) -> BTreeSet<&'a str> {
    let mut found = |item: &str| _ = wanted.remove(item);
    // Strings without escapes, the usual items, need no copy.
    if let Ok(items) = serde_json::from_str::<Vec<&str>>(list) {
        items.into_iter().for_each(found);
    } else if let Ok(items) = serde_json::from_str::<Vec<Value>>(list) {
        items.iter().for_each(|item| match item {
            Value::String(text) => found(text),
            other => found(&other.to_string()),
        });
    } else {
        list.split(',').map(str::trim).for_each(found);
    }
    wanted
}

/// A name of up to 63 characters, after an optional DNS name and a slash.
fn is_annotation_key(key: &str) -> bool {
    let is_word = |word: &str, limit: usize, inner: &str| {
        let ends_well = |c: char| c.is_ascii_alphanumeric();
        word.len() <= limit
            && word.starts_with(ends_well)
            && word.ends_with(ends_well)
            && word.chars().all(|c| ends_well(c) || inner.contains(c))
    };
    match key.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253, "-.") && is_word(name, 63, "-._"),
        None => is_word(key, 63, "-._"),
    }
}

impl Terms {
    pub fn match_node(&self, node: &Node) -> bool {
        self.accept(|key| node.annotation(key))
    }

    fn accept<'a>(&self, annotation: impl Fn(&str) -> Option<&'a str>) -> bool {
        // A list may have 256 KiB, so it is read once for all the conditions on it.
        let mut absent = BTreeMap::new();
        let mut holds = |condition| {
            let value = annotation(Condition::key(condition));
            let amount = || value?.trim().parse::<Quantity>().ok();
            match condition {
                Condition::Plain(requirement) => requirement.accepts(value),
                Condition::Above(_, bound) => amount().is_some_and(|amount| amount > bound.amount),
                Condition::Below(_, bound) => amount().is_some_and(|amount| amount < bound.amount),
                Condition::Contains(key, wanted) => value.is_some_and(|list| {
                    let absent = absent.entry(key).or_insert_with(|| absent_from(list, self.items_wanted(key)));
                    !wanted.iter().any(|item| absent.contains(item.as_str()))
                }),
            }
        };
        self.0.iter().any(|term| term.iter().all(&mut holds))
    }

    fn items_wanted(&self, key: &str) -> BTreeSet<&str> {
        let mut items = BTreeSet::new();
        for condition in self.0.iter().flatten().filter(|condition| condition.key() == key) {
            if let Condition::Contains(_, wanted) = condition {
                items.extend(wanted.iter().map(String::as_str));
            }
        }
        items
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().map(Condition::key)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Plain(requirement) => requirement.fmt(formatter),
            Self::Above(key, bound) => write!(formatter, "{key}>{}", bound.written),
            Self::Below(key, bound) => write!(formatter, "{key}<{}", bound.written),
            Self::Contains(key, items) => write!(formatter, "{key} contains ({})", first_few(items, 5)),
        }
    }
}

impl fmt::Display for Terms {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&describe_terms(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::Operator::*;
    use super::*;

    #[test]
    fn each_operator_judges_a_value_or_its_absence() {
        let cases: &[(Operator, &[&str], Option<&str>, bool)] = &[
            (In, &["Zürich rack 7"], Some("Zürich rack 7"), true),
            (In, &["a"], Some("a "), false),
            (In, &[""], None, false),
            (NotIn, &["a"], None, true),
            (NotIn, &["a"], Some("a"), false),
            (Exists, &[], Some(""), true),
            (DoesNotExist, &[], Some(""), false),
            (Gt, &["1Ti"], Some("1025Gi"), true),
            (Gt, &["1Ti"], Some("1024Gi"), false),
            (Gt, &["1.5"], Some(" 2\n"), true),
            (Gt, &["-1"], Some("lots"), false),
            (Lt, &["1"], Some("lots"), false),
            (Lt, &["1"], Some("999m"), true),
            (Lt, &["1"], None, false),
            (Contains, &["coco", "imagenet"], Some("imagenet , coco"), true),
            (Contains, &["coco", "laion"], Some("imagenet, coco"), false),
            (Contains, &["coco"], Some(r#"["coco-mini"]"#), false),
            (Contains, &["a,b", "7"], Some(r#" ["a,b", 7]"#), true),
            (Contains, &["a"], Some(r#"["a,b"]"#), false),
            (Contains, &["a\"b", "c"], Some(r#"["a\"b", "\u0063"]"#), true),
            (Contains, &["a"], Some(r#"["a", "b""#), false),
            (Contains, &["a"], None, false),
        ];
        for &(operator, values, value, expected) in cases {
            let values = values.iter().map(|value| value.to_string()).collect();
            let condition = Condition::new("key".into(), operator, values).unwrap();
            let terms = Terms(vec![vec![condition]]);
            assert_eq!(terms.accept(|_| value), expected, "{terms} on {value:?}");
        }
    }

    #[test]
    fn conditions_on_one_list_are_judged_apart() {
        let contains = |key: &str, item: &str| Condition::Contains(key.into(), vec![item.into()]);
        let accept = |terms| Terms(terms).accept(|key| Some(if key == "x" { "a,b" } else { "c" }));
        assert!(accept(vec![vec![contains("x", "a"), contains("x", "c")], vec![contains("x", "b")]]));
        assert!(accept(vec![vec![contains("x", "a"), contains("y", "c")]]));
        assert!(!accept(vec![vec![contains("x", "a"), contains("y", "a")], vec![contains("x", "c")]]));
    }
}
