//! A plan's limits as node selector terms. It only converts.

use berth_model::{Operator, Requirement};
use exports::berth::gate::limits as wit;

use super::{Berth, encode, with_plan};
use crate::Plan;
use crate::plan::Limit;

wit_bindgen::generate!({ path: "../wit/gate", world: "gate" });
export!(Berth);

impl wit::Guest for Berth {
    fn limits(state: Vec<u8>) -> Vec<wit::Limit> {
        with_plan(state, |plan| {
            let required = plan.required.iter().map(|limit| (None, limit));
            let preferred = plan.preferred.iter().map(|(weight, limit)| (Some((*weight).clamp(1, 100) as u8), limit));
            required.chain(preferred).flat_map(|(weight, limit)| convert(limit, weight)).collect()
        })
    }
}

fn convert(limit: &Limit, weight: Option<u8>) -> Vec<wit::Limit> {
    let Limit::NotOn { for_good, for_now } = limit else { return vec![wit::Limit { nodes: nodes(limit), weight }] };
    let parts = [(for_good, weight), (for_now, Some(100))].into_iter().filter(|(names, _)| !names.is_empty());
    parts.map(|(names, weight)| wit::Limit { nodes: wit::Nodes::AllBut(names.clone()), weight }).collect()
}

fn nodes(limit: &Limit) -> wit::Nodes {
    match limit.label_terms() {
        Some(terms) => wit::Nodes::Matching(terms.iter().map(|term| term.iter().map(requirement).collect()).collect()),
        None => {
            let alone = Plan { required: vec![limit.clone()], ..Plan::default() };
            wit::Nodes::Accepted(encode(&alone).expect("a plan that was decoded can be encoded"))
        }
    }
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
