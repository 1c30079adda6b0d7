//! A rule behind the WIT. It only converts. Nothing here is for use outside [`guest!`](crate::guest).

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use berth::scheduler::cluster;
use exports::berth::scheduler::hooks as wit;

use crate::assessment::Assessment;
use crate::cluster::Host;
use crate::config::configured;
use crate::plan::Plan;
use crate::resource::{Index, merged};
use crate::{Cluster, Effect, Finding, Link, Node, Pod, Resource, Result, Rule};

wit_bindgen::generate!({
    path: ["../wit", "../wit/gate", "../wit/bulk"],
    inline: "package berth:sdk;
        world guest {
            include berth:scheduler/plugin@0.1.0;
            include berth:gate/gate@0.1.0;
            include berth:bulk/bulk@0.1.0;
        }",
    world: "berth:sdk/guest",
    generate_all,
    pub_export_macro: true,
});

mod bulk;
mod gate;

/// A static cannot be generic, but a guest has only one type of rule.
type Erased = Rc<dyn Any>;

thread_local! {
    static RULE: RefCell<Option<Erased>> = const { RefCell::new(None) };
    /// The state last decoded and its plan, since every node of a cycle comes with the same one.
    static LAST_PLAN: RefCell<Option<(Vec<u8>, Erased)>> = const { RefCell::new(None) };
}

pub struct Exports<R>(PhantomData<R>);

impl<R: Rule> wit::Guest for Exports<R> {
    fn configure(config: String) -> Result<()> {
        RULE.set(Some(Rc::new(configured::<R>(&config)?)));
        Ok(())
    }

    fn resources() -> Vec<wit::ResourceType> {
        let index = |Index { name, fields }| wit::Index { name, fields };
        let resource = |Resource { name, version, kind, namespaced, indexes, .. }| {
            let indexes = indexes.into_iter().map(index).collect();
            wit::ResourceType { name, version, kind, namespaced, indexes }
        };
        merged(rule::<R>().resources()).into_iter().map(resource).collect()
    }

    /// Any change to what a rule reads may help. Hosts ask only about the objects that were read for a pod.
    fn events() -> Vec<wit::Event> {
        use wit::Action::{Add, Delete, Update, UpdateAnnotation, UpdateLabel, UpdateTaint};
        let event = |resource: &str, actions: &[_]| wit::Event { resource: resource.into(), actions: actions.into() };
        // Taints are listed because kube-scheduler would otherwise add them itself, with no hint.
        let own = [event("nodes", &[Add, UpdateLabel, UpdateTaint, UpdateAnnotation]), event("pods", &[Update])];
        let read = Self::resources().into_iter().map(|resource| event(&resource.name, &[Add, Update, Delete]));
        own.into_iter().chain(read).collect()
    }

    fn pods() -> Option<wit::Concerns> {
        let pods = rule::<R>().pods();
        (!pods.all).then_some(wit::Concerns { claims: pods.claims, annotation_prefixes: pods.annotation_prefixes })
    }

    fn pre_filter(pod: Vec<u8>) -> Result<wit::Decision> {
        let assessment = assess::<R>(&Pod::new(&pod)?)?;
        let plan = assessment.plan();
        let (filters, scores) = (!plan.required.is_empty(), !plan.preferred.is_empty());
        let verdict = match assessment.hold() {
            Some(reason) => wit::Verdict::Hold(reason),
            None if !filters && !scores => wit::Verdict::Skip,
            None => wit::Verdict::Proceed(wit::Plan {
                reads: node_keys(&plan),
                filters,
                scores,
                candidates: plan.candidates(&Cluster::new(&Imports)),
                summary: assessment.summary(),
            }),
        };
        Ok(wit::Decision { verdict, state: plan.encode()?, warnings: assessment.warnings })
    }

    fn filter(state: Vec<u8>, node: wit::Node) -> Option<String> {
        plan::<R>(state).filter(&from_wit(node)).map(String::from)
    }

    fn score(state: Vec<u8>, node: wit::Node) -> u8 {
        plan::<R>(state).score(&from_wit(node))
    }

