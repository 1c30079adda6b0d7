//! Seeded random input.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

const AWKWARD: [&str; 24] = [
    "", " ", "yes", "No", "null", "~", "010", "1e3", "0x1F", "1_0", "<<", "- a", "a: b", "#", "'", "\"", "\\", "\n",
    "\t", "é", "😀", "---", "*a", "items",
];

fn text(random: &mut Rng) -> String {
    (0..random.usize(1..3)).map(|_| AWKWARD[random.usize(..AWKWARD.len())]).collect()
}

fn anything(random: &mut Rng, depth: u32) -> Value {
    match random.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => random.i64(..).into(),
        3 => (f64::from(random.i16(..)) / 8.0).into(),
        4 => text(random).into(),
        5 => (0..random.usize(..4)).map(|_| anything(random, depth - 1)).collect(),
        _ => (0..random.usize(..4)).map(|_| (text(random), anything(random, depth - 1))).collect(),
    }
}

fn objects(random: &mut Rng) -> Vec<Value> {
    let claim = json!({"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": random.u32(..)}}}});
    let spec = json!({
        "hostNetwork": random.bool(),
        "containers": [{"args": [text(random)], "ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 0.5}}}],
        "volumes": [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": claim}}],
        "future": anything(random, 3),
    });
    let set =
        json!({"replicas": 2, "ordinals": {"start": 1}, "template": {"spec": spec}, "volumeClaimTemplates": [claim]});
    let kinds = [
        ("v1", "Node", json!({"taints": [{"key": text(random)}]})),
        ("v1", "Pod", spec),
        ("v1", "PersistentVolume", json!({"capacity": {"storage": "1Gi"}})),
        ("apps/v1", "StatefulSet", set),
    ];
    let object = |(api_version, kind, spec)| {
        let metadata = json!({"name": format!("o{}", random.u8(..)), "annotations": {text(random): text(random)}});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    };
    kinds.into_iter().map(object).collect()
}

/// The same objects as a JSON list, a JSON stream, a YAML list and YAML documents.
fn forms(objects: &[Value]) -> [String; 4] {
    let list = json!({"apiVersion": "v1", "items": objects, "kind": "List"});
    let yaml = |value: &Value| format!("---\n{}", serde_saphyr::to_string(value).unwrap());
    [
        format!("{list:#}"),
        objects.iter().map(Value::to_string).collect(),
        yaml(&list),
        objects.iter().map(yaml).collect(),
    ]
}

#[test]
fn json_and_yaml_forms_load_equal() {
    let mut random = Rng::with_seed(1);
    for _ in 0..150 {
        let objects = objects(&mut random);
        let [first, others @ ..] = forms(&objects);
        let expected = read(first).values();
        assert_eq!(expected[0], objects[0]);
        assert_eq!(expected[1]["spec"]["future"], objects[1]["spec"]["future"]);
        for form in others {
            assert_eq!(try_read(&form).map(|outcome| outcome.values()).as_ref(), Ok(&expected), "{form}");
        }
    }
}

#[test]
fn a_comment_on_any_line_of_json_changes_nothing() {
    let mut random = Rng::with_seed(4);
    for _ in 0..5 {
        let objects = objects(&mut random);
        for json in [json!({"apiVersion": "v1", "items": objects, "kind": "List"}), json!(objects), objects[1].clone()]
        {
            let text = format!("{json:#}\n");
            let expected = read(&text).values();
            for (position, _) in text.match_indices('\n') {
                let commented = format!("{} # why{}", &text[..position], &text[position..]);
                assert_eq!(try_read(&commented).map(|outcome| outcome.values()).as_ref(), Ok(&expected), "{commented}");
            }
        }
    }
}

/// Whether it loaded. Either way, what was said must be fit to print.
fn loads(input: &[u8]) -> bool {
    let outcome = try_read(input);
    let messages = outcome.as_ref().map_or_else(|error| vec![error.clone()], |outcome| outcome.loaded.warnings.clone());
    for message in messages {
        assert!(message.starts_with("in:") && !message.contains(char::is_control), "{message:?}");
    }
    outcome.is_ok()
}

#[test]
fn mutated_text_is_loaded_or_refused_and_never_panics() {
    let pieces =
        ["{", "}", "[", "]", ",", ": ", "\n", "\n- ", "&a ", "*a", "<<: ", "? ", "!!int ", "|", "\\u", "\0", "\r"];
    let (mut random, mut loaded) = (Rng::with_seed(2), 0);
    for _ in 0..25 {
        for form in forms(&objects(&mut random)) {
            for _ in 0..25 {
                let mut bytes = form.clone().into_bytes();
                for _ in 0..random.usize(1..4) {
                    let start = random.usize(..=bytes.len());
                    let end = bytes.len().min(start + [0, 0, 1, 30, 300][random.usize(..5)]);
                    let piece = match random.u8(..4) {
                        0 => vec![random.u8(..)],
                        1 => text(&mut random).into(),
                        _ => pieces[random.usize(..pieces.len())].into(),
                    };
                    bytes.splice(start..end, piece);
                }
                loaded += usize::from(loads(&bytes));
            }
        }
    }
    assert!((100..2_400).contains(&loaded), "{loaded} of 2,500 loaded");
}

#[test]
fn a_value_of_any_type_in_any_field_never_panics() {
    fn replace_one(value: &mut Value, random: &mut Rng) {
        let children: Vec<_> = match value {
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(entries) => entries.values_mut().collect(),
            _ => Vec::new(),
        };
        match random.choice(children).filter(|_| random.u8(..8) > 0) {
            Some(child) => replace_one(child, random),
            None => *value = anything(random, 1),
        }
    }

    let (mut random, mut loaded) = (Rng::with_seed(3), 0);
    for _ in 0..2_000 {
        let mut object = objects(&mut random).swap_remove(random.usize(..4));
        let field = ["metadata", "spec", "spec"][random.usize(..3)];
        replace_one(&mut object[field], &mut random);
        loaded += usize::from(loads(object.to_string().as_bytes()));
    }
    assert!((200..1_800).contains(&loaded), "{loaded} of 2,000 loaded");
}
