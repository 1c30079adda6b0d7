//! What a guest concludes about a pod, a claim or some data.

use berth_model::NodeSet;
use serde::Serialize;

use crate::NodeKeys;

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// The name of the claim that it is about, if any.
    pub claim: Option<String>,
    /// The claim must be filled from its source, and so must not be bound to an Available volume.
    pub is_copy: bool,
    pub effect: Effect,
    pub basis: Basis,
    /// Empty unless the host asked for it.
    pub evidence: Evidence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// The built-in guest knows drivers from its table.
    #[serde(rename = "table")]
    Known,
    Configured,
    Guess,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Held,
    Required(Constraint),
    Preferred(u8, Constraint),
    Ignored,
    /// Where the data is may matter, but the guest cannot tell.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constraint {
    Nodes(NodeSet),
    /// The nodes that the guest's filter accepts with this state.
    Opaque {
        state: Vec<u8>,
        reads: NodeKeys,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    pub links: Vec<Link>,
    /// The claim or snapshot that is copied.
    pub source: Option<Link>,
    pub place: String,
    pub rule: String,
    pub advice: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Link {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub note: String,
}

impl Finding {
    pub fn constraint(&self) -> Option<&Constraint> {
        match &self.effect {
            Effect::Required(constraint) | Effect::Preferred(_, constraint) => Some(constraint),
            Effect::Held | Effect::Ignored | Effect::Unknown => None,
        }
    }

    pub fn preferred(&self) -> Option<&Constraint> {
        self.constraint().filter(|_| matches!(self.effect, Effect::Preferred(..)))
    }

    pub fn required(&self) -> Option<&Constraint> {
        self.constraint().filter(|_| matches!(self.effect, Effect::Required(_)))
    }
}

impl Constraint {
    /// `None` if only the guest's filter understands the constraint.
    pub fn nodes(&self) -> Option<&NodeSet> {
        if let Self::Nodes(nodes) = self { Some(nodes) } else { None }
    }
}
