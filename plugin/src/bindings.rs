//! The plugin behind the WIT. It only converts.
#![expect(unsafe_code, reason = "wit-bindgen generates the calls across the component boundary")]

use std::cell::RefCell;

use berth::scheduler::cluster;
use exports::berth::scheduler::hooks as wit;

use crate::{Action, Assessment, Cluster, Config, Declared, Effect, Finding, Link, Node, Plan};

wit_bindgen::generate!({ path: "../wit", world: "plugin" });
export!(Berth);

mod gate;

thread_local! {
    static CONFIG: RefCell<Option<Config>> = const { RefCell::new(None) };
    /// The state last decoded, since every node of a cycle comes with the same one.
    static LAST_PLAN: RefCell<(Vec<u8>, Plan)> = RefCell::default();
}

struct Berth;

impl wit::Guest for Berth {
    fn configure(config: String) -> Result<(), String> {
        CONFIG.set(Some(Config::parse(&config)?));
        Ok(())
    }

    fn resources() -> Vec<wit::ResourceType> {
        let path = |field: &str| field.split('.').map(String::from).collect();
        let index = |(name, fields): (&str, Vec<&str>)| wit::Index {
            name: name.into(),
            fields: fields.into_iter().map(path).collect(),
        };
        let resource = |Declared { name, version, kind, namespaced, indexes }: Declared| wit::ResourceType {
            name: name.into(),
            version: version.into(),
            kind: kind.into(),
            namespaced,
            indexes: indexes.into_iter().map(index).collect(),
        };
        CONFIG.with_borrow(|config| config.iter().flat_map(crate::resources).map(resource).collect())
    }

    fn events() -> Vec<wit::Event> {
        let event = |(resource, actions): (&str, &[Action])| wit::Event {
            resource: resource.into(),
            actions: actions.iter().map(|&action| action.into()).collect(),
        };
        CONFIG.with_borrow(|config| config.iter().flat_map(crate::events).map(event).collect())
    }

    fn pods() -> Option<wit::Concerns> {
        Some(wit::Concerns { claims: true, annotation_prefixes: vec![berth_model::annotations::PREFIX.into()] })
    }

    fn pre_filter(pod: Vec<u8>) -> Result<wit::Decision, String> {
        let assessment = assess(&pod)?;
        let plan = assessment.plan();
        let verdict = match assessment.hold() {
            Some(reason) => wit::Verdict::Hold(reason),
            None if !plan.filters() && !plan.scores() => wit::Verdict::Skip,
            None => wit::Verdict::Proceed(wit::Plan {
                reads: node_keys(&plan),
                filters: plan.filters(),
                scores: plan.scores(),
                candidates: plan.candidates(&Host),
                summary: assessment.summary(),
            }),
        };
        Ok(wit::Decision { verdict, state: encode(&plan)?, warnings: assessment.warnings })
    }

    fn filter(state: Vec<u8>, node: wit::Node) -> Option<String> {
        with_plan(state, |plan| plan.filter(&node.into())).map(String::from)
    }

    fn score(state: Vec<u8>, node: wit::Node) -> u8 {
        with_plan(state, |plan| plan.score(&node.into()))
    }

    fn node_hint(state: Vec<u8>, _: wit::Action, before: Option<wit::Node>, after: Option<wit::Node>) -> wit::Hint {
        let (before, after) = (before.map(Node::from), after.map(Node::from));
        hint(with_plan(state, |plan| plan.gains_node(before.as_ref(), after.as_ref())))
    }

    /// Comparing with the last attempt, not with the moment before the change, stays right when
    /// the look-ups already see later changes.
    fn object_hint(state: Vec<u8>, pod: Vec<u8>, _: wit::Change) -> Result<wit::Hint, String> {
        let now = assess(&pod)?.plan();
        Ok(hint(with_plan(state, |earlier| now.is_looser_than(earlier))))
    }

    fn explain(pod: Vec<u8>) -> Result<Vec<wit::Chain>, String> {
        let Assessment { pod, findings, .. } = assess(&pod)?;
        let start = Link { kind: "Pod".into(), namespace: pod.namespace, name: pod.name, note: String::new() };
        findings.into_iter().map(|finding| chain(&start, finding)).collect()
    }
}

fn assess(pod: &[u8]) -> Result<Assessment, String> {
    CONFIG.with_borrow(|config| crate::assess(pod, &Host, config.as_ref().ok_or("the host did not call configure")?))
}

fn encode(plan: &Plan) -> Result<Vec<u8>, String> {
    serde_json::to_vec(plan).map_err(|error| error.to_string())
}

/// Only a faulty host can alter the state, and a trap tells it so.
fn with_plan<T>(state: Vec<u8>, judge: impl FnOnce(&Plan) -> T) -> T {
    LAST_PLAN.with_borrow_mut(|(last_state, plan)| {
        if *last_state != state {
            *plan = serde_json::from_slice(&state).expect("the state is one that pre-filter returned");
            *last_state = state;
        }
        judge(plan)
    })
}

fn hint(helps: bool) -> wit::Hint {
    if helps { wit::Hint::Queue } else { wit::Hint::Skip }
}

fn node_keys(plan: &Plan) -> wit::NodeKeys {
    let keys = plan.reads();
    wit::NodeKeys {
        name: keys.name,
        labels: Vec::from_iter(keys.labels),
        annotations: Vec::from_iter(keys.annotations),
    }
}

fn chain(start: &Link, finding: Finding) -> Result<wit::Chain, String> {
    let probe = match finding.probe() {
        Some(plan) => Some(wit::Probe { state: encode(&plan)?, reads: node_keys(&plan) }),
        None => None,
    };
    let effect = match finding.effect {
        Effect::Required(_) => wit::Effect::Required,
        Effect::Preferred { .. } => wit::Effect::Preferred,
        Effect::Ignored => wit::Effect::Ignored,
        Effect::Held => wit::Effect::Held,
    };
    let link = |Link { kind, namespace, name, note }| wit::Link { kind, namespace, name, note };
    let links = [start.clone()].into_iter().chain(finding.links).map(link).collect();
    Ok(wit::Chain { links, effect, place: finding.place, rule: finding.rule, advice: finding.advice, probe })
}

impl From<wit::Node> for Node {
    fn from(wit::Node { name, labels, annotations }: wit::Node) -> Self {
        Self { name, labels, annotations }
    }
}

impl From<Action> for wit::Action {
    fn from(action: Action) -> Self {
        match action {
            Action::Add => Self::Add,
            Action::Update => Self::Update,
            Action::Delete => Self::Delete,
            Action::UpdateLabel => Self::UpdateLabel,
            Action::UpdateTaint => Self::UpdateTaint,
            Action::UpdateAnnotation => Self::UpdateAnnotation,
        }
    }
}

struct Host;

impl Cluster for Host {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, String> {
        cluster::get(resource, namespace, name)
    }

    fn find(&self, resource: &str, index: &str, key: &[&str]) -> Result<Vec<Vec<u8>>, String> {
        cluster::find(resource, index, &key.iter().map(|&part| part.into()).collect::<Vec<_>>())
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: u32) -> Result<Option<Vec<String>>, String> {
        cluster::nodes_with_label(key, value, limit)
    }
}
