//! The audit for a person: the losses by place, what to do, and what the next loss would cost.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use berth_audit::{BrokenGroup, Domain, Report, Restorability, Risk, SnapshotState};
use berth_model::{Metadata, first_few, qualified_name};

use crate::output::{BAD, FAINT, GOOD, PLAIN, WARNING};
use crate::page::Page;

const ROWS_SHOWN: usize = 10;
/// Of nodes, and again of zones.
const RISKS_SHOWN: usize = 5;

#[derive(Default)]
struct Losses {
    snapshots: usize,
    claims: usize,
    /// How many of the claims no snapshot can bring back.
    for_good: usize,
}

pub fn render(report: &Report, installation: Option<&str>, wide: bool) -> String {
    let (mut page, limit) = (Page::default(), if wide { usize::MAX } else { ROWS_SHOWN });
    headline(&mut page, report);
    page.installation(installation);
    section(&mut page, "Losses", losses(report), limit);
    let claims = report.claims.iter().map(|lost| {
        let from = if lost.restorable_from.is_empty() { "-".into() } else { first_few(&lost.restorable_from, 3) };
        vec![name_of(&lost.claim.metadata), lost.place.clone(), from, lost.workload.clone()]
    });
    let mut claims: Vec<_> = claims.collect();
    claims.sort_by_key(|row| row[2] != "-");
    section(&mut page, "Claims out of reach", (&["CLAIM", "PLACE", "RESTORABLE FROM", "WORKLOAD"], claims), limit);
    section(&mut page, if wide { "Snapshots" } else { "Snapshots to look at" }, snapshots(report, wide), limit);
    page.list("What to do", &advice(report, if wide { usize::MAX } else { 3 }));
    let (nodes, zones): (Vec<_>, Vec<_>) = report.risks.iter().partition(|risk| matches!(risk.domain, Domain::Node(_)));
    let shown = if wide { usize::MAX } else { RISKS_SHOWN };
    let risks = zones.iter().take(shown).chain(nodes.iter().take(shown)).map(|risk| risk_row(risk, wide));
    let header = &["PLACE", "CLAIMS", "WITH NO SNAPSHOT LEFT", "SIZE", "SNAPSHOTS", "WORKLOADS"];
    section(&mut page, "The zones and nodes that would cost most to lose", (header, risks.collect()), usize::MAX);
    page.0
}

type Table = (&'static [&'static str], Vec<Vec<String>>);

fn section(page: &mut Page, title: &str, (header, mut rows): Table, limit: usize) {
    if rows.is_empty() {
        return;
    }
    let more = rows.len().saturating_sub(limit);
    rows.truncate(limit);
    page.heading(title);
    page.columns(header, &rows);
    if more > 0 {
        page.put(FAINT, &format!("    and {more} more (see -o wide)")).end_line();
    }
}

fn headline(page: &mut Page, report: &Report) {
    let (all, lost, claims) = (report.snapshots.len(), report.count(Restorability::Unrestorable), report.claims.len());
    let (unreachable, unknown) = (&report.unreachable, report.count(Restorability::Unknown));
    if !unreachable.is_empty() {
        let nodes = if unreachable.len() == 1 { ("Node", "is") } else { ("Nodes", "are") };
        page.put(BAD, &format!("{} {} {} unreachable. ", nodes.0, first_few(unreachable, 3), nodes.1));
    }
    let without = match [&report.without[..], unreachable].concat().as_slice() {
        [] => "Now".into(),
        names => format!("Without {}", first_few(names, 3)),
    };
    let for_good = report.claims.iter().filter(|claim| claim.restorable_from.is_empty()).count();
    let (retained, groups, host_paths) = (report.retained.len(), report.groups.len(), report.host_paths.len());
    let snapshots = format!("{lost} of {all} snapshots cannot be restored");
    let reach = format!("out of reach: {claims}, of which {for_good} with no snapshot");
    let (tone, outcome) = match (lost, claims) {
        (0, 0) if retained > 0 => (BAD, format!("retained volumes out of reach: {retained}")),
        (0, 0) if groups > 0 => (BAD, format!("group snapshots that lack a member: {groups}")),
        (0, 0) if host_paths > 0 => (WARNING, format!("hostPath claims that may be lost: {host_paths}")),
        (0, 0) if unknown > 0 => {
            (WARNING, format!("it is unknown whether {unknown} of {all} snapshots can be restored"))
        }
        (0, 0) => (GOOD, "nothing is known to be lost".into()),
        (0, _) => (BAD, format!("claims {reach} that is known to be restorable")),
        (_, 0) => (BAD, snapshots),
        _ => (BAD, format!("{snapshots}. Claims {reach} left")),
    };
    page.put(tone, &format!("{without}, {outcome}.")).end_line();
    let counts = Restorability::ALL.map(|verdict| format!("{} {}", report.count(verdict), verdict.name()));
    page.put(PLAIN, &format!("Snapshots: {}.", counts.join(", "))).end_line();
}

