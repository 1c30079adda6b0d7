//! Which pods and claims the user asks about.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Result, anyhow, ensure};
use berth_cluster::{Object, Typed};
use berth_model::{Claim, LabelSelector, Metadata, Pod};

use crate::Input;
use crate::applied::Added;
use crate::kubelet::Replacements;
use crate::pinned;

/// Each kind with its API group and kubectl's short name.
const KINDS: [(&str, &str, &str); 9] = [
    ("Pod", "", "po"),
    ("PersistentVolumeClaim", "", "pvc"),
    ("StatefulSet", "apps", "sts"),
    ("Deployment", "apps", "deploy"),
    ("ReplicaSet", "apps", "rs"),
    ("DaemonSet", "apps", "ds"),
    ("ReplicationController", "", "rc"),
    ("Job", "batch", "job"),
    ("CronJob", "batch", "cj"),
];

#[derive(Clone)]
pub struct Name {
    kind: &'static str,
    name: String,
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (written, name) = text.split_once('/').unwrap_or(("pod", text));
        let lower = written.to_lowercase();
        let (word, in_group) = lower.split_once('.').map_or((&*lower, None), |(word, group)| (word, Some(group)));
        let known = KINDS.iter().find(|(kind, group, short)| {
            (word == *short || kind.eq_ignore_ascii_case(word.strip_suffix('s').unwrap_or(word)))
                && in_group.is_none_or(|stated| stated.trim_start_matches("v1.") == *group)
        });
        let kinds = || KINDS.map(|(kind, ..)| kind.to_lowercase()).join(", ");
        let (kind, ..) = known.ok_or_else(|| format!("the kind {written:?} is not one of {}", kinds()))?;
        Ok(Self { kind, name: name.into() })
    }
}

impl Name {
    fn takes(&self, object: &Object) -> bool {
        let metadata = object.metadata();
        self.kind == object.kind().name && self.name == metadata.name
            || object.kind() == Pod::KIND && metadata.controllers().any(|owner| owner == (self.kind, &self.name))
    }

    fn describe(&self) -> String {
        match self.kind {
            "Pod" => format!("pod {}", self.name),
            "PersistentVolumeClaim" => format!("claim {}", self.name),
            workload => format!("pod of {workload} {}", self.name),
        }
    }
}

pub struct Subjects<'a> {
    pub pods: Vec<&'a Object>,
    pub claims: Vec<&'a Claim>,
    /// Whether each of the claims is to be shown, and not only those that something is wrong with.
    pub are_named: bool,
    /// Whether they were given as arguments, and so are shown even if one of the pods mounts them.
    pub has_names: bool,
}

impl<'a> Subjects<'a> {
    pub fn choose(
        input: &'a Input,
        names: &[Name],
        selector: Option<&LabelSelector>,
        added: Option<&Added>,
    ) -> Result<Self> {
        let cluster = &input.cluster;
        let place =
            input.namespace.as_ref().map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
        let all = cluster.objects(&Pod::KIND.resource).chain(cluster.objects(&Claim::KIND.resource)).map(AsRef::as_ref);
        let is_in_scope =
            |object: &&Object| added.map_or_else(|| input.covers(object.metadata()), |added| added.has(object));
        let mut objects: Vec<&Object> = all.filter(is_in_scope).collect();
        ensure!(added.is_none() || !objects.is_empty(), "--with adds no pod and no claim");

        for name in names {
            if !objects.iter().any(|object| name.takes(object)) {
                let kind = if name.kind == Claim::KIND.name { Claim::KIND } else { Pod::KIND };
                let namespace = input.namespace.as_deref().unwrap_or_default();
                cluster.check_readable_in(&kind.resource, namespace).map_err(|reason| anyhow!(reason))?;
                let place = if added.is_some() { "what --with adds" } else { &place };
                return Err(anyhow!("there is no {} in {place}", name.describe()));
            }
        }
        objects.retain(|object| names.is_empty() || names.iter().any(|name| name.takes(object)));
        if let Some(selector) = selector {
            objects.retain(|object| selector.matches(&object.metadata().labels));
            ensure!(!objects.is_empty(), "no pod or claim in {place} matches {selector}");
        }

        let are_named = !names.is_empty() || added.is_some();
        if !are_named && input.namespace.is_none() {
            cluster
                .check_readable(&Pod::KIND.resource)
                .map_err(|reason| anyhow!("{reason}; ask about one namespace with -n"))?;
        }
        let replacements = LazyCell::new(|| Replacements::new(cluster));
        let is_asked = |pod: &'a Pod| {
            are_named
                || pod.is_pending()
                || pinned::is_waiting(input, pod)
                || pod.is_refused() && !replacements.have(pod)
        };
        let pods: Vec<_> = objects.iter().copied().filter(|object| object.as_typed().is_some_and(is_asked)).collect();
        let claims = objects.into_iter().filter_map(Object::as_typed::<Claim>);
        let claims = claims.filter(|claim| {
            are_named
                || !claim.is_bound()
                || claim.status.phase == "Lost"
                || berth_repair::unfilled(cluster, claim).is_some()
        });
        Ok(Self { pods, claims: claims.collect(), are_named, has_names: !names.is_empty() })
    }

    /// The namespace and name of each claim that one of the pods mounts.
    pub fn mounted(&self) -> BTreeSet<(&'a str, String)> {
        let pods = self.pods.iter().filter_map(|pod| pod.as_typed::<Pod>());
        pods.flat_map(|pod @ Pod { metadata: Metadata { namespace, .. }, .. }| {
            pod.claims().map(move |claim| (namespace.as_str(), claim.name))
        })
        .collect()
    }
}