    fn node_hint(state: Vec<u8>, _: wit::Action, before: Option<wit::Node>, after: Option<wit::Node>) -> wit::Hint {
        hint(plan::<R>(state).gains_node(before.map(from_wit).as_ref(), after.map(from_wit).as_ref()))
    }

    /// Comparing with the last attempt, not with the moment before the change, stays right when
    /// the look-ups already see later changes.
    fn object_hint(state: Vec<u8>, pod: Vec<u8>, _: wit::Change) -> Result<wit::Hint> {
        Ok(hint(assess::<R>(&Pod::new(&pod)?)?.plan().is_looser_than(&plan(state))))
    }

    fn explain(pod: Vec<u8>) -> Result<Vec<wit::Chain>> {
        let pod = Pod::new(&pod)?;
        let start = Link::new("Pod", &pod.metadata.namespace, &pod.metadata.name, "");
        assess::<R>(&pod)?.findings.into_iter().map(|finding| chain::<R>(&start, finding)).collect()
    }
}

fn rule<R: Rule>() -> Rc<R> {
    RULE.with_borrow(|rule| rule.clone()?.downcast().ok()).expect("the host calls configure first")
}

fn assess<R: Rule>(pod: &Pod) -> Result<Assessment<R>> {
    Assessment::new(&*rule::<R>(), pod, &Imports)
}

/// Only a faulty host can alter the state, and a trap tells it so.
fn plan<R: Rule>(state: Vec<u8>) -> Rc<Plan<R>> {
    LAST_PLAN.with_borrow_mut(|last| {
        let same = last.as_ref().filter(|(last_state, _)| *last_state == state);
        same.and_then(|(_, plan)| plan.clone().downcast().ok()).unwrap_or_else(|| {
            let plan = Rc::new(Plan::decode(&state).expect("the state is one that pre-filter returned"));
            *last = Some((state, plan.clone()));
            plan
        })
    })
}

/// The plan that accepts just the nodes that satisfy one limit.
fn requiring<R: Rule>(limit: &R::Limit) -> Plan<R> {
    Plan { required: vec![limit.clone()], ..Plan::default() }
}

fn hint(helps: bool) -> wit::Hint {
    if helps { wit::Hint::Queue } else { wit::Hint::Skip }
}

fn node_keys<R: Rule>(plan: &Plan<R>) -> wit::NodeKeys {
    let keys = plan.reads();
    let (labels, annotations) = (Vec::from_iter(keys.labels), Vec::from_iter(keys.annotations));
    wit::NodeKeys { name: keys.name, labels, annotations }
}

fn chain<R: Rule>(start: &Link, finding: Finding<R::Limit>) -> Result<wit::Chain> {
    let (effect, limit) = match &finding.effect {
        Effect::Required(limit) => (wit::Effect::Required, Some(limit)),
        Effect::Preferred { limit, .. } => (wit::Effect::Preferred, Some(limit)),
        Effect::Ignored => (wit::Effect::Ignored, None),
        Effect::Held => (wit::Effect::Held, None),
    };
    let probe = match limit.map(requiring::<R>) {
        Some(plan) => Some(wit::Probe { state: plan.encode()?, reads: node_keys(&plan) }),
        None => None,
    };
    let link = |Link { kind, namespace, name, note }| wit::Link { kind, namespace, name, note };
    let links = [start.clone()].into_iter().chain(finding.links).map(link).collect();
    Ok(wit::Chain { links, effect, place: finding.place, rule: finding.reason, advice: finding.advice, probe })
}

fn from_wit(wit::Node { name, labels, annotations }: wit::Node) -> Node {
    let present = |entries: Vec<_>| entries.into_iter().map(|(key, value)| (key, Some(value))).collect();
    Node { name, labels: present(labels), annotations: present(annotations) }
}

struct Imports;

impl Host for Imports {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>> {
        cluster::get(resource, namespace, name)
    }

    fn find(&self, resource: &str, index: &str, key: &[&str]) -> Result<Vec<Vec<u8>>> {
        cluster::find(resource, index, &key.iter().map(|&part| part.into()).collect::<Vec<_>>())
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: u32) -> Result<Option<Vec<String>>> {
        cluster::nodes_with_label(key, value, limit)
    }
}
