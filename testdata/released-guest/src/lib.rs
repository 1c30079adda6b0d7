//! Holds every pod until the class `go` exists, and then allows the nodes in zone b and prefers n3. It uses every
//! function of `scheduler.wit` beside it, which is the first release's and must never change.
#![cfg(target_arch = "wasm32")]
#![expect(unsafe_code, reason = "wit-bindgen generates the calls across the component boundary")]

use berth::scheduler::cluster;
use exports::berth::scheduler::hooks::*;

wit_bindgen::generate!({ path: "scheduler.wit", world: "plugin" });
export!(Released);

const CLASSES: &str = "storageclasses.storage.k8s.io";
const ZONE: &str = "topology.kubernetes.io/zone";

struct Released;

fn may_go() -> Result<bool, String> {
    Ok(cluster::get(CLASSES, "", "go")?.is_some() && cluster::find(CLASSES, "name", &["go".into()])?.len() == 1)
}

impl Guest for Released {
    fn configure(_: String) -> Result<(), String> {
        Ok(())
    }

    fn resources() -> Vec<ResourceType> {
        let indexes = vec![Index { name: "name".into(), fields: vec![vec!["metadata".into(), "name".into()]] }];
        let (name, version, kind) = (CLASSES.into(), "v1".into(), "StorageClass".into());
        vec![ResourceType { name, version, kind, namespaced: false, indexes }]
    }

    fn events() -> Vec<Event> {
        let nodes = Event { resource: "nodes".into(), actions: vec![Action::Add, Action::Update] };
        vec![nodes, Event { resource: CLASSES.into(), actions: vec![Action::Add] }]
    }

    fn pods() -> Option<Concerns> {
        None
    }

    fn pre_filter(_: Object) -> Result<Decision, String> {
        let reads = NodeKeys { name: true, labels: vec![ZONE.into()], annotations: Vec::new() };
        let candidates = cluster::nodes_with_label(ZONE, "b", 100)?;
        let plan = Plan { reads, filters: true, scores: true, candidates, summary: "it needs zone b".into() };
        let verdict = if may_go()? { Verdict::Proceed(plan) } else { Verdict::Hold("there is no class go".into()) };
        Ok(Decision { verdict, state: b"b".into(), warnings: Vec::new() })
    }

    fn filter(zone: State, node: Node) -> Option<String> {
        (!node.labels.iter().any(|(_, value)| value.as_bytes() == zone)).then(|| "node(s) are not in zone b".into())
    }

    fn score(_: State, node: Node) -> u8 {
        if node.name == "n3" { 100 } else { 0 }
    }

    fn node_hint(_: State, _: Action, _: Option<Node>, _: Option<Node>) -> Hint {
        Hint::Queue
    }

    fn object_hint(_: State, _: Object, _: Change) -> Result<Hint, String> {
        Ok(if may_go()? { Hint::Queue } else { Hint::Skip })
    }

    fn explain(_: Object) -> Result<Vec<Chain>, String> {
        let (effect, rule) = (if may_go()? { Effect::Required } else { Effect::Held }, "the class go".into());
        Ok(vec![Chain { links: Vec::new(), effect, place: "zone b".into(), rule, advice: String::new(), probe: None }])
    }
}
