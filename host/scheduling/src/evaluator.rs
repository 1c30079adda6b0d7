//! The cycle itself: pre-filter, filter and score, in the scheduler's order.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use berth_cluster::{Cluster, Object};
use berth_core::{Attempt, CallError, Detail, Guest, Verdict};
use berth_model::{Claim, Node, Pod};

use crate::cycle::{histogram, unavailable};
use crate::matching::Offers;
use crate::stock::placed::Placed;
use crate::stock::{NodeInfo, SCHEDULING_GATES, Stock, affinity};
use crate::{Binding, Cycle, GUEST, Hold, Needs, NodeResult, Obstacle, Usage, unmodelled};

pub(crate) const GUEST_WEIGHT: i64 = 5;

/// Keeps what is the same for each pod that it judges: what runs on the nodes, and which volumes are Available.
pub struct Evaluator<'a> {
    cluster: &'a Arc<Cluster>,
    guest: Option<&'a dyn Guest>,
    nodes: Vec<NodeInfo<'a>>,
    offers: Offers<'a>,
    placed: Placed<'a>,
}

/// The nodes that each plugin's pre-filter leaves in, for the plugins that narrow.
type Narrowing<'a> = BTreeMap<&'static str, BTreeSet<&'a str>>;

impl<'a> Evaluator<'a> {
    pub fn new(cluster: &'a Arc<Cluster>, guest: Option<&'a dyn Guest>) -> Self {
        Self::with_usage(cluster, guest, None)
    }

    /// With `usage`, the nodes hold what it says, which may include pods that are still being bound.
    pub fn with_usage(cluster: &'a Arc<Cluster>, guest: Option<&'a dyn Guest>, usage: Option<&'a Usage>) -> Self {
        let placed = Placed::new(cluster, usage);
        let nodes = cluster.all::<Node>().map(|node| NodeInfo::new(placed, node)).collect();
        Self { cluster, guest, nodes, offers: Offers::new(cluster), placed }
    }

    /// Whether an Available volume fits the claim, wherever it is.
    pub fn has_available_volume(&self, claim: &Claim) -> bool {
        self.offers.to(claim).has_fitting
    }

    /// The names of the Available volumes that would fit the claim but for their `volumeMode`.
    pub fn available_volumes_of_other_mode(&self, claim: &Claim) -> Rc<[&'a str]> {
        self.offers.to(claim).of_other_mode.clone()
    }

