//! The answer for a person: the verdict, the evidence, the nodes, and what to do.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use berth_core::Effect;
use berth_model::{first_few, qualified_name};

use crate::output::{BAD, FAINT, GOOD, HEADING, PLAIN, WARNING};
use crate::page::Page;
use berth_explain::{ClaimReport, ClaimVerdict, FindingReport, Input, NodeReport, PodReport, PodVerdict, effect_name};

const NAMES_SHOWN: usize = 5;
const GROUPS_SHOWN: usize = 8;

/// Each method returns the next piece of the text.
pub struct Answer<'a> {
    wide: bool,
    /// By namespace and name.
    claims: BTreeMap<(&'a str, &'a str), &'a ClaimReport>,
}

impl<'a> Answer<'a> {
    pub fn new(claims: &'a [ClaimReport], wide: bool) -> Self {
        Self { wide, claims: claims.iter().map(|claim| ((&*claim.namespace, &*claim.name), claim)).collect() }
    }

    pub fn pod(&self, report: &PodReport) -> String {
        let own = report.claims.iter().filter_map(|claim| self.claims.get(&(&report.namespace, claim)));
        let repairs = own.filter(|claim| !claim.controller.is_empty());
        let repair = |claim: &&ClaimReport| {
            format!("Claim {}: {}", qualified_name(&claim.namespace, &claim.name), claim.controller)
        };
        pod(report, &repairs.map(repair).collect::<Vec<_>>(), self.wide)
    }

    pub fn closing(&self, verdicts: &[PodVerdict], input: &Input) -> String {
        let others: Vec<_> = self.claims.values().copied().filter(|claim| claim.stands_alone).collect();
        let mut page = Page::default();
        others.iter().for_each(|report| claim(&mut page, report));
        let placed =
            verdicts.iter().filter(|verdict| matches!(verdict, PodVerdict::Placeable | PodVerdict::Placed)).count();
        let mut summary = match (verdicts.len(), &input.namespace) {
            (0, _) if !others.is_empty() => String::new(),
            (0, None) => "No pending pod.".to_owned(),
            (0, Some(namespace)) => format!("No pending pod in namespace {namespace}."),
            (1, _) => String::new(),
            (pods, _) => {
                format!(
                    "{placed} of {pods} pods can be scheduled. Each was judged by itself, except for the replicas \
                     of one manifest."
                )
            }
        };
        let stuck = others.iter().filter(|claim| claim.verdict == ClaimVerdict::Stuck).count();
        if stuck > 0 && !summary.is_empty() {
            summary += &format!(" Other claims that are stuck: {stuck}.");
        }
        if !summary.is_empty() {
            page.put(HEADING, &summary).end_line();
        }
        if !input.unjudged.is_empty() {
            let (objects, how) = (
                first_few(&input.unjudged, 3),
                "If these make pods or claims, apply them, and run this command against the cluster.",
            );
            page.put(WARNING, &format!("Not judged: {objects}. {how}")).end_line();
        }
        page.installation(input.installation());
        page.0
    }
}

fn pod(report: &PodReport, repairs: &[String], wide: bool) -> String {
    let mut page = Page::default();
    verdict(&mut page, report);
    for (position, chain) in report.evidence.iter().enumerate() {
        if position == 0 {
            page.heading("Evidence")
        } else {
            page.end_line()
        }
        evidence(&mut page, chain);
    }
    if !report.held && !report.nodes.is_empty() {
        page.heading("Nodes");
        page.table(&if wide { each_node(&report.nodes) } else { node_groups(&report.nodes) }, PLAIN);
    }
    page.list("Notes", &report.notes);
    page.list("Not modelled, so a real scheduler may choose otherwise", &report.unmodelled);
    page.list("The controller", repairs);
    page.list("What to do", &report.advice);
    page.end_line();
    page.0
}

fn claim(page: &mut Page, report: &ClaimReport) {
    let (style, verdict) = match report.verdict {
        ClaimVerdict::Bound => (GOOD, "is bound"),
        ClaimVerdict::Pending => (GOOD, "is pending"),
        ClaimVerdict::Stuck => (BAD, "is stuck"),
        ClaimVerdict::Unknown => (WARNING, "cannot be judged"),
    };
    page.put(HEADING, &format!("Claim {} ", qualified_name(&report.namespace, &report.name)))
        .put(style, verdict)
        .end_line();
    page.put(PLAIN, &format!("  {}", report.message)).end_line();
    for warning in &report.warnings {
        page.put(WARNING, "  Warning: ").put(PLAIN, warning).end_line();
    }
    page.list("The controller", &Vec::from_iter(Some(report.controller.clone()).filter(|text| !text.is_empty())));
    page.list("What to do", &report.advice);
    page.end_line();
}

