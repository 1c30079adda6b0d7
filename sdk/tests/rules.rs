//! What the SDK does for a rule, natively.
#![cfg(test)]

use berth_sdk::testing::FakeCluster;
use berth_sdk::{
    Cluster, Config, Effect, Finding, Link, Metadata, Node, NodeKeys, Object, Pod, Pods, Resource, Result, Rule,
};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Rack {
    metadata: Metadata,
}

impl Object for Rack {
    const RESOURCE: &str = "racks.example.com";
    const KIND: &str = "Rack";
    const NAMESPACED: bool = false;

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

/// Requires the first rack of the pod's team, and holds the pod while there is none.
#[derive(Default)]
struct TeamRack;

impl Rule for TeamRack {
    type Limit = String;

    fn resources(&self) -> Vec<Resource> {
        vec![Resource::of::<Rack>().with_index("team", &["spec.team"])]
    }

    fn findings(&self, pod: &Pod, cluster: &mut Cluster) -> Result<Vec<Finding<String>>> {
        let team = pod.metadata.labels.get("team").unwrap_or_default();
        Ok(vec![match cluster.find::<Rack>("team", &[team])?.first() {
            Some(rack) => {
                Finding::new(vec![Link::to(rack, "")], Effect::Required(rack.metadata.name.clone()), "it has a rack")
            }
            None => Finding::new(Vec::new(), Effect::Held, format!("team {team} has no rack")),
        }])
    }

    fn node_keys(_: &String) -> NodeKeys {
        NodeKeys::labels(["rack"])
    }

    fn filter(rack: &String, node: &Node) -> Option<&'static str> {
        (node.label("rack") != Some(rack)).then_some("node(s) are in another rack")
    }
}

/// Prefers the configured nodes, for pods with a claim.
#[derive(Default)]
struct Favourites(Vec<String>);

impl Rule for Favourites {
    type Limit = String;

    fn configure(&mut self, config: &mut Config) -> Result<()> {
        self.0 = config.take("favourites")?;
        Ok(())
    }

    fn pods(&self) -> Pods {
        Pods::with_claims()
    }

    fn findings(&self, _: &Pod, _: &mut Cluster) -> Result<Vec<Finding<String>>> {
        let prefer = |name: &String| Effect::Preferred { weight: 1, limit: name.clone() };
        Ok(self.0.iter().map(|name| Finding::new(Vec::new(), prefer(name), "it is a favourite")).collect())
    }

    fn node_keys(_: &String) -> NodeKeys {
        NodeKeys::name()
    }

    fn filter(name: &String, node: &Node) -> Option<&'static str> {
        (node.name() != name).then_some("node(s) are no favourites")
    }
}

/// [`TeamRack`], but for its declaration.
#[derive(Default)]
struct Undeclared;

impl Rule for Undeclared {
    type Limit = String;

    fn findings(&self, pod: &Pod, cluster: &mut Cluster) -> Result<Vec<Finding<String>>> {
        TeamRack.findings(pod, cluster)
    }

    fn node_keys(_: &String) -> NodeKeys {
        NodeKeys::default()
    }

    fn filter(rack: &String, node: &Node) -> Option<&'static str> {
        TeamRack::filter(rack, node)
    }
}

/// Declares the racks, and has nothing to say of any pod.
#[derive(Default)]
struct Declares;

impl Rule for Declares {
    type Limit = ();

    fn resources(&self) -> Vec<Resource> {
        TeamRack.resources()
    }

    fn findings(&self, _: &Pod, _: &mut Cluster) -> Result<Vec<Finding<()>>> {
        Ok(Vec::new())
    }

    fn node_keys(_: &()) -> NodeKeys {
        NodeKeys::default()
    }

    fn filter(_: &(), _: &Node) -> Option<&'static str> {
        None
    }
}

fn cluster<R: Rule>(config: &str) -> FakeCluster<R> {
    let node = |name, rack| json!({"kind": "Node", "metadata": {"name": name, "labels": {"rack": rack}}});
    let rack = |name| json!({"kind": "Rack", "metadata": {"name": name}, "spec": {"team": "red"}});
    let objects = [node("n1", "r2"), node("n2", "r1"), node("n3", "r1"), rack("r2"), rack("r1")];
    objects.into_iter().fold(FakeCluster::new(config).unwrap(), FakeCluster::with)
}

fn pod(team: &str) -> Value {
    json!({"metadata": {"name": "app", "labels": {"team": team}}, "spec": {"containers": []}})
}

fn with_claim(mut pod: Value) -> Value {
    pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    pod
}

#[test]
fn a_look_up_gives_objects_in_the_order_of_their_names() {
    let outcome = cluster::<TeamRack>("").schedule(&pod("red")).unwrap();
    assert_eq!((outcome.nodes, outcome.summary), (vec!["n2".to_owned(), "n3".to_owned()], "it has a rack".to_owned()));
}

#[test]
fn one_rules_hold_leaves_no_node() {
    let outcome = cluster::<(Favourites, TeamRack)>("favourites: [n1]").schedule(&with_claim(pod("blue"))).unwrap();
    assert_eq!((outcome.hold.as_deref(), outcome.nodes.len()), (Some("team blue has no rack"), 0));
}

#[test]
fn each_rule_is_asked_only_about_its_own_pods() {
    let cluster = cluster::<(TeamRack, Favourites)>("favourites: [n1, n3]");
    assert_eq!(cluster.schedule(&with_claim(pod("red"))).unwrap().nodes, ["n3", "n2"]);
    assert_eq!(cluster.schedule(&pod("red")).unwrap().nodes, ["n2", "n3"]);
}

#[test]
fn a_rule_sees_only_the_resources_and_node_keys_that_are_declared() {
    let error = cluster::<Undeclared>("").schedule(&pod("red")).unwrap_err();
    assert_eq!(error, "no rule declares the resource racks.example.com");
    assert_eq!(cluster::<(Undeclared, Declares)>("").schedule(&pod("red")).unwrap().nodes, [""; 0]);
}

#[test]
fn a_bad_configuration_is_refused_with_its_field_named() {
    for (config, fault) in [
        ("favorites: []", "unknown field `favorites`, expected one of `favourites`"),
        ("favourites: [n1, {}]", "favourites[1]: invalid type: map"),
        ("[n1]", "expected a mapping"),
    ] {
        let error = FakeCluster::<(TeamRack, Favourites)>::new(config).err().unwrap();
        assert!(error.contains(fault), "{error}");
    }
    let error = FakeCluster::<(Favourites, Favourites)>::new("").err().unwrap();
    assert!(error.contains("two rules take the field `favourites`"), "{error}");
}