    /// Each node with all that the stock filters find against it, where a cycle stops at the first plugin.
    pub fn obstacles<'p>(&'p self, pod: &'p Pod, copies: &[&str]) -> Result<Vec<(&'p Node, Vec<Obstacle<'p>>)>, Hold> {
        let mut stock = Stock::pre_filter(self.placed, pod, &[])?;
        stock.offer_volumes(&self.offers, copies);
        Ok(self.nodes.iter().map(|info| (info.node, stock.obstacles(info).flatten().collect())).collect())
    }

    /// What the pod needs of a node that passes the filters.
    pub fn needs<'p>(&'p self, pod: &'p Pod, copies: &[&str]) -> Needs<'p> {
        Needs::of(self.cluster, pod, |claim| self.offers.is_provisioned(claim, copies))
    }

    /// What the pod's unbound claims would get on a node that passes the filters.
    pub fn bindings(&self, pod: &Pod, copies: &[&str], node: &Node) -> Vec<Binding> {
        let Ok(mut stock) = Stock::pre_filter(self.placed, pod, &[]) else {
            return Vec::new();
        };
        stock.offer_volumes(&self.offers, copies);
        stock.bindings(node)
    }

    /// Judges one pod by itself on all nodes.
    pub fn evaluate(&self, object: &Object) -> Result<Cycle, CallError> {
        let Some(pod) = object.as_typed::<Pod>() else {
            return Ok(Cycle { message: format!("{object} is not a pod"), ..Cycle::default() });
        };
        let mut cycle = self.run(object, pod)?;
        cycle.unmodelled = unmodelled::list(self.cluster, object, pod, &cycle, &self.nodes);
        Ok(cycle)
    }

    fn run(&self, object: &Object, pod: &Pod) -> Result<Cycle, CallError> {
        if !pod.spec.scheduling_gates.is_empty() {
            let gates: Vec<&str> = pod.spec.scheduling_gates.iter().map(|gate| gate.name.as_str()).collect();
            let reason = format!("waiting for scheduling gates: [{}]", gates.join(" "));
            return Ok(Cycle { message: reason.clone(), ..self.hold(Hold { plugin: SCHEDULING_GATES, reason }) });
        }
        if self.nodes.is_empty() {
            return Ok(Cycle { message: "no nodes available to schedule pods".into(), ..Cycle::default() });
        }
        let mut stock = match Stock::pre_filter(self.placed, pod, &[]) {
            Ok(stock) => stock,
            Err(hold) => return Ok(self.hold(hold)),
        };
        let pre_filter =
            |guest: &dyn Guest| guest.pre_filter(object.json().as_bytes(), Detail::Findings, self.cluster.clone());
        let attempt = self.guest.filter(|guest| guest.declarations().concern(pod)).map(pre_filter).transpose()?;
        stock.offer_volumes(&self.offers, &Vec::from_iter(attempt.iter().flat_map(Attempt::copies)));
        let cycle = match attempt.as_ref().and_then(guest_hold) {
            Some(reason) => self.hold(Hold { plugin: GUEST, reason }),
            None => self.judge_nodes(&stock, self.guest.zip(attempt.as_ref()))?,
        };
        Ok(Cycle { attempt, ..cycle })
    }

    fn hold(&self, hold: Hold) -> Cycle {
        let rejected = |info: &NodeInfo| result(info, Some((hold.plugin, vec![hold.reason.clone()])));
        Cycle {
            nodes: self.nodes.iter().map(rejected).collect(),
            message: unavailable(self.nodes.len(), &hold.reason),
            rejectors: [hold.plugin].into(),
            held: Some(hold),
            ..Cycle::default()
        }
    }

    fn judge_nodes<'p>(&'p self, stock: &Stock<'p>, guest: Option<(&dyn Guest, &Attempt)>) -> Result<Cycle, CallError> {
        let plan = guest.and_then(|(_, attempt)| attempt.plan());
        let candidates = plan.and_then(|plan| plan.candidates.as_ref());
        let mut narrowing = Narrowing::new();
        narrowing.extend(stock.node_names.clone().map(|names| (affinity::NAME, names)));
        narrowing.extend(candidates.map(|names| (GUEST, names.iter().map(String::as_str).collect())));

        let mut cycle = Cycle { rejectors: narrowing.keys().copied().collect(), ..Cycle::default() };
        let nodes = Vec::from_iter(self.nodes.iter().map(|info| info.node));
        let mut guest_reasons =
            guest.map(|(guest, attempt)| attempt.reasons(guest, &nodes)).transpose()?.into_iter().flatten();
        for info in &self.nodes {
            let guest_reason = guest_reasons.next().flatten().map(|reason| reason.to_string());
            // A node that is left out gets the reason that its plugin's filter would have given.
            let rejection = match left_out_by(&narrowing, &info.node.metadata.name) {
                Some(GUEST) => Some((GUEST, vec![guest_reason.unwrap_or_else(|| unsatisfied(&narrowing))])),
                Some(plugin) => Some((plugin, vec![affinity::REASON.into()])),
                None => match stock.filter(info) {
                    None => guest_reason.map(|reason| (GUEST, vec![reason])),
                    rejection => rejection,
                },
            };
            cycle.nodes.push(result(info, rejection));
        }
        cycle.rejectors.extend(cycle.nodes.iter().filter_map(|node| node.rejected_by));

        if let Some(best) = self.score(stock, guest, &mut cycle.nodes)? {
            cycle.selected = Some(best.metadata.name.clone());
            cycle.bindings = stock.bindings(best);
            return Ok(cycle);
        }
        cycle.message = unavailable(self.nodes.len(), &count_reasons(&narrowing, &cycle.nodes));
        if let Some(plan) = plan.filter(|plan| plan.filters && !plan.summary.is_empty()) {
            cycle.message = format!("{} {GUEST}: {}", cycle.message, plan.summary);
        }
        Ok(cycle)
    }

    /// Scores the feasible nodes, and returns the best.
    fn score(
        &self,
        stock: &Stock,
        guest: Option<(&dyn Guest, &Attempt)>,
        results: &mut [NodeResult],
    ) -> Result<Option<&'a Node>, CallError> {
        let (feasible, results): (Vec<_>, Vec<_>) =
            self.nodes.iter().zip(results).filter(|(_, result)| result.rejected_by.is_none()).unzip();
        let nodes = Vec::from_iter(feasible.iter().map(|info| info.node));
        let guest_scores = guest.map(|(guest, attempt)| attempt.scores(guest, &nodes)).transpose()?.flatten();
        let (mut guest_scores, mut best) = (guest_scores.into_iter().flatten(), None);
        for ((info, result), stock_score) in feasible.iter().zip(results).zip(stock.scores(&feasible)) {
            result.plugin_score = guest_scores.next();
            let total = stock_score + GUEST_WEIGHT * i64::from(result.plugin_score.unwrap_or(0));
            result.score = Some(total);
            if best.is_none_or(|(highest, _)| total > highest) {
                best = Some((total, info.node));
            }
        }
        Ok(best.map(|(_, node)| node))
    }
}

fn result(info: &NodeInfo, rejection: Option<(&'static str, Vec<String>)>) -> NodeResult {
    let (rejected_by, reasons) = rejection.unzip();
    let name = info.node.metadata.name.clone();
    NodeResult { name, rejected_by, reasons: reasons.unwrap_or_default(), ..NodeResult::default() }
}

fn guest_hold(attempt: &Attempt) -> Option<String> {
    match &attempt.verdict {
        Verdict::Hold(reason) => Some(reason.clone()),
        Verdict::Proceed(plan) if plan.candidates.as_ref().is_some_and(Vec::is_empty) => {
            let summary = Some(plan.summary.clone()).filter(|summary| !summary.is_empty());
            Some(summary.unwrap_or_else(|| format!("node(s) didn't satisfy plugin {GUEST}")))
        }
        Verdict::Proceed(_) | Verdict::Skip => None,
    }
}

fn left_out_by(narrowing: &Narrowing, node: &str) -> Option<&'static str> {
    [affinity::NAME, GUEST].into_iter().find(|plugin| narrowing.get(plugin).is_some_and(|names| !names.contains(node)))
}

fn unsatisfied(narrowing: &Narrowing) -> String {
    format!("node(s) didn't satisfy plugin(s) [{}]", narrowing.keys().copied().collect::<Vec<_>>().join(" "))
}

fn count_reasons(narrowing: &Narrowing, nodes: &[NodeResult]) -> String {
    let unsatisfied = [unsatisfied(narrowing)];
    if let (Some(named), Some(candidates)) = (narrowing.get(affinity::NAME), narrowing.get(GUEST))
        && named.is_disjoint(candidates)
    {
        return format!("{} simultaneously", unsatisfied[0]);
    }
    let reasons = nodes.iter().flat_map(|node| match left_out_by(narrowing, &node.name) {
        Some(_) => &unsatisfied[..],
        None => &node.reasons,
    });
    histogram(reasons.map(String::as_str))
}
