//! The audit for programs. Its fields are a public format, described in `docs/audit.md`.

use std::collections::HashMap;

use anyhow::Result;
use berth_audit::{BrokenGroup, Cost, LostClaim, Report, Risk, SnapshotState};
use berth_model::Snapshot;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::output;

#[derive(serde::Serialize)]
struct SnapshotItem<'a, Nodes> {
    namespace: &'a str,
    name: &'a str,
    verdict: &'static str,
    place: &'a str,
    message: &'a str,
    #[serde(rename = "copyFirst")]
    copy_first: bool,
    nodes: Nodes,
}

/// An item on each line. A zone's list of nodes may be repeated for thousands of snapshots, so it is encoded once.
pub fn print_json(report: &Report, installation: Option<&str>) -> Result<()> {
    let mut lists = HashMap::new();
    output::print("{\"snapshots\": [")?;
    for (position, (snapshot, state)) in report.snapshots.iter().enumerate() {
        let nodes = match lists.get(&state.nodes.as_ptr()) {
            Some(known) => known,
            None => {
                &*lists.entry(state.nodes.as_ptr()).or_insert(RawValue::from_string(output::json_line(&state.nodes)?)?)
            }
        };
        let line = output::json_line(&snapshot_item(snapshot, state, nodes))?;
        output::print_plain(&format!("{}\n  {line}", if position == 0 { "" } else { "," }))?;
    }
    output::print("\n]")?;
    for (name, items) in other_lists(report) {
        let lines: Result<Vec<_>> = items.iter().map(|item| Ok(format!("\n  {}", output::json_line(item)?))).collect();
        output::print_plain(&format!(", \"{name}\": [{}\n]", lines?.join(",")))?;
    }
    let (unreachable, installation) = (output::json_line(&report.unreachable)?, output::json_line(&installation)?);
    output::print(&format!(", \"unreachableNodes\": {unreachable}, \"installation\": {installation}}}\n"))
}

pub fn print_yaml(report: &Report, installation: Option<&str>) -> Result<()> {
    let snapshots = report.snapshots.iter().map(|(snapshot, state)| snapshot_item(snapshot, state, &state.nodes));
    let mut all = json!({
        "snapshots": snapshots.collect::<Vec<_>>(),
        "unreachableNodes": report.unreachable,
        "installation": installation,
    });
    other_lists(report).into_iter().for_each(|(name, items)| all[name] = items.into());
    output::print_yaml(&all)
}

fn other_lists(report: &Report) -> [(&'static str, Vec<Value>); 4] {
    [
        ("claims", report.claims.iter().map(claim_item).collect()),
        ("groups", report.groups.iter().map(group_item).collect()),
        ("retainedVolumes", report.retained.iter().map(|volume| volume.metadata.name.as_str().into()).collect()),
        ("risks", report.risks.iter().map(risk_item).collect()),
    ]
}

fn snapshot_item<'a, Nodes>(snapshot: &'a Snapshot, state: &'a SnapshotState, nodes: Nodes) -> SnapshotItem<'a, Nodes> {
    let (namespace, name) = (&snapshot.metadata.namespace, &snapshot.metadata.name);
    let copy_first = state.can_be_saved && state.is_or_may_be_lost();
    SnapshotItem {
        namespace,
        name,
        verdict: state.verdict.name(),
        place: &state.place,
        message: &state.message,
        copy_first,
        nodes,
    }
}

fn claim_item(LostClaim { claim, place, restorable_from, workload, size, can_be_saved }: &LostClaim) -> Value {
    let (namespace, name) = (&claim.metadata.namespace, &claim.metadata.name);
    json!({
        "namespace": namespace, "name": name, "place": place, "restorableFrom": restorable_from,
        "workload": workload, "bytes": size.units(), "copyFirst": can_be_saved,
    })
}

fn group_item(BrokenGroup { namespace, name, lost, remaining, deleted }: &BrokenGroup) -> Value {
    json!({"namespace": namespace, "name": name, "lost": lost, "remaining": remaining, "deleted": deleted})
}

fn cost_item(name: &str, Cost { claims, without_snapshot, size }: &Cost) -> Value {
    json!({"name": name, "claims": claims, "withoutSnapshot": without_snapshot, "bytes": size.units()})
}

fn risk_item(Risk { domain, cost, snapshots, workloads }: &Risk) -> Value {
    let (kind, name) = domain.parts();
    let mut item = cost_item(name, cost);
    (item["kind"], item["snapshots"]) = (kind.into(), (*snapshots).into());
    item["workloads"] = workloads.iter().map(|(name, cost)| cost_item(name, cost)).collect();
    item
}
