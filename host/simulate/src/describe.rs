//! Puts a change to an object into a few words.

use std::collections::BTreeSet;

use berth_cluster::Object;
use berth_model::{Node, excerpt, first_few};
use serde_json::Value;

const MAX_VALUE: usize = 70;

pub(crate) fn change(before: Option<&Object>, after: Option<&Object>) -> String {
    match (before, after) {
        (_, None) => "deleted".into(),
        (None, Some(after)) => {
            let taints = after.as_typed().map(taints).filter(|taints| !taints.is_empty());
            taints.map_or_else(|| "created".into(), |taints| format!("created, with {}", first_few(&taints, 3)))
        }
        (Some(before), Some(after)) => {
            let mut found = Vec::new();
            if let Some((old, new)) = before.as_typed().map(taints).zip(after.as_typed().map(taints)) {
                found.extend(old.iter().filter(|taint| !new.contains(taint)).map(|taint| format!("{taint} removed")));
                found.extend(new.iter().filter(|taint| !old.contains(taint)).map(|taint| format!("{taint} added")));
            }
            differences(&mut Vec::new(), &before.to_value(), &after.to_value(), &mut found);
            if found.is_empty() { "unchanged".into() } else { first_few(&found, 4) }
        }
    }
}

fn taints(node: &Node) -> Vec<String> {
    node.spec.taints.iter().map(|taint| format!("taint {}:{}", taint.key, taint.effect)).collect()
}

fn differences<'a>(path: &mut Vec<&'a str>, before: &'a Value, after: &'a Value, found: &mut Vec<String>) {
    if before == after || matches!(path[..], ["metadata", "resourceVersion"] | ["spec", "taints"]) {
        return;
    }
    if [before, after].iter().all(|side| side.is_object() || side.is_null()) {
        let keys = [before, after].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
        for key in keys.collect::<BTreeSet<_>>() {
            path.push(key);
            differences(path, &before[key], &after[key], found);
            path.pop();
        }
        return;
    }
    let field = match path[..] {
        ["metadata", "annotations", key] => format!("annotation {key}"),
        ["metadata", "labels", key] => format!("label {key}"),
        _ => path.join("."),
    };
    found.push(match after {
        Value::Null => format!("{field} removed"),
        Value::String(text) => format!("{field} = {}", excerpt(text, MAX_VALUE)),
        other => match other.to_string() {
            json if json.len() <= MAX_VALUE => format!("{field} = {json}"),
            _ => format!("{field} changed"),
        },
    });
}

/// Such as `1 attempt` or `2 attempts`.
pub(crate) fn counted(count: impl Into<u64>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}
