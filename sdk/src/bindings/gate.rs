//! A plan's limits as node selector terms. It only converts.

use super::exports::berth::gate::limits as wit;
use super::{Exports, plan, requiring};
use crate::{Affinity, Operator, Requirement, Rule};

const MAX_WEIGHT: u8 = 100;

impl<R: Rule> wit::Guest for Exports<R> {
    fn limits(state: Vec<u8>) -> Vec<wit::Limit> {
        let plan = plan::<R>(state);
        let required = plan.required.iter().map(|limit| (None, limit));
        let clamp = |weight: u32| Some(weight.clamp(1, MAX_WEIGHT.into()) as u8);
        let preferred = plan.preferred.iter().map(|(weight, limit)| (clamp(*weight), limit));
        required.chain(preferred).flat_map(|(weight, limit)| convert::<R>(limit, weight)).collect()
    }
}

fn convert<R: Rule>(limit: &R::Limit, weight: Option<u8>) -> Vec<wit::Limit> {
    let nodes = match R::affinity(limit) {
        Some(Affinity::Except { permanent, temporary }) => {
            let parts = [(permanent, weight), (temporary, weight.or(Some(MAX_WEIGHT)))];
            let parts = parts.into_iter().filter(|(names, _)| !names.is_empty());
            return parts.map(|(names, weight)| wit::Limit { nodes: wit::Nodes::AllBut(names), weight }).collect();
        }
        Some(Affinity::Labels(terms)) => {
            wit::Nodes::Matching(terms.iter().map(|term| term.iter().map(requirement).collect()).collect())
        }
        None => wit::Nodes::Accepted(requiring::<R>(limit).encode().expect("a limit that was decoded can be encoded")),
    };
    vec![wit::Limit { nodes, weight }]
}

fn requirement(requirement: &Requirement) -> wit::Requirement {
    let operator = match requirement.operator() {
        Operator::In => wit::Operator::IsIn,
        Operator::NotIn => wit::Operator::NotIn,
        Operator::Exists => wit::Operator::Exists,
        Operator::DoesNotExist => wit::Operator::DoesNotExist,
        Operator::Gt => wit::Operator::Gt,
        Operator::Lt => wit::Operator::Lt,
    };
    wit::Requirement { key: requirement.key.clone(), operator, values: requirement.values.to_vec() }
}
