//! A rule behind the WIT. It only converts. Nothing here is for use outside [`guest!`](crate::guest).

mod decision;

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use berth::scheduler::cluster;
use exports::berth::scheduler::hooks as wit;

use crate::assessment::Assessment;
use crate::cluster::Host;
use crate::config::configured;
use crate::pair::ask;
use crate::plan::Plan;
use crate::resource::{Index, merged};
use crate::{ClaimUser, Link, Node, Pod, Resource, Result, Rule, Subject};

wit_bindgen::generate!({ path: "../wit", world: "guest", pub_export_macro: true });

/// A static cannot be generic, but a guest has only one type of rule.
type Erased = Rc<dyn Any>;

thread_local! {
    static RULE: RefCell<Option<Erased>> = const { RefCell::new(None) };
    /// The state last decoded and its plan, since every batch of a cycle comes with the same one.
    static LAST_PLAN: RefCell<Option<(Vec<u8>, Erased)>> = const { RefCell::new(None) };
}

pub struct Exports<R>(PhantomData<R>);

impl<R: Rule> wit::Guest for Exports<R> {
    fn configure(config: String) -> Result<wit::Declarations> {
        let rule = configured::<R>(&config)?;
        let index = |Index { name, fields }| wit::Index { name, fields };
        let resource = |Resource { name, version, kind, namespaced, indexes, fields }| {
            let indexes = indexes.into_iter().map(index).collect();
            wit::ResourceType { name, version, kind, namespaced, indexes, fields }
        };
        let (resources, pods): (Vec<_>, _) =
            (merged(rule.resources()).into_iter().map(resource).collect(), rule.pods());
        let concerns = wit::Concerns { claims: pods.claims, annotation_prefixes: pods.annotation_prefixes };
        RULE.set(Some(Rc::new(rule)));
        let events = events(&resources);
        Ok(wit::Declarations { resources, events, pods: (!pods.all).then_some(concerns), pod_fields: pods.fields })
    }

    fn pre_filter(pod: Vec<u8>, with_evidence: bool) -> Result<wit::Decision> {
        let pod = Pod::new(&pod)?;
        let start = || [Link::new("Pod", &pod.metadata.namespace, &pod.metadata.name, "")];
        decision::of(assess::<R>(&pod)?, with_evidence.then(start).as_ref().map(|start| &start[..]))
    }

    fn locate(subject: wit::Subject) -> Result<wit::Decision> {
        let subject = match subject {
            wit::Subject::Claim(wit::ClaimSubject { claim, beside }) => {
                let claim =
                    serde_json::from_slice(&claim).map_err(|error| format!("cannot read the claim: {error}"))?;
                Subject::Claim { claim, beside }
            }
            wit::Subject::Snapshot(wit::SnapshotSubject { namespace, name, class }) => {
                Subject::Snapshot { namespace, name, class }
            }
            wit::Subject::SnapshotContent(name) => Subject::SnapshotContent(name),
            wit::Subject::Volume(name) => Subject::Volume(name),
            wit::Subject::Class(wit::ClassSubject { name, is_clone, topology_keys }) => {
                Subject::Class { name, is_clone, topology_keys }
            }
        };
        decision::of(Assessment::<R>::new(&Imports, |cluster| rule::<R>().locate(&subject, cluster))?, Some(&[]))
    }

    fn filter(state: Vec<u8>, nodes: wit::Batch) -> wit::Rejections {
        let (plan, mut reasons) = (plan::<R>(state), Vec::<&str>::new());
        let nodes = for_each(nodes, |node| {
            let Some(reason) = plan.filter(node) else { return 0 };
            let position = reasons.iter().position(|other| *other == reason).unwrap_or(reasons.len());
            if position == reasons.len() {
                reasons.push(reason);
            }
            position as u8 + 1
        });
        wit::Rejections { reasons: reasons.into_iter().map(String::from).collect(), nodes }
    }

    fn score(state: Vec<u8>, nodes: wit::Batch) -> Vec<u8> {
        let plan = plan::<R>(state);
        for_each(nodes, |node| plan.score(node))
    }

    fn node_hint(state: Vec<u8>, _: wit::Action, before: Option<wit::Node>, after: Option<wit::Node>) -> wit::Hint {
        hint(plan::<R>(state).gains_node(before.map(from_wit).as_ref(), after.map(from_wit).as_ref()))
    }

    /// Comparing with the last attempt, not with the moment before the change, stays right when
    /// the look-ups already see later changes.
    fn object_hint(state: Vec<u8>, pod: Vec<u8>, _: wit::Change) -> Result<wit::Hint> {
        Ok(hint(assess::<R>(&Pod::new(&pod)?)?.plan().is_looser_than(&plan(state))))
    }
}

/// Any change to what a rule reads may help. Hosts ask only about the objects that were read for a pod.
fn events(resources: &[wit::ResourceType]) -> Vec<wit::Event> {
    use wit::Action::{Add, Delete, Update, UpdateAnnotation, UpdateLabel, UpdateTaint};
    let event = |resource: &str, actions: &[_]| wit::Event { resource: resource.into(), actions: actions.into() };
    // Taints are listed because kube-scheduler would otherwise add them itself, with no hint.
    let own = [event("nodes", &[Add, UpdateLabel, UpdateTaint, UpdateAnnotation]), event("pods", &[Update])];
    own.into_iter().chain(resources.iter().map(|resource| event(&resource.name, &[Add, Update, Delete]))).collect()
}

fn rule<R: Rule>() -> Rc<R> {
    RULE.with_borrow(|rule| rule.clone()?.downcast().ok()).expect("the host calls configure first")
}

fn assess<R: Rule>(pod: &Pod) -> Result<Assessment<R>> {
    Assessment::new(&Imports, |cluster| ask(&*rule::<R>(), pod, cluster))
}

/// Only a faulty host can alter the state, and a trap tells it so.
fn plan<R: Rule>(state: Vec<u8>) -> Rc<Plan<R>> {
    LAST_PLAN.with_borrow_mut(|last| {
        let same = last.as_ref().filter(|(last_state, _)| *last_state == state);
        same.and_then(|(_, plan)| plan.clone().downcast().ok()).unwrap_or_else(|| {
            let plan = Rc::new(Plan::decode(&state).expect("the state is one that the guest returned"));
            *last = Some((state, plan.clone()));
            plan
        })
    })
}

/// One node's strings serve for all, since allocating them would take longer than judging the node.
fn for_each(nodes: wit::Batch, mut judge: impl FnMut(&Node) -> u8) -> Vec<u8> {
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

fn hint(helps: bool) -> wit::Hint {
    if helps { wit::Hint::Queue } else { wit::Hint::Skip }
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

    fn is_served(&self, resource: &str) -> Result<bool> {
        cluster::is_served(resource)
    }

    fn users_of_claim(&self, namespace: &str, claim: &str) -> Result<Vec<ClaimUser>> {
        let users = cluster::users_of_claim(namespace, claim)?.into_iter();
        Ok(users.map(|cluster::ClaimUser { pod, node }| ClaimUser { pod, node }).collect())
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: u32) -> Result<Option<Vec<String>>> {
        cluster::nodes_with_label(key, value, limit)
    }
}
