//! Calls that spread their cost over many nodes or objects, with the exports of `wit/bulk` where a guest has them.

use crate::bindings::bulk::batches;
pub use crate::bindings::bulk::batches::Verdicts;
use crate::lookup::Session;
use crate::plugin::{check_reason, check_score, checked};
use crate::{Attempt, CallError, Fault, Hook, Node, NodeKeys, Plugin};

/// Nodes that are cut down to the same keys.
pub struct Batch(batches::Nodes);

impl Batch {
    const MAX_NODES: usize = u8::MAX as usize;

    /// `values` has for each node its name, and then its value for each label and each annotation of `keys`.
    pub fn new(keys: &NodeKeys, values: impl Iterator<Item = Option<impl AsRef<str>>>) -> Result<Self, &'static str> {
        let (mut text, mut lengths) = (String::new(), Vec::with_capacity(values.size_hint().0));
        for value in values {
            let value = value.as_ref().map(AsRef::as_ref);
            lengths.push(value.map_or(Ok(-1), |value| value.len().try_into()).map_err(|_| "a value is too long")?);
            text.push_str(value.unwrap_or_default());
        }
        let (labels, annotations) = (keys.labels.clone(), keys.annotations.clone());
        let batch = Self(batches::Nodes { labels, annotations, text, lengths });
        match batch.len() {
            count if count * batch.width() != batch.0.lengths.len() => Err("a node does not match the plan's keys"),
            ..=Self::MAX_NODES => Ok(batch),
            _ => Err("a batch has too many nodes"),
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        let mut text = self.0.text.as_str();
        self.0.lengths.chunks(self.width()).map(move |lengths| {
            let mut values = lengths.iter().map(|&length| {
                let value;
                (value, text) = text.split_at(length.try_into().ok()?);
                Some(value.to_owned())
            });
            let name = values.next().flatten().unwrap_or_default();
            let mut present = |keys: &[String]| {
                keys.iter().zip(&mut values).filter_map(|(key, value)| Some((key.clone(), value?))).collect()
            };
            Node { name, labels: present(&self.0.labels), annotations: present(&self.0.annotations) }
        })
    }

    fn width(&self) -> usize {
        1 + self.0.labels.len() + self.0.annotations.len()
    }

    fn len(&self) -> usize {
        self.0.lengths.len() / self.width()
    }

    fn check_count(&self, answers: &[u8]) -> Result<(), String> {
        let (found, wanted) = (answers.len(), self.len());
        if found == wanted { Ok(()) } else { Err(format!("{found} answers for {wanted} nodes")) }
    }
}

impl Plugin {
    /// [`Self::filter`] for each node, within one deadline.
    pub fn filter_batch(&self, attempt: &Attempt, batch: &Batch) -> Result<Verdicts, CallError> {
        let mut verdicts = Verdicts { reasons: Vec::new(), nodes: vec![0; batch.len()] };
        if !attempt.plan().is_some_and(|plan| plan.filters) {
            return Ok(verdicts);
        }
        self.call(Hook::Filter, &mut Session::default(), |guest, store| {
            if let Some(bulk) = guest.bulk.as_ref().filter(|_| batch.len() > 1) {
                verdicts = bulk.berth_bulk_batches().call_filter(store, attempt.state(), &batch.0)?;
            } else {
                for (node, number) in batch.nodes().zip(&mut verdicts.nodes) {
                    if let Some(reason) = guest.call_filter(&mut *store, attempt.state(), &node)? {
                        verdicts.reasons.push(reason);
                        *number = verdicts.reasons.len() as u8;
                    }
                }
            }
            checked(verdicts, |Verdicts { reasons, nodes }| {
                if reasons.len() > nodes.len() || nodes.iter().any(|&number| usize::from(number) > reasons.len()) {
                    return Err("reasons that do not match the nodes".into());
                }
                batch.check_count(nodes).and(reasons.iter().try_for_each(|reason| check_reason(reason)))
            })
        })
    }

    /// [`Self::score`] for each node, within one deadline.
    pub fn score_batch(&self, attempt: &Attempt, batch: &Batch) -> Result<Vec<u8>, CallError> {
        if !attempt.plan().is_some_and(|plan| plan.scores) {
            return Ok(vec![0; batch.len()]);
        }
        self.call(Hook::Score, &mut Session::default(), |guest, store| {
            let scores = match guest.bulk.as_ref().filter(|_| batch.len() > 1) {
                Some(bulk) => bulk.berth_bulk_batches().call_score(store, attempt.state(), &batch.0),
                None => batch.nodes().map(|node| guest.call_score(&mut *store, attempt.state(), &node)).collect(),
            };
            checked(scores?, |scores| batch.check_count(scores).and(scores.iter().try_for_each(check_score)))
        })
    }

    /// The indexes whose objects may be grouped, each after its resource's name.
    pub fn grouped_indexes(&self) -> Result<Vec<(String, String)>, CallError> {
        self.call(Hook::Indexes, &mut Session::default(), |guest, store| match &guest.bulk {
            Some(bulk) => bulk.berth_bulk_groups().call_indexes(store),
            None => Ok(Vec::new()),
        })
    }

    /// The part that an object has in common with its group, and its own.
    pub fn split(&self, resource: &str, index: &str, object: &[u8]) -> Result<(Vec<u8>, String), CallError> {
        self.call(Hook::Split, &mut Session::default(), |guest, store| {
            let bulk = guest.bulk.as_ref().ok_or(Fault::Reported("the guest has no groups".into()))?;
            let parts = bulk.berth_bulk_groups().call_split(store, resource, index, object)?;
            let parts = parts.map_err(Fault::Reported)?;
            checked((parts.common, parts.own), |(common, own)| match common.contains(&0) || own.contains('\0') {
                true => Err("a part with a zero byte".into()),
                false => Ok(()),
            })
        })
    }
}
