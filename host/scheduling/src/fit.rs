//! How well a node suits one pod, by the stock filters and by what the scheduler overlooks.

use std::cell::OnceCell;

use berth_cluster::{Cluster, Object};
use berth_model::{Claim, Node, Pod};

use crate::in_flight::InFlight;
use crate::matching::Offers;
use crate::stock::placed::Placed;
use crate::stock::{NodeInfo, Stock};
use crate::{Binding, CORDON_TAINT, Flaw, Hold, Needs, Obstacle};

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Now,
    /// Once pods of a lower priority have been preempted.
    ByPreemption,
    /// The node lacks only room: for the pod's requests, or for its volumes to be attached.
    WithRoom,
    /// The node is cordoned, and may lack room too.
    Uncordoned,
    /// Something else is in the way that may pass, such as a taint, another pod or a missing driver.
    Later,
    Never,
}

/// What a choice takes to be otherwise than the cluster shows.
#[derive(Clone, Copy)]
pub struct Premises<'a> {
    /// The names of the claims that the choice is for. They count as having no node.
    pub released: &'a [&'a str],
    /// Whether another claim is going to lose its node.
    pub is_leaving: &'a dyn Fn(&Claim) -> bool,
}

impl Default for Premises<'_> {
    fn default() -> Self {
        Self { released: &[], is_leaving: &|_| false }
    }
}

/// Judges nodes for one pod as if it had no gates. Choices in flight count.
pub struct Fits<'a> {
    pod: &'a Pod,
    object: &'a Object,
    copies: Vec<String>,
    released: &'a [&'a str],
    placed: Placed<'a>,
    offers: Offers<'a>,
    stock: Stock<'a>,
    /// The filters without the pods that this one could preempt. `None` if it may preempt none.
    preempting: OnceCell<Option<Stock<'a>>>,
    needs: Needs<'a>,
}

impl<'a> Fits<'a> {
    /// `copies` names the claims that take no Available volume. Fails if no node will do, whatever it is like.
    pub fn new(
        cluster: &'a Cluster,
        object: &'a Object,
        pod: &'a Pod,
        copies: &[&str],
        premises: Premises<'a>,
    ) -> Result<Self, Hold> {
        let Premises { released, is_leaving } = premises;
        let placed =
            Placed { in_flight: Some(InFlight { cluster, pod: Some(pod), is_leaving }), ..Placed::new(cluster, None) };
        let (offers, mut stock) = (Offers::new(cluster), Stock::pre_filter(placed, pod, released)?);
        stock.offer_volumes(&offers, copies);
        let needs = Needs::of_claims(cluster, &Vec::from_iter(cluster.claims_of(pod)), released, |claim| {
            offers.is_provisioned(claim, copies)
        });
        let copies = copies.iter().map(ToString::to_string).collect();
        Ok(Self { pod, object, copies, released, placed, offers, stock, preempting: OnceCell::new(), needs })
    }

    pub fn of(&self, node: &'a Node) -> Fit {
        let flaws = self
            .flaws(node)
            .map(|flaw| if matches!(flaw, Flaw::OutsideMatchFields(_)) { Fit::Never } else { Fit::Later });
        if let Some(fit) = flaws.max() {
            return fit.max(judge(&self.stock, self.placed, node).0);
        }
        let (fit, is_only_for_pods) = judge(&self.stock, self.placed, node);
        let placed = Placed { least_priority: self.pod.spec.priority, ..self.placed };
        let preempts = || self.preempting(placed).is_some_and(|stock| judge(stock, placed, node).0 == Fit::Now);
        if fit != Fit::Now && is_only_for_pods && preempts() { Fit::ByPreemption } else { fit }
    }

    /// The worst that is found against the node, in the scheduler's words.
    pub fn why_not(&self, node: &'a Node) -> Option<String> {
        let info = NodeInfo::new(self.placed, node);
        let worst =
            self.stock.obstacles(&info).flatten().min_by_key(|obstacle| std::cmp::Reverse(fit_despite(obstacle)));
        let flaw =
            self.flaws(node).next().filter(|_| worst.as_ref().is_none_or(|worst| fit_despite(worst) < Fit::Later));
        flaw.map(|flaw| flaw.to_string()).or(worst.map(|obstacle| obstacle.as_reported().1))
    }

    /// What the pod's unbound claims would get on the node.
    pub fn bindings(&self, node: &Node) -> Vec<Binding> {
        self.stock.bindings(node)
    }

    pub(crate) fn scores(&self, nodes: &[&'a Node]) -> Vec<i64> {
        let infos = Vec::from_iter(nodes.iter().map(|node| NodeInfo::new(self.placed, node)));
        self.stock.scores(&Vec::from_iter(&infos))
    }

    /// A volume that another pod holds is no reason against a node, since that pod will usually make way.
    fn flaws(&self, node: &'a Node) -> impl Iterator<Item = Flaw<'a>> {
        let taken =
            |class: &str| self.placed.in_flight.map(|it| it.storage(&node.metadata.name, class)).unwrap_or_default();
        self.needs.flaws_of(node, taken).filter(|flaw| !matches!(flaw, Flaw::HeldElsewhere { .. }))
    }

    fn preempting(&self, placed: Placed<'a>) -> Option<&Stock<'a>> {
        let new = || {
            (self.object.to_value()["spec"]["preemptionPolicy"] != "Never").then_some(())?;
            let mut stock = Stock::pre_filter(placed, self.pod, self.released).ok()?;
            stock.offer_volumes(&self.offers, &Vec::from_iter(self.copies.iter().map(String::as_str)));
            Some(stock)
        };
        self.preempting.get_or_init(new).as_ref()
    }
}

/// The fit, and whether other pods are all that stands in the way.
fn judge<'a>(stock: &Stock<'a>, placed: Placed<'a>, node: &'a Node) -> (Fit, bool) {
    let (info, mut fit, mut is_only_for_pods) = (NodeInfo::new(placed, node), Fit::Now, true);
    for obstacles in stock.obstacles_by_cost(&info) {
        if fit > Fit::WithRoom {
            break;
        }
        for obstacle in obstacles {
            fit = fit.max(fit_despite(&obstacle));
            is_only_for_pods &= is_for_pods(&obstacle);
        }
    }
    (fit, is_only_for_pods)
}

fn is_for_pods(obstacle: &Obstacle) -> bool {
    use Obstacle::{ClaimInUse, PodAntiAffinity, Port, Repelled, Skew};
    fit_despite(obstacle) == Fit::WithRoom
        || matches!(obstacle, Port { .. } | ClaimInUse { .. } | Skew { .. } | PodAntiAffinity { .. } | Repelled { .. })
}

fn fit_despite(obstacle: &Obstacle) -> Fit {
    match obstacle {
        Obstacle::Shortage { .. } | Obstacle::TooManyPods { .. } | Obstacle::VolumeLimit { .. } => Fit::WithRoom,
        Obstacle::Cordon => Fit::Uncordoned,
        Obstacle::Taint(taint) if taint.key == CORDON_TAINT => Fit::Uncordoned,
        Obstacle::Label { .. }
        | Obstacle::NodeAffinity(_)
        | Obstacle::OutOfReach(_)
        | Obstacle::OtherZone(_)
        | Obstacle::OutsideTopologies(_)
        | Obstacle::SelectedElsewhere(_)
        | Obstacle::NoVolume(_)
        | Obstacle::VolumeMissing(_) => Fit::Never,
        _ => Fit::Later,
    }
}
