//! The optional exports of `wit/bulk`. It only converts.

use std::ptr;

use super::exports::berth::bulk::{batches, groups};
use super::{Exports, plan, rule};
use crate::{Node, Result, Rule};

impl<R: Rule> batches::Guest for Exports<R> {
    fn filter(state: Vec<u8>, nodes: batches::Nodes) -> batches::Verdicts {
        let (plan, mut reasons) = (plan::<R>(state), Vec::<&str>::new());
        let nodes = for_each(nodes, &mut |node| {
            let Some(reason) = plan.filter(node) else { return 0 };
            // Comparing the text would take long, and a reason may be listed twice.
            let position = reasons.iter().position(|other| ptr::eq(*other, reason)).unwrap_or(reasons.len());
            if position == reasons.len() {
                reasons.push(reason);
            }
            position as u8 + 1
        });
        batches::Verdicts { reasons: reasons.into_iter().map(String::from).collect(), nodes }
    }

    fn score(state: Vec<u8>, nodes: batches::Nodes) -> Vec<u8> {
        let plan = plan::<R>(state);
        for_each(nodes, &mut |node| plan.score(node))
    }
}

/// One node's strings serve for all, since allocating them would take longer than judging it.
fn for_each(nodes: batches::Nodes, judge: &mut dyn FnMut(&Node) -> u8) -> Vec<u8> {
    let blank = |keys: Vec<String>| keys.into_iter().map(|key| (key, None)).collect();
    let mut node = Node { name: String::new(), labels: blank(nodes.labels), annotations: blank(nodes.annotations) };
    let (mut text, mut answers) = (nodes.text.as_str(), Vec::new());
    let mut fill = |value: &mut String, length: i32| {
        value.clear();
        value.push_str(&text[..length.max(0) as usize]);
        text = &text[value.len()..];
    };
    for lengths in nodes.lengths.chunks(1 + node.labels.len() + node.annotations.len()) {
        fill(&mut node.name, lengths[0]);
        for ((_, value), &length) in node.labels.iter_mut().chain(&mut node.annotations).zip(&lengths[1..]) {
            match length {
                0.. => fill(value.get_or_insert_default(), length),
                _ => *value = None,
            }
        }
        answers.push(judge(&node));
    }
    answers
}

impl<R: Rule> groups::Guest for Exports<R> {
    fn indexes() -> Vec<(String, String)> {
        let mut indexes = Vec::new();
        for resource in rule::<R>().resources() {
            indexes.extend(resource.splitters.into_iter().map(|(index, _)| (resource.name.clone(), index)));
        }
        indexes
    }

    fn split(resource: String, index: String, object: Vec<u8>) -> Result<groups::Parts> {
        let declared = rule::<R>().resources().into_iter().filter(|declared| declared.name == resource);
        let found = declared.flat_map(|declared| declared.splitters).find(|(name, _)| *name == index);
        let (_, split) = found.ok_or("the index has no groups")?;
        let (common, own) = split(&object).map_err(|error| error.to_string())?;
        Ok(groups::Parts { common, own })
    }
}
