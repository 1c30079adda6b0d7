//! Runs rules natively, in an ordinary `cargo test`. To test how pods are woken, use `berth simulate`.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::assessment::Assessment;
use crate::cluster::Host;
use crate::config::configured;
use crate::pair::ask;
use crate::plan::Plan;
use crate::resource::merged;
use crate::{ClaimUser, Cluster, Node, NodeKeys, Pod, Resource, Result, Rule};

/// A rule and some objects. Like a real host, it shows the rule only the resources and node keys that it declares.
pub struct FakeCluster<R> {
    rule: R,
    resources: Vec<Resource>,
    objects: Vec<Value>,
}

/// What the rule makes of a pod.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Why the pod is held, if it is.
    pub hold: Option<String>,
    /// The names of the nodes that pass, the highest score first.
    pub nodes: Vec<String>,
    /// What the pod's status would say if no node fitted.
    pub summary: String,
    /// See [`Cluster::warn`].
    pub warnings: Vec<String>,
}

impl<R: Rule> FakeCluster<R> {
    /// An empty cluster, and the rule with this configuration.
    pub fn new(config: &str) -> Result<Self> {
        let rule: R = configured(config)?;
        Ok(Self { resources: merged(rule.resources()), rule, objects: Vec::new() })
    }

    /// Adds a node or another object. It needs its `kind`.
    pub fn with(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    /// Makes one attempt to schedule a pod.
    pub fn schedule(&self, pod: &Value) -> Result<Outcome> {
        let pod = pod.to_string();
        let assessment = Assessment::<R>::new(self, |cluster| ask(&self.rule, &Pod::new(pod.as_bytes())?, cluster))?;
        let plan = Plan::<R>::decode(&assessment.plan().encode()?)?;
        if plan.required != assessment.plan().required || plan.preferred != assessment.plan().preferred {
            return Err("a limit is not the same after it is written as JSON and read back".into());
        }
        let (keys, candidates) = (plan.reads(), plan.candidates(&Cluster::new(self)));
        let mut passing = Vec::new();
        for object in self.of_kind("Node") {
            let (name, node) = (text(object, "name").to_owned(), project(object, &keys));
            if !plan.held
                && candidates.as_ref().is_none_or(|names| names.contains(&name))
                && plan.filter(&node).is_none()
            {
                passing.push((Reverse(plan.score(&node)), name));
            }
        }
        passing.sort();
        let nodes = passing.into_iter().map(|(_, name)| name).collect();
        Ok(Outcome { hold: assessment.hold(), nodes, summary: assessment.summary(), warnings: assessment.warnings })
    }

    fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |object| object["kind"] == kind)
    }

    fn declared(&self, resource: &str) -> Result<&Resource> {
        let found = self.resources.iter().find(|declared| declared.name == resource);
        found.ok_or_else(|| format!("no rule declares the resource {resource}"))
    }
}

impl<R: Rule> Host for FakeCluster<R> {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let mut objects = self.of_kind(&self.declared(resource)?.kind);
        let found = objects.find(|object| text(object, "namespace") == namespace && text(object, "name") == name);
        Ok(found.map(|object| object.to_string().into()))
    }

    fn find(&self, resource: &str, index: &str, key: &[&str]) -> Result<Vec<Vec<u8>>> {
        let declared = self.declared(resource)?;
        let index =
            declared.indexes.iter().find(|declared| declared.name == index).ok_or("no rule declares that index")?;
        let has_key = |object: &&Value| {
            let parts = index.fields.iter().map(|path| path.iter().fold(*object, |value, step| &value[step]));
            parts.map(|part| part.as_str().unwrap_or_default()).eq(key.iter().copied())
        };
        Ok(self.of_kind(&declared.kind).filter(has_key).map(|object| object.to_string().into()).collect())
    }

    fn is_served(&self, resource: &str) -> Result<bool> {
        self.declared(resource).map(|_| true)
    }

    fn users_of_claim(&self, namespace: &str, claim: &str) -> Result<Vec<ClaimUser>> {
        let user = |object| {
            let pod = berth_model::Pod::deserialize(object).ok()?;
            let node = self.of_kind("Node").find(|node| text(node, "name") == pod.spec.node_name)?;
            let mounts_it = pod.metadata.namespace == namespace && pod.claims().any(|mounted| mounted.name == claim);
            let is_user = mounts_it && pod.is_active_on(&berth_model::Node::deserialize(node).ok()?);
            is_user.then_some(ClaimUser { pod: pod.metadata.name, node: pod.spec.node_name })
        };
        Ok(self.of_kind("Pod").filter_map(user).collect())
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: u32) -> Result<Option<Vec<String>>> {
        let nodes = self.of_kind("Node").filter(|node| node["metadata"]["labels"][key] == value);
        let names: Vec<_> = nodes.map(|node| text(node, "name").into()).collect();
        Ok((names.len() <= limit as usize).then_some(names))
    }
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

fn project(node: &Value, keys: &NodeKeys) -> Node {
    let pick = |field: &str, keys: &BTreeSet<String>| {
        keys.iter().map(|key| (key.clone(), node["metadata"][field][key].as_str().map(String::from))).collect()
    };
    Node {
        name: if keys.name { text(node, "name").into() } else { String::new() },
        labels: pick("labels", &keys.labels),
        annotations: pick("annotations", &keys.annotations),
    }
}