fn verdict(page: &mut Page, report: &PodReport) {
    let (fitting, all) = (report.feasible.len(), report.nodes.len());
    let (style, verdict) = match (report.verdict, &report.selected) {
        (PodVerdict::Placeable, Some(node)) if fitting == 1 => {
            (GOOD, format!("goes to {node}, the only one of {all} nodes that fits"))
        }
        (PodVerdict::Placeable, Some(node)) => {
            (GOOD, format!("goes to {node}, the best of {fitting} nodes that fit, out of {all}"))
        }
        (PodVerdict::Placed, Some(node)) => (GOOD, format!("is on {node} already")),
        (PodVerdict::Placeable | PodVerdict::Placed, None) => (WARNING, "has ended, or is being deleted".into()),
        (PodVerdict::Unplaceable, _) => (BAD, "cannot be placed".into()),
        (PodVerdict::Stuck, Some(node)) => (BAD, format!("is stuck, though {node} seems to fit")),
        (PodVerdict::Stuck, None) => (BAD, "is stuck".into()),
        (PodVerdict::Unknown, _) => (WARNING, "cannot be judged".into()),
    };
    let workload = report.stands_for.as_ref().map(|workload| format!(" (of {workload})")).unwrap_or_default();
    let pod = format!("Pod {}{workload} ", qualified_name(&report.namespace, &report.name));
    page.put(HEADING, &pod).put(style, &verdict).end_line();
    if !report.message.is_empty() {
        page.put(PLAIN, &format!("  {}", berth_model::excerpt(&report.message, 2048))).end_line();
    }
    for caution in &report.cautions {
        page.put(WARNING, "  Warning: ").put(PLAIN, caution).end_line();
    }
}

fn evidence(page: &mut Page, evidence: &FindingReport) {
    let mut rows: Vec<(String, String)> = Vec::new();
    for link in &evidence.chain {
        let arrow = if rows.is_empty() { "" } else { "-> " };
        rows.push((format!("{arrow}{} {}", link.kind, qualified_name(&link.namespace, &link.name)), link.note.clone()));
    }
    let reach = match evidence.nodes.as_deref() {
        None => "any node".to_owned(),
        Some([]) => "no node".to_owned(),
        Some([name]) => format!("node {name}"),
        Some(names) => format!("nodes {}", first_few(names, 3)),
    };
    if !evidence.place.is_empty() {
        let source = if evidence.nodes.is_none() { "the source is at " } else { "" };
        rows.push((format!("-> {reach}"), format!("{source}{}", evidence.place)));
    }
    page.table(&rows, FAINT);
    let style = if evidence.effect == Effect::Held { BAD } else { HEADING };
    page.put(PLAIN, "    ")
        .put(style, effect_name(&evidence.effect))
        .put(PLAIN, &format!(": {}", evidence.rule))
        .end_line();
}

/// The nodes that fit by falling score, then the rest by how many share a reason.
fn node_groups(nodes: &[NodeReport]) -> Vec<(String, String)> {
    let (mut fitting, mut rejected) = (BTreeMap::<_, Vec<&str>>::new(), BTreeMap::<_, Vec<&str>>::new());
    for node in nodes {
        match node.feasible {
            true => fitting.entry((Reverse(node.score), outcome(node))).or_default().push(&node.name),
            false => rejected.entry(outcome(node)).or_default().push(&node.name),
        }
    }
    let fitting = fitting.into_iter().map(|((_, outcome), names)| (outcome, names)).collect();
    let mut rejected = Vec::from_iter(rejected);
    rejected.sort_by_key(|(_, names)| Reverse(names.len()));

    let digits = nodes.len().to_string().len();
    let groups =
        with_rest(fitting, 3, "fit, with lower scores").chain(with_rest(rejected, GROUPS_SHOWN, "for other reasons"));
    groups
        .map(|(outcome, names)| (format!("{:digits$} {outcome}", names.len()), first_few(&names, NAMES_SHOWN)))
        .collect()
}

type Group<'a> = (String, Vec<&'a str>);

/// Merges the groups past `limit` into one.
fn with_rest<'a>(mut groups: Vec<Group<'a>>, limit: usize, label: &str) -> impl Iterator<Item = Group<'a>> + use<'a> {
    if groups.len() > limit + 1 {
        let rest = groups.split_off(limit).into_iter().flat_map(|(_, names)| names).collect();
        groups.push((format!("{label} (see -o wide)"), rest));
    }
    groups.into_iter()
}

fn each_node(nodes: &[NodeReport]) -> Vec<(String, String)> {
    let plugin = |node: &NodeReport| node.rejected_by.map(|plugin| format!("{plugin}: ")).unwrap_or_default();
    nodes.iter().map(|node| (node.name.clone(), plugin(node) + &outcome(node))).collect()
}

fn outcome(node: &NodeReport) -> String {
    match (node.score, node.plugin_score) {
        (Some(total), Some(own)) => format!("fit, score {total} (Berth gives {own} of 100)"),
        (Some(total), None) => format!("fit, score {total}"),
        (None, _) => node.reasons.join(", "),
    }
}