fn losses(report: &Report) -> Table {
    let mut by_place = BTreeMap::<&str, Losses>::new();
    for (_, state) in report.snapshots.iter().filter(|(_, state)| state.verdict == Restorability::Unrestorable) {
        let place = if state.place.is_empty() { "(no place)" } else { &state.place };
        by_place.entry(place).or_default().snapshots += 1;
    }
    for lost in &report.claims {
        let losses = by_place.entry(&lost.place).or_default();
        losses.claims += 1;
        losses.for_good += usize::from(lost.restorable_from.is_empty());
    }
    let mut places = Vec::from_iter(by_place);
    places.sort_by_key(|(_, losses)| Reverse((losses.for_good, losses.snapshots, losses.claims)));
    let row = |(place, Losses { snapshots, claims, for_good }): (&str, Losses)| {
        vec![place.into(), snapshots.to_string(), claims.to_string(), for_good.to_string()]
    };
    (&["PLACE", "SNAPSHOTS", "CLAIMS", "WITH NO SNAPSHOT LEFT"], places.into_iter().map(row).collect())
}

fn snapshots(report: &Report, wide: bool) -> Table {
    let shown = report
        .snapshots
        .iter()
        .filter(|(_, found)| wide || found.verdict != Restorability::Restorable || !found.message.is_empty());
    let mut shown: Vec<_> = shown.collect();
    shown.sort_by_key(|(_, state)| (state.verdict == Restorability::Restorable, state.verdict));
    let rows = shown.into_iter().map(|(snapshot, state)| {
        let detail = if state.message.is_empty() { &state.place } else { &state.message };
        vec![name_of(&snapshot.metadata), state.verdict.name().into(), detail.clone()]
    });
    (&["SNAPSHOT", "VERDICT", "DETAIL"], rows.collect())
}

fn risk_row(Risk { domain, cost, snapshots, workloads }: &Risk, wide: bool) -> Vec<String> {
    let ((kind, name), workloads) = (domain.parts(), Vec::from_iter(workloads.iter().map(|(name, _)| name)));
    let (claims, without) = (cost.claims.to_string(), cost.without_snapshot.to_string());
    let workloads = first_few(&workloads, if wide { usize::MAX } else { 2 });
    vec![format!("{kind} {name}"), claims, without, cost.size.to_string(), snapshots.to_string(), workloads]
}

/// Each list has at most `limit` names.
fn advice(report: &Report, limit: usize) -> Vec<String> {
    let mut claims = Vec::from_iter(report.claims.iter().filter(|lost| lost.can_be_saved));
    claims.sort_by_key(|lost| !lost.restorable_from.is_empty());
    let claims = Vec::from_iter(claims.iter().map(|lost| format!("{} ({})", name_of(&lost.claim.metadata), lost.size)));
    let saved = report.snapshots.iter().filter(|(_, state)| state.can_be_saved && state.is_or_may_be_lost());
    let snapshots = Vec::from_iter(saved.map(|(snapshot, _)| name_of(&snapshot.metadata)));
    let is_unplaced = |state: &SnapshotState| state.verdict == Restorability::Unknown && state.place.is_empty();
    let unplaced = report.snapshots.iter().filter(|(_, state)| !report.without.is_empty() && is_unplaced(state));
    let unplaced = Vec::from_iter(unplaced.map(|(snapshot, _)| name_of(&snapshot.metadata)));
    let before = format!("Before you retire {},", first_few(&report.without, 3));
    let steps = [
        (claims, "stop what writes to these claims, and copy their files to claims elsewhere"),
        (snapshots, "restore each of these snapshots that you want to keep, and copy its files elsewhere"),
        (
            report.retained.iter().map(|volume| name_of(&volume.metadata)).collect(),
            "copy what you want to keep of these retained volumes, which have no claim",
        ),
        (
            report.host_paths.iter().map(|claim| name_of(&claim.metadata)).collect(),
            "look for the files of these hostPath claims there, and copy them off",
        ),
        (unplaced, "find out where these snapshots are, since they may be there too"),
    ];
    let steps = steps.iter().filter(|(names, _)| !names.is_empty());
    let broken = |BrokenGroup { namespace, name, lost, remaining, deleted }: &BrokenGroup| {
        let (lacking, lost) = (lost.len() + deleted, (!lost.is_empty()).then(|| first_few(lost, limit)));
        let which = Vec::from_iter(lost.into_iter().chain((*deleted > 0).then(|| format!("{deleted} deleted"))));
        format!(
            "The group snapshot {} lacks {lacking} of its {} members: {}. Do not mix the rest with data from another \
             moment; use or take a group snapshot that is whole.",
            qualified_name(namespace, name),
            lacking + remaining.len(),
            which.join(", and ")
        )
    };
    let others = report.groups.len().saturating_sub(limit);
    (steps.map(|(names, step)| format!("{before} {step}: {}.", first_few(names, limit))))
        .chain(report.groups.iter().take(limit).map(broken))
        .chain((others > 0).then(|| format!("{others} more group snapshots lack members (see -o wide).")))
        .collect()
}

fn name_of(object: &Metadata) -> String {
    qualified_name(&object.namespace, &object.name)
}
