//! The audit for a person: the losses by place, then what the next loss would take.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use berth_audit::{Report, Restorability};
use berth_model::{Metadata, first_few, qualified_name};

use crate::output::{BAD, FAINT, GOOD, PLAIN, WARNING};
use crate::page::Page;

const ROWS_SHOWN: usize = 10;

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
        vec![name_of(&lost.claim.metadata), lost.place.clone(), from]
    });
    let mut claims: Vec<_> = claims.collect();
    claims.sort_by_key(|row| row[2] != "-");
    section(&mut page, "Claims out of reach", (&["CLAIM", "PLACE", "RESTORABLE FROM"], claims), limit);
    section(&mut page, if wide { "Snapshots" } else { "Snapshots to look at" }, snapshots(report, wide), limit);
    section(&mut page, "Restorable snapshots that depend on one place", at_risk(report), limit);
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
    match (lost, claims) {
        (0, 0) if unknown > 0 => page.put(WARNING, &format!("{without}, it is unknown whether {unknown} of {all} snapshots can be restored.")),
        (0, 0) => page.put(GOOD, &format!("{without}, nothing is known to be lost.")),
        (0, _) => page.put(BAD, &format!("{without}, claims out of reach: {claims}, of which {for_good} with no snapshot that is known to be restorable.")),
        (_, 0) => page.put(BAD, &format!("{without}, {lost} of {all} snapshots cannot be restored.")),
        _ => page.put(
            BAD,
            &format!("{without}, {lost} of {all} snapshots cannot be restored. Claims out of reach: {claims}, of which {for_good} with no snapshot left."),
        ),
    }
    .end_line();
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

fn at_risk(report: &Report) -> Table {
    let mut by_place = BTreeMap::<&str, (usize, Vec<String>)>::new();
    for (snapshot, state) in
        report.snapshots.iter().filter(|(_, it)| it.verdict == Restorability::Restorable && !it.place.is_empty())
    {
        by_place.entry(&state.place).or_insert((state.nodes.len(), Vec::new())).1.push(name_of(&snapshot.metadata));
    }
    let mut places = Vec::from_iter(by_place);
    places.sort_by_key(|(_, (_, names))| Reverse(names.len()));
    let row = |(place, (nodes, names)): (&str, (usize, Vec<String>))| {
        vec![place.into(), nodes.to_string(), names.len().to_string(), first_few(&names, 2)]
    };
    (&["PLACE", "NODES", "SNAPSHOTS", "NAMES"], places.into_iter().map(row).collect())
}

fn name_of(object: &Metadata) -> String {
    qualified_name(&object.namespace, &object.name)
}
