//! The answer for a person: the verdict, the evidence, the nodes, and what to do.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anstyle::Style;
use berth_model::{first_few, qualified_name};
use berth_runtime::Effect;

use super::report::{ClaimRepair, Evidence, NodeReport, PodReport, Verdict, effect_name};
use crate::output::{BAD, FAINT, GOOD, HEADING, NOTICE, PLAIN, styled};

const NAMES_SHOWN: usize = 5;
const GROUPS_SHOWN: usize = 8;

/// Every piece of text enters through [`Page::put`], which is what keeps a cluster's text inert.
#[derive(Default)]
struct Page(String);

impl Page {
    fn put(&mut self, style: Style, text: &str) -> &mut Self {
        self.0 += &styled(style, text);
        self
    }

    fn end_line(&mut self) {
        self.0.push('\n');
    }

    fn heading(&mut self, title: &str) {
        self.end_line();
        self.put(PLAIN, "  ").put(HEADING, title).end_line();
    }

    fn list(&mut self, title: &str, items: &[String]) {
        if !items.is_empty() {
            self.heading(title);
        }
        for item in items {
            self.put(PLAIN, &format!("    - {item}")).end_line();
        }
    }

    /// Two aligned columns. One very long cell does not widen the rest.
    fn table(&mut self, rows: &[(String, String)], right_style: Style) {
        let widths = rows.iter().map(|(left, _)| left.chars().count());
        let width = widths.filter(|&width| width <= 80).max().unwrap_or(0);
        for (left, right) in rows {
            match right.is_empty() {
                true => self.put(PLAIN, &format!("    {left}")).end_line(),
                false => self.put(PLAIN, &format!("    {left:width$}  ")).put(right_style, right).end_line(),
            }
        }
    }
}

/// Each method returns the next piece of the text.
pub struct Answer<'a> {
    wide: bool,
    /// By the claim's namespace and name, each with whether it has been shown under a pod.
    repairs: BTreeMap<(String, String), (&'a ClaimRepair, bool)>,
}

impl<'a> Answer<'a> {
    pub fn new(repairs: &'a [ClaimRepair], wide: bool) -> Self {
        let entry = |repair: &'a ClaimRepair| ((repair.namespace.clone(), repair.name.clone()), (repair, false));
        Self { wide, repairs: repairs.iter().map(entry).collect() }
    }

    pub fn pod(&mut self, report: &PodReport) -> String {
        let mut own = Vec::new();
        for claim in &report.claims {
            if let Some((repair, shown)) = self.repairs.get_mut(&(report.namespace.clone(), claim.clone())) {
                *shown = true;
                own.push(describe_repair(repair));
            }
        }
        pod(report, &own, self.wide)
    }

    pub fn closing(&self, verdicts: &[Verdict], namespace: Option<&str>) -> String {
        let others = self.repairs.values().filter(|(_, shown)| !shown).map(|(repair, _)| describe_repair(repair));
        closing(verdicts, &others.collect::<Vec<_>>(), namespace)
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

fn closing(verdicts: &[Verdict], other_repairs: &[String], namespace: Option<&str>) -> String {
    let mut page = Page::default();
    let count = |wanted: &[Verdict]| verdicts.iter().filter(|verdict| wanted.contains(verdict)).count();
    let summary = match (verdicts.len(), namespace) {
        (0, None) => "No pending pod.".to_owned(),
        (0, Some(namespace)) => format!("No pending pod in namespace {namespace}."),
        (1, _) => String::new(),
        (pods, _) => format!(
            "{} of {pods} pods have a place. Each was judged by itself, as if the others were not waiting.",
            count(&[Verdict::Placeable, Verdict::Placed])
        ),
    };
    if !summary.is_empty() {
        page.put(HEADING, &summary).end_line();
    }
    page.list("The controller, on other claims", other_repairs);
    page.0
}

fn verdict(page: &mut Page, report: &PodReport) {
    let (fitting, all) = (report.feasible.len(), report.nodes.len());
    let (style, verdict) = match (report.verdict, &report.selected) {
        (Verdict::Placeable, Some(node)) if fitting == 1 => {
            (GOOD, format!("goes to {node}, the only one of {all} nodes that fits"))
        }
        (Verdict::Placeable, Some(node)) => {
            (GOOD, format!("goes to {node}, the best of {fitting} nodes that fit, out of {all}"))
        }
        (Verdict::Placed, Some(node)) => (GOOD, format!("is on {node} already")),
        (Verdict::Placeable | Verdict::Placed, None) => (NOTICE, "has ended, or is being deleted".into()),
        (Verdict::Unplaceable, _) => (BAD, "cannot be placed".into()),
        (Verdict::Stuck, _) => (BAD, "is stuck on its node".into()),
        (Verdict::Unknown, _) => (NOTICE, "cannot be judged".into()),
    };
    let workload = report.stands_for.as_ref().map(|workload| format!(" (of {workload})")).unwrap_or_default();
    let pod = format!("Pod {}{workload} ", qualified_name(&report.namespace, &report.name));
    page.put(HEADING, &pod).put(style, &verdict).end_line();
    if !report.message.is_empty() {
        page.put(PLAIN, &format!("  {}", berth_model::excerpt(&report.message, 1024))).end_line();
    }
}

fn evidence(page: &mut Page, evidence: &Evidence) {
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
        .put(style, effect_name(evidence.effect))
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

fn describe_repair(repair: &ClaimRepair) -> String {
    format!("Claim {}: {}", qualified_name(&repair.namespace, &repair.name), repair.controller)
}
