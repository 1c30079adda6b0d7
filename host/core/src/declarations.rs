//! What a guest asks of its host.

use std::collections::HashSet;

use berth_model::Pod;
use serde::Serialize;

/// The name under which a guest registers node events.
pub const NODES: &str = "nodes";
/// The name under which a guest registers the waiting pod's own update.
pub const PODS: &str = "pods";

const MAX_RESOURCES: usize = 64;

/// The way to a field, such as `["spec", "csi", "driver"]`.
pub type FieldPath = Vec<String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declarations {
    pub resources: Vec<ResourceType>,
    pub events: Vec<Event>,
    /// The pods to ask the guest about. `None` means all.
    pub pods: Option<Concerns>,
    /// The fields that the guest reads of those pods. `None` if it does not say.
    pub pod_fields: Option<Vec<FieldPath>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ResourceType {
    pub name: String,
    pub version: String,
    pub kind: String,
    pub namespaced: bool,
    pub indexes: Vec<Index>,
    /// The fields that the guest reads beyond those that hosts do. `None` if it does not say.
    pub fields: Option<Vec<FieldPath>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Index {
    pub name: String,
    pub fields: Vec<FieldPath>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub resource: String,
    pub actions: Vec<Action>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Concerns {
    pub claims: bool,
    pub annotation_prefixes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Add,
    Update,
    Delete,
    UpdateLabel,
    UpdateAnnotation,
    UpdateTaint,
    UpdateAllocatable,
    UpdateCondition,
}

impl Declarations {
    pub fn check(&self) -> Result<(), String> {
        check_resources(&self.resources).and(check_events(&self.events, &self.resources))
    }

    pub fn resource(&self, name: &str) -> Option<&ResourceType> {
        self.resources.iter().find(|declared| declared.name == name)
    }

    pub fn registers(&self, resource: &str, action: Action) -> bool {
        self.events.iter().any(|event| event.covers(resource, action))
    }

    /// Whether the guest wants to be asked about the pod.
    pub fn concern(&self, pod: &Pod) -> bool {
        self.concern_apart_from_claims(pod)
            || self.pods.as_ref().is_some_and(|it| it.claims) && pod.claims().next().is_some()
    }

    /// Whether it would want that even if the pod had no claims.
    pub fn concern_apart_from_claims(&self, pod: &Pod) -> bool {
        self.pods.as_ref().is_none_or(|concerns| pod.metadata.annotations.iter().any(|(key, _)| concerns.cover(key)))
    }
}

impl Concerns {
    /// Whether an annotation of this key makes a pod one of them.
    pub fn cover(&self, key: &str) -> bool {
        self.annotation_prefixes.iter().any(|prefix| key.starts_with(prefix))
    }
}

impl Action {
    /// Its name in the WIT.
    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::UpdateLabel => "update-label",
            Self::UpdateAnnotation => "update-annotation",
            Self::UpdateTaint => "update-taint",
            Self::UpdateAllocatable => "update-allocatable",
            Self::UpdateCondition => "update-condition",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        use Action::*;
        [Add, Update, Delete, UpdateLabel, UpdateAnnotation, UpdateTaint, UpdateAllocatable, UpdateCondition]
            .into_iter()
            .find(|action| action.name() == name)
    }

    fn is_node_update(self) -> bool {
        !matches!(self, Self::Add | Self::Update | Self::Delete)
    }
}

impl Event {
    fn covers(&self, resource: &str, action: Action) -> bool {
        let listed = |action| self.actions.contains(&action);
        self.resource == resource && (listed(action) || action.is_node_update() && listed(Action::Update))
    }
}

/// These names end up in request paths.
fn is_api_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    name.len() <= 253 && name.split('.').all(|part| !part.is_empty() && part.bytes().all(allowed))
}

fn check_resources(resources: &[ResourceType]) -> Result<(), String> {
    if resources.len() > MAX_RESOURCES {
        return Err(format!("{} resources, where the limit is {MAX_RESOURCES}", resources.len()));
    }
    let mut names = HashSet::new();
    for ResourceType { name, version, kind, indexes, .. } in resources {
        if let Some(bad) = [name, version, kind].into_iter().find(|part| !is_api_name(part)) {
            return Err(format!("{bad:?} is no name of a resource, version or kind"));
        }
        if !names.insert(name) {
            return Err(format!("the resource {name} is declared twice"));
        }
        let mut index_names = HashSet::new();
        for index in indexes {
            if !index_names.insert(&index.name) {
                return Err(format!("the index {:?} of {name} is declared twice", index.name));
            }
            if index.fields.is_empty() || index.fields.iter().any(Vec::is_empty) {
                return Err(format!("the index {:?} of {name} lacks a field", index.name));
            }
        }
    }
    Ok(())
}

fn check_events(events: &[Event], resources: &[ResourceType]) -> Result<(), String> {
    for Event { resource, actions } in events.iter().filter(|event| event.resource != NODES) {
        if resource != PODS && !resources.iter().any(|declared| declared.name == *resource) {
            return Err(format!("an event for {resource:?}, which is no declared resource"));
        }
        if let Some(action) = actions.iter().find(|action| action.is_node_update()) {
            return Err(format!("the action {} is for nodes, not {resource}", action.name()));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widgets() -> ResourceType {
        let index = Index { name: "owner".into(), fields: vec![vec!["spec".into(), "owner".into()]] };
        let (name, version, kind) = ("widgets.example.com".into(), "v1".into(), "Widget".into());
        ResourceType { name, version, kind, namespaced: true, indexes: vec![index], fields: None }
    }

    #[test]
    fn a_senseless_resource_is_refused() {
        let index = widgets().indexes.remove(0);
        assert_eq!(check_resources(&[widgets()]), Ok(()));
        for (resources, fault) in [
            (vec![widgets(), widgets()], "declared twice"),
            (vec![ResourceType { name: "../secrets".into(), ..widgets() }], "no name of a resource"),
            (vec![ResourceType { indexes: vec![index.clone(), index.clone()], ..widgets() }], "declared twice"),
            (vec![ResourceType { indexes: vec![Index { fields: Vec::new(), ..index }], ..widgets() }], "lacks a field"),
        ] {
            assert!(check_resources(&resources).unwrap_err().contains(fault), "{fault}");
        }
    }

    #[test]
    fn an_event_needs_a_declared_resource_and_an_action_that_it_has() {
        let check = |resource: &str, action| {
            check_events(&[Event { resource: resource.into(), actions: vec![action] }], &[widgets()])
        };
        assert_eq!(check("widgets.example.com", Action::Add), Ok(()));
        assert!(check("gadgets", Action::Add).unwrap_err().contains("no declared resource"));
        assert!(check(PODS, Action::UpdateTaint).unwrap_err().contains("is for nodes"));
    }
}
