//! One conclusion about a pod, with the evidence for it.

use crate::Object;

/// One object on the way from the pod to a conclusion.
#[derive(Clone, Debug)]
#[cfg_attr(not(target_arch = "wasm32"), expect(dead_code, reason = "only the bindings read it"))]
pub struct Link {
    pub(crate) kind: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) note: String,
}

impl Link {
    /// `note` says what the rule learnt from the object.
    pub fn to<T: Object>(object: &T, note: impl Into<String>) -> Self {
        Self::new(T::KIND, &object.metadata().namespace, &object.metadata().name, note)
    }

    /// For an object that is missing, or that has no type of its own.
    pub fn new(kind: &str, namespace: &str, name: &str, note: impl Into<String>) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into(), note: note.into() }
    }
}

/// What a finding means for the pod.
#[derive(Debug)]
#[non_exhaustive]
pub enum Effect<L> {
    /// Only the nodes that satisfy the limit will do.
    Required(L),
    /// A node's score is the share of all weight that it earns.
    Preferred {
        /// From 1 to 100.
        weight: u32,
        /// What a node must satisfy to earn it.
        limit: L,
    },
    /// Nothing is ruled out, and `berth explain` says why.
    Ignored,
    /// Where the data is may matter, but the rule cannot tell. Nothing is ruled out, and `berth explain` warns.
    Unknown,
    /// The pod waits.
    Held,
}

/// A conclusion about a pod. `berth explain` shows all of it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finding<L> {
    /// The evidence, from the pod onwards. Empty when that is the pod itself.
    pub links: Vec<Link>,
    /// What it means for the pod.
    pub effect: Effect<L>,
    /// Why it has that effect. A held pod's status shows this.
    pub reason: String,
    /// The nodes that the limit stands for, in words, such as `topology.kubernetes.io/zone=a`.
    pub place: String,
    /// What the pod's status says of a required limit when no node fits, if not the reason.
    pub summary: String,
    /// What a person can do if this keeps the pod waiting, is [`Effect::Unknown`] or is a guess.
    pub advice: String,
    /// The name of the claim that it is about, if any.
    pub claim: Option<String>,
    /// The claim must be filled from its source, so hosts keep it from being bound to an Available volume.
    pub is_copy: bool,
    /// The claim or snapshot that is copied, if the rule has followed the claim that far.
    pub source: Option<Link>,
    /// What the effect rests on.
    pub basis: Basis,
}

/// What a finding's effect rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Basis {
    /// The rule knows it.
    #[default]
    Known,
    /// The user has set it.
    Configured,
    /// It is only a default for storage that the rule does not know.
    Guess,
}

impl<L> Finding<L> {
    /// Leaves the other fields empty.
    pub fn new(links: Vec<Link>, effect: Effect<L>, reason: impl Into<String>) -> Self {
        let (place, summary, advice, claim, is_copy, source, basis) = Default::default();
        Self { links, effect, reason: reason.into(), place, summary, advice, claim, is_copy, source, basis }
    }

    /// Sets [`Self::place`].
    pub fn with_place(self, place: impl Into<String>) -> Self {
        Self { place: place.into(), ..self }
    }

    /// Sets [`Self::summary`].
    pub fn with_summary(self, summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), ..self }
    }

    /// Sets [`Self::advice`].
    pub fn with_advice(self, advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), ..self }
    }

    pub(crate) fn map<M>(self, wrap: fn(L) -> M) -> Finding<M> {
        let Self { links, effect, reason, place, summary, advice, claim, is_copy, source, basis } = self;
        let effect = match effect {
            Effect::Required(limit) => Effect::Required(wrap(limit)),
            Effect::Preferred { weight, limit } => Effect::Preferred { weight, limit: wrap(limit) },
            Effect::Ignored => Effect::Ignored,
            Effect::Unknown => Effect::Unknown,
            Effect::Held => Effect::Held,
        };
        Finding { links, effect, reason, place, summary, advice, claim, is_copy, source, basis }
    }
}
