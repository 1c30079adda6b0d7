//! The audit for programs. Its fields are a public format, described in `docs/audit.md`.

use std::collections::HashMap;

use anyhow::Result;
use berth_audit::{LostClaim, Report, SnapshotState};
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
    let claims: Result<Vec<_>> =
        report.claims.iter().map(|claim| Ok(format!("\n  {}", output::json_line(&claim_item(claim))?))).collect();
    let (unreachable, installation) = (output::json_line(&report.unreachable)?, output::json_line(&installation)?);
    output::print(&format!(
        "\n], \"claims\": [{}\n], \"unreachableNodes\": {unreachable}, \"installation\": {installation}}}\n",
        claims?.join(",")
    ))
}

pub fn print_yaml(report: &Report, installation: Option<&str>) -> Result<()> {
    let snapshots = report.snapshots.iter().map(|(snapshot, state)| snapshot_item(snapshot, state, &state.nodes));
    let claims: Vec<_> = report.claims.iter().map(claim_item).collect();
    output::print_yaml(
        &json!({"snapshots": snapshots.collect::<Vec<_>>(), "claims": claims, "unreachableNodes": report.unreachable, "installation": installation}),
    )
}

fn snapshot_item<'a, Nodes>(snapshot: &'a Snapshot, state: &'a SnapshotState, nodes: Nodes) -> SnapshotItem<'a, Nodes> {
    let (namespace, name) = (&snapshot.metadata.namespace, &snapshot.metadata.name);
    SnapshotItem { namespace, name, verdict: state.verdict.name(), place: &state.place, message: &state.message, nodes }
}

fn claim_item(LostClaim { claim, place, restorable_from }: &LostClaim) -> Value {
    let (namespace, name) = (&claim.metadata.namespace, &claim.metadata.name);
    json!({"namespace": namespace, "name": name, "place": place, "restorableFrom": restorable_from})
}
