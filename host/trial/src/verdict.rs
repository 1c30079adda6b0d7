//! What follows from where each copy ended.

use berth_model::{Node, Volume};

use crate::claims::State;

/// What became of one claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Its volume can be reached from the node that was asked for.
    Made,
    /// It was made, but out of that node's reach.
    MadeElsewhere,
    /// The driver has refused, in these words.
    Refused(String),
    /// It says nothing of the driver's abilities, for this reason.
    Unclear(String),
}

/// A clone or a restore, tried at its source and, if there is another place, away from it.
pub struct Tried {
    pub at_source: Outcome,
    pub away: Option<Outcome>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Conclusion {
    Required,
    /// Nobody has read the copy's bytes, so it may yet be empty, and `ignored` is never concluded.
    Preferred,
    /// The volumes have no topology.
    Unneeded,
    Unknown(&'static str),
}

impl Outcome {
    pub(crate) fn of(state: &State, node: &Node) -> Self {
        match state {
            State::Made(volume) if volume.is_reachable_from(&node.metadata.labels) => Self::Made,
            State::Made(_) => Self::MadeElsewhere,
            State::Failed(error, true) => Self::Refused(error.clone()),
            State::Failed(error, false) => Self::Unclear(error.clone()),
            State::Foreign(volume) => {
                Self::Unclear(format!("Kubernetes bound the claim to the existing volume {volume}"))
            }
            State::Open(None) => Self::Unclear("the driver did not answer in time".into()),
            State::Open(Some(error)) | State::FailedOnce(error) => {
                Self::Unclear(format!("no result in time; the last error was: {error}"))
            }
            State::Untouched => Self::Unclear("no provisioner took the claim up".into()),
        }
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Made => formatter.write_str("made"),
            Self::MadeElsewhere => formatter.write_str("made, but in another place than was asked for"),
            Self::Refused(error) => write!(formatter, "refused: {error}"),
            Self::Unclear(why) => write!(formatter, "not made: {why}"),
        }
    }
}

impl Tried {
    /// `control` is what became of an empty volume in the other place, which tells a broken node from a refused copy.
    pub(crate) fn conclude(&self, source: &Volume, control: Option<&Outcome>) -> Conclusion {
        match (&self.at_source, &self.away) {
            (Outcome::Made, _) if source.spec.node_affinity.required.is_none() => Conclusion::Unneeded,
            (Outcome::Made, None) => Conclusion::Unknown(
                "every node that runs the driver reaches the source, so there is no other place to try",
            ),
            (Outcome::Made, Some(Outcome::Made)) => Conclusion::Preferred,
            (Outcome::Made, _) if control != Some(&Outcome::Made) => {
                Conclusion::Unknown("the other node could not make an empty volume either")
            }
            (Outcome::Made, Some(Outcome::MadeElsewhere | Outcome::Refused(_))) => Conclusion::Required,
            (Outcome::Made, Some(Outcome::Unclear(_))) => {
                Conclusion::Unknown("the try away from the source had no clear result")
            }
            _ => Conclusion::Unknown("it could not be made even at the source, so the driver may not offer it"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_a_refusal_on_a_node_that_works_makes_the_place_required() {
        let (local, refused, unclear) =
            (json!({"required": {}}), Outcome::Refused(String::new()), Outcome::Unclear(String::new()));
        let source: Volume = from_value(json!({"spec": {"nodeAffinity": local}})).unwrap();
        for (away, control, expected) in [
            (&Outcome::Made, &Outcome::Made, Some(Conclusion::Preferred)),
            (&Outcome::MadeElsewhere, &Outcome::Made, Some(Conclusion::Required)),
            (&refused, &Outcome::Made, Some(Conclusion::Required)),
            (&refused, &refused, None),
            (&unclear, &Outcome::Made, None),
        ] {
            let found = Tried { at_source: Outcome::Made, away: Some(away.clone()) }.conclude(&source, Some(control));
            assert_eq!(
                Some(found).filter(|found| !matches!(found, Conclusion::Unknown(_))),
                expected,
                "{away}, {control}"
            );
        }
    }
}
