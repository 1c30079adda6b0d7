//! How a pod's [`NodeRule`] reaches a scheduler that knows only labels.

use berth_cluster::rule_labels::PASSES;
use berth_core::{Constraint, NodeRule};
use berth_model::{Operator, Requirement};
use berth_scheduling::{Chooser, Fit, Premises};

use crate::context::Context;
use crate::{Kept, Label, terms};

#[derive(Default)]
pub(crate) struct Expressed {
    /// Without a label, the nodes that pass the rule now are listed.
    pub(crate) has_label: bool,
    pub(crate) requirement: Option<Requirement>,
    /// The node that has room for the pod, if the gate had to wait for one.
    pub(crate) room_on: Option<String>,
    /// A sentence for the Event, with the full stop before it.
    pub(crate) remark: String,
}

pub(crate) fn express(
    context: &Context,
    label_for: &mut dyn FnMut(&NodeRule, bool) -> Label,
) -> Result<Expressed, Kept> {
    let Some(rule) = NodeRule::of(context.attempt).filter(|_| !context.is_served) else {
        return Ok(Expressed::default());
    };
    let accepts_new_nodes = rule.accepts_new_nodes(context.guest)?;
    let (has_label, requirement, remark) = match label_for(&rule, accepts_new_nodes) {
        Label::Ready(key) if accepts_new_nodes => {
            (true, Some(terms::requirement(&key, Operator::DoesNotExist, [""; 0])), String::new())
        }
        Label::Ready(key) => (true, Some(terms::requirement(&key, Operator::In, [PASSES])), String::new()),
        Label::Assumed => (true, None, ". A label on the nodes stands for the pod's annotation rule".into()),
        Label::Pending => return Err(Kept::Label("the nodes are being labelled for the pod's rule".into())),
        Label::Failed(why) => return Err(Kept::Failure(why)),
        Label::Unavailable(why) => {
            (false, None, format!(". Later changes to the nodes will not count for the pod's rule, since {why}"))
        }
    };
    let is_opaque = context.findings().any(|finding| matches!(finding.required(), Some(Constraint::Opaque { .. })));
    // An autoscaler would add node after node for a pending pod that no new node will suit.
    let needs_room = is_opaque && !(has_label && accepts_new_nodes);
    Ok(Expressed { has_label, requirement, room_on: needs_room.then(|| node_with_room(context)).transpose()?, remark })
}

fn node_with_room(context @ &Context { cluster, guest, pod, .. }: &Context) -> Result<String, Kept> {
    let chooser = Chooser::new(cluster, Some(guest), [pod], Premises::default())?;
    if let Some(why) = &chooser.held {
        return Err(Kept::Object(why.clone()));
    }
    match chooser.choose(&chooser.accepted(None)?, &pod.metadata.name, Fit::ByPreemption)? {
        None => Err(context.no_node()),
        Some((node, Fit::Now | Fit::ByPreemption)) => Ok(node.metadata.name.clone()),
        Some((node, fit)) => {
            let why = format!("no node that meets the pod's rule can take it: {}", chooser.why_not(node));
            Err(if fit == Fit::WithRoom { Kept::Room(why, None) } else { Kept::Unfit(why) })
        }
    }
}
