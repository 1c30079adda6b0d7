//! The code generated from `wit/`, and the conversions between its types and those of `berth_core`.

use berth_core::{self as core, Action, Constraint, Effect, NodeKeys, Question, Verdict};
use berth_model::{NodeSet, Operator, Requirement};

wasmtime::component::bindgen!({ path: "../../wit", world: "guest" });

pub use berth::scheduler::cluster;
pub use exports::berth::scheduler::hooks as wit;

/// Both enums have the same variants.
macro_rules! convert_actions {
    ($($variant:ident)*) => {
        impl From<wit::Action> for Action {
            fn from(action: wit::Action) -> Self {
                match action { $(wit::Action::$variant => Self::$variant,)* }
            }
        }

        impl From<Action> for wit::Action {
            fn from(action: Action) -> Self {
                match action { $(Action::$variant => Self::$variant,)* }
            }
        }
    };
}

convert_actions!(Add Update Delete UpdateLabel UpdateAnnotation UpdateTaint UpdateAllocatable UpdateCondition);

fn each<A, B>(list: Vec<A>, convert: impl FnMut(A) -> B) -> Vec<B> {
    list.into_iter().map(convert).collect()
}

pub(crate) fn declarations(
    wit::Declarations { resources, events, pods, pod_fields }: wit::Declarations,
) -> core::Declarations {
    let resources = each(resources, |wit::ResourceType { name, version, kind, namespaced, indexes, fields }| {
        let indexes = each(indexes, |wit::Index { name, fields }| core::Index { name, fields });
        core::ResourceType { name, version, kind, namespaced, indexes, fields }
    });
    let events =
        each(events, |wit::Event { resource, actions }| core::Event { resource, actions: each(actions, Into::into) });
    let pods = pods.map(|wit::Concerns { claims, annotation_prefixes }| core::Concerns { claims, annotation_prefixes });
    core::Declarations { resources, events, pods, pod_fields }
}

pub(crate) fn verdict(verdict: wit::Verdict) -> Verdict {
    match verdict {
        wit::Verdict::Skip => Verdict::Skip,
        wit::Verdict::Hold(reason) => Verdict::Hold(reason),
        wit::Verdict::Proceed(wit::Plan { reads, filters, scores, candidates, summary }) => {
            Verdict::Proceed(core::Plan { reads: node_keys(reads), filters, scores, candidates, summary })
        }
    }
}

pub(crate) fn finding(wit::Finding { claim, is_copy, effect, basis, evidence }: wit::Finding) -> core::Finding {
    let effect = match effect {
        wit::Effect::Held => Effect::Held,
        wit::Effect::Required(nodes) => Effect::Required(constraint(nodes)),
        wit::Effect::Preferred(preference) => Effect::Preferred(preference.weight, constraint(preference.constraint)),
        wit::Effect::Ignored => Effect::Ignored,
        wit::Effect::Unknown => Effect::Unknown,
    };
    let link = |wit::Link { kind, namespace, name, note }| core::Link { kind, namespace, name, note };
    let evidence = evidence.map(|wit::Evidence { links, source, place, rule, advice }| core::Evidence {
        links: each(links, link),
        source: source.map(link),
        place,
        rule,
        advice,
    });
    let basis = match basis {
        wit::Basis::Known => core::Basis::Known,
        wit::Basis::Configured => core::Basis::Configured,
        wit::Basis::Guess => core::Basis::Guess,
    };
    core::Finding { claim, is_copy, effect, basis, evidence: evidence.unwrap_or_default() }
}

fn constraint(constraint: wit::Constraint) -> Constraint {
    Constraint::Nodes(match constraint {
        wit::Constraint::Labels(terms) => NodeSet::Labels(each(terms, |term| each(term, requirement).into())),
        wit::Constraint::Names(names) => NodeSet::Names(names),
        wit::Constraint::Except(wit::ExcludedNodes { permanent, temporary }) => {
            NodeSet::Except { permanent, temporary }
        }
        wit::Constraint::Opaque(opaque) => {
            return Constraint::Opaque { state: opaque.state, reads: node_keys(opaque.reads) };
        }
    })
}

fn requirement(wit::Requirement { key, operator, values }: wit::Requirement) -> Requirement {
    let operator = match operator {
        wit::Operator::IsIn => Operator::In,
        wit::Operator::NotIn => Operator::NotIn,
        wit::Operator::Exists => Operator::Exists,
        wit::Operator::DoesNotExist => Operator::DoesNotExist,
        wit::Operator::Gt => Operator::Gt,
        wit::Operator::Lt => Operator::Lt,
    };
    Requirement { key, operator: Some(operator), values: values.into() }
}

fn node_keys(wit::NodeKeys { name, labels, annotations }: wit::NodeKeys) -> NodeKeys {
    NodeKeys { name, labels, annotations }
}

pub(crate) fn subject(question: Question) -> wit::Subject {
    match question {
        Question::Claim { json, beside } => {
            wit::Subject::Claim(wit::ClaimSubject { claim: json.into(), beside: beside.into() })
        }
        Question::Snapshot { namespace, name, class } => wit::Subject::Snapshot(wit::SnapshotSubject {
            namespace: namespace.into(),
            name: name.into(),
            class: class.into(),
        }),
        Question::SnapshotContent(name) => wit::Subject::SnapshotContent(name.into()),
        Question::Volume(name) => wit::Subject::Volume(name.into()),
        Question::Class { name, is_clone, topology_keys } => {
            wit::Subject::Class(wit::ClassSubject { name: name.into(), is_clone, topology_keys: topology_keys.into() })
        }
    }
}

pub(crate) fn batch(core::NodeBatch { keys, text, lengths }: &core::NodeBatch) -> wit::Batch {
    wit::Batch {
        labels: keys.labels.clone(),
        annotations: keys.annotations.clone(),
        text: text.clone(),
        lengths: lengths.clone(),
    }
}

pub(crate) fn node(keys: &NodeKeys, node: &berth_model::Node) -> wit::Node {
    let mut values = keys.values(node);
    let name = values.next().flatten().unwrap_or_default().into();
    let mut present = |keys: &[String]| {
        keys.iter().zip(&mut values).filter_map(|(key, value)| Some((key.clone(), value?.into()))).collect()
    };
    wit::Node { name, labels: present(&keys.labels), annotations: present(&keys.annotations) }
}
