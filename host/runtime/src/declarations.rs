//! Checks the resources and events that a guest declares.

use std::collections::HashSet;

use crate::{Action, Event, ResourceType};

/// The name under which a guest registers node events.
pub const NODES: &str = "nodes";
/// The name under which a guest registers the waiting pod's own update.
pub const PODS: &str = "pods";

const MAX_RESOURCES: usize = 64;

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
    pub fn covers(&self, resource: &str, action: Action) -> bool {
        let listed = |action| self.actions.contains(&action);
        self.resource == resource && (listed(action) || action.is_node_update() && listed(Action::Update))
    }
}

/// These names end up in request paths.
fn is_api_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    name.len() <= 253 && name.split('.').all(|part| !part.is_empty() && part.bytes().all(allowed))
}

pub(crate) fn check_resources(resources: &[ResourceType]) -> Result<(), String> {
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

pub(crate) fn check_events(events: &[Event], resources: &[ResourceType]) -> Result<(), String> {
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
    use crate::Index;

    fn widgets() -> ResourceType {
        let index = Index { name: "owner".into(), fields: vec![vec!["spec".into(), "owner".into()]] };
        let (name, version, kind) = ("widgets.example.com".into(), "v1".into(), "Widget".into());
        ResourceType { name, version, kind, namespaced: true, indexes: vec![index] }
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
