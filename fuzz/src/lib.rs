//! What must hold of each parser, whatever its input.
#![expect(clippy::panic, clippy::unwrap_used, reason = "a panic is how a fuzzer learns of a fault")]

use std::path::Path;
use std::sync::LazyLock;

use berth_model::annotations::{NODE_ANNOTATION_AFFINITY, NODE_ANNOTATION_SELECTOR};
use berth_model::{Quantity, is_unprintable};
use berth_plugin::{Cluster, Config, Node, Plan};
use berth_simulate::Scenario;

pub fn check(parser: &str, text: &str) {
    match parser {
        "selector" => annotation(NODE_ANNOTATION_SELECTOR, text),
        "affinity" => annotation(NODE_ANNOTATION_AFFINITY, text),
        "quantity" => quantity(text),
        "scenario" => scenario(text),
        _ => panic!("there is no parser {parser:?}"),
    }
}

/// It is refused by name in plain text, or gives a plan that survives the trip through the host.
fn annotation(key: &str, text: &str) {
    static CONFIG: LazyLock<Config> = LazyLock::new(|| Config::parse("").unwrap());
    let pod = serde_json::json!({"metadata": {"annotations": {key: text}}}).to_string();
    let assessment = berth_plugin::assess(pod.as_bytes(), &NoCluster, &CONFIG).unwrap();
    if let Some(reason) = assessment.hold() {
        assert!(reason.contains(key) && reason.len() < 4096 && !reason.contains(is_unprintable), "{reason:?}");
        return;
    }
    let plan = assessment.plan();
    let returned: Plan = serde_json::from_slice(&serde_json::to_vec(&plan).unwrap()).unwrap();
    let annotations = plan.reads().annotations.into_iter().map(|key| (key, text.to_owned())).collect();
    let node = Node { annotations, ..Node::default() };
    assert_eq!((plan.filter(&node), plan.score(&node)), (returned.filter(&node), returned.score(&node)));
    assert!(plan.score(&node) <= 100 && !plan.is_looser_than(&returned));
}

fn quantity(text: &str) {
    if let Ok(amount) = text.parse::<Quantity>() {
        assert_eq!(amount.to_string().parse(), Ok(amount));
        assert_eq!(amount.units().signum(), amount.millis().signum());
    }
}

fn scenario(text: &str) {
    if let Err(error) = Scenario::parse(Path::new("fuzz.yaml"), text) {
        assert!(error.to_string().contains("fuzz.yaml"), "{error}");
    }
}

struct NoCluster;

impl Cluster for NoCluster {
    fn get(&self, resource: &str, _: &str, _: &str) -> Result<Option<Vec<u8>>, String> {
        Err(format!("a pod without claims read {resource}"))
    }

    fn find(&self, resource: &str, _: &str, _: &[&str]) -> Result<Vec<Vec<u8>>, String> {
        Err(format!("a pod without claims read {resource}"))
    }

    fn nodes_with_label(&self, _: &str, _: &str, _: u32) -> Result<Option<Vec<String>>, String> {
        Ok(None)
    }
}
