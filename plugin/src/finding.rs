//! One conclusion about a pod, with the evidence for it.

use crate::plan::{Limit, Plan};
use crate::reader::Object;

/// One object on the way from the pod to a conclusion.
#[derive(Clone, Debug)]
pub struct Link {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub note: String,
}

impl Link {
    pub(crate) fn to<T: Object>(object: &T, note: impl Into<String>) -> Self {
        Self::named::<T>(&object.metadata().namespace, &object.metadata().name, note)
    }

    pub(crate) fn named<T: Object>(namespace: &str, name: &str, note: impl Into<String>) -> Self {
        Self::of_kind(T::RESOURCE.kind, namespace, name, note)
    }

    pub(crate) fn of_kind(kind: &str, namespace: &str, name: &str, note: impl Into<String>) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into(), note: note.into() }
    }
}

#[derive(Debug)]
pub enum Effect {
    Required(Limit),
    Preferred { weight: u32, limit: Limit },
    Ignored,
    Held,
}

#[derive(Debug)]
pub struct Finding {
    /// From the pod's claim onwards. Empty when the pod itself is the evidence.
    pub links: Vec<Link>,
    pub effect: Effect,
    pub place: String,
    /// The rule that set the effect. For a hold, its reason.
    pub rule: String,
    /// For a required limit, what the pod's status says of it.
    pub summary: String,
    pub advice: String,
}

impl Finding {
    pub(crate) fn new(links: Vec<Link>, effect: Effect, rule: impl Into<String>) -> Self {
        Self { links, effect, place: String::new(), rule: rule.into(), summary: String::new(), advice: String::new() }
    }

    pub(crate) fn held(links: Vec<Link>, reason: String, advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), ..Self::new(links, Effect::Held, reason) }
    }

    /// A plan that accepts just the nodes that satisfy this finding.
    pub fn probe(&self) -> Option<Plan> {
        match &self.effect {
            Effect::Required(limit) | Effect::Preferred { limit, .. } => {
                Some(Plan { required: vec![limit.clone()], ..Plan::default() })
            }
            Effect::Ignored | Effect::Held => None,
        }
    }
}
