//! Berth's rules, and one more: no pod goes to a node under maintenance, unless its namespace is exempt.

use berth_sdk::{Cluster, Effect, Finding, Link, Metadata, Node, NodeKeys, Object, Pod, Resource, Result, Rule};

berth_sdk::guest!(berth_rules::All, Maintenance);

const UNDER_MAINTENANCE: &str = "example.com/maintenance";
const EXEMPT: &str = "example.com/maintenance-exempt";

#[derive(serde::Deserialize)]
struct Namespace {
    metadata: Metadata,
}

impl Object for Namespace {
    const RESOURCE: &str = "namespaces";
    const KIND: &str = "Namespace";
    const NAMESPACED: bool = false;

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

#[derive(Default)]
struct Maintenance;

impl Rule for Maintenance {
    /// The limit is the same for every pod that has it.
    type Limit = ();

    fn resources(&self) -> Vec<Resource> {
        vec![Resource::of::<Namespace>()]
    }

    fn findings(&self, pod: &Pod, cluster: &mut Cluster) -> Result<Vec<Finding<()>>> {
        let name = &pod.metadata.namespace;
        if cluster.get::<Namespace>("", name)?.is_some_and(|it| it.metadata.labels.get(EXEMPT) == Some("true")) {
            return Ok(Vec::new());
        }
        let evidence = vec![Link::new(Namespace::KIND, "", name, "not exempt")];
        let finding = Finding::new(evidence, Effect::Required(()), "the pod may not go to a node under maintenance")
            .with_place(format!("nodes without the annotation {UNDER_MAINTENANCE}"))
            .with_advice(format!("Wait for the maintenance to end, or label namespace {name} with {EXEMPT}=true."));
        Ok(vec![finding])
    }

    fn node_keys(_: &()) -> NodeKeys {
        NodeKeys::annotations([UNDER_MAINTENANCE])
    }

    fn filter(_: &(), node: &Node) -> Option<&'static str> {
        node.annotation(UNDER_MAINTENANCE).map(|_| "node(s) were under maintenance")
    }
}
