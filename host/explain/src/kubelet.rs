//! What a node's kubelet and the volume's attacher report of a pod that has its node.

use std::collections::HashMap;

use berth_cluster::{Cluster, Typed};
use berth_model::{Claim, Event, Node, Pod, Volume, VolumeAttachment, excerpt, is_read_write_once};
use serde_json::Value;

/// A cause, and what to do about it.
pub type Stuck = (String, String);

pub fn refusal(pod: &Pod) -> Option<Stuck> {
    let (node, reason, message) =
        (&pod.spec.node_name, excerpt(&pod.status.reason, 60), excerpt(&pod.status.message, 500));
    pod.is_refused().then(|| {
        (
            format!("the kubelet of {node} refused it with {reason}: \"{message}\""),
            format!(
                "A refused pod never starts. Keep its claims, and recreate it without nodeName, so that a scheduler \
                 finds it a node. If it must run on {node}, first fix what the kubelet names."
            ),
        )
    })
}

/// Refused pods stay listed long after their workload has made others that run.
pub struct Replacements<'a>(HashMap<Role<'a>, Option<&'a str>>);

/// What a pod shares with its replacement: the namespace, the workload's kind and name, and its claims.
type Role<'a> = (&'a str, (&'a str, &'a str), Vec<String>);

/// `None` for a pod that only one of its own name can replace.
fn role_of(pod: &Pod) -> Option<Role<'_>> {
    let workload = pod.metadata.controllers().last().filter(|(kind, _)| *kind != "StatefulSet")?;
    Some((&pod.metadata.namespace, workload, pod.claims().filter(|it| !it.ephemeral).map(|it| it.name).collect()))
}

impl<'a> Replacements<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let mut newest = HashMap::<_, Option<&str>>::new();
        for pod in cluster.all().filter(|pod: &&Pod| pod.status.phase != "Failed") {
            if let Some(role) = role_of(pod) {
                let time = newest.entry(role).or_default();
                *time = pod.metadata.creation_timestamp.as_deref().max(*time);
            }
        }
        Self(newest)
    }

    pub fn have(&self, pod: &'a Pod) -> bool {
        let newest = role_of(pod).and_then(|role| self.0.get(&role));
        newest.is_some_and(|time| *time >= pod.metadata.creation_timestamp.as_deref())
    }
}

/// The Event that says why the pod's volumes are not mounted, unless the pod has since got past that.
pub fn last_error<'a>(cluster: &'a Cluster, pod: &'a Pod) -> Option<&'a Event> {
    let own = |claim| cluster.attachment_to(claim, &pod.spec.node_name);
    let is_attached = || {
        let mut attachable = cluster
            .claims_of(pod)
            .filter(|it| cluster.needs_attachment(it) || cluster.attachments_of(it).next().is_some())
            .peekable();
        attachable.peek().is_some() && attachable.all(|claim| own(claim).is_some_and(|it| it.status.attached))
    };
    let is_over = |event: &Event| event.reason == Event::FAILED_ATTACH && is_attached();
    let errors =
        cluster.events_about("Pod", &pod.metadata).filter(|event| event.is_about_mounting() && !is_over(event));
    // The kubelet's own timeout follows every other error, and names no cause.
    let event =
        errors.max_by_key(|event| (!event.message.starts_with("Unable to attach or mount"), event.last_seen()))?;
    let status =
        &cluster.object(&Pod::KIND.resource, &pod.metadata.namespace, &pod.metadata.name)?.to_value()["status"];
    (!has_mounted(status)).then_some(event)
}

/// A kubelet turns to a pod's sandbox and containers only once its volumes are mounted.
fn has_mounted(status: &Value) -> bool {
    let list = |field| status[field].as_array().into_iter().flatten();
    let is_begun = |container: &Value| {
        let state = &container["state"];
        state["running"].is_object()
            || state["terminated"].is_object()
            || state["waiting"]["reason"]
                .as_str()
                .is_some_and(|why| !["ContainerCreating", "PodInitializing"].contains(&why))
    };
    list("conditions").any(|it| it["type"] == "PodReadyToStartContainers" && it["status"] == "True")
        || list("initContainerStatuses").chain(list("containerStatuses")).any(is_begun)
}

/// For an error whose cause is not known otherwise.
pub fn on_error(pod: &Pod, event: &Event) -> Stuck {
    let node = &pod.spec.node_name;
    match event.reason == Event::FAILED_ATTACH {
        true => (
            format!("a volume cannot be attached to its node {node}"),
            keep_trying("the log of the driver's controller"),
        ),
        false => (
            format!("a volume cannot be mounted on its node {node}"),
            keep_trying(&format!("the logs of the kubelet and any driver on {node}")),
        ),
    }
}

fn keep_trying(logs: &str) -> String {
    format!(
        "Fix what the error names; see {logs}. Kubernetes keeps trying. Keep the pod's claims: a new one would start \
         empty."
    )
}

pub fn attach_error(cluster: &Cluster, pod: &Pod, claim: &Claim) -> Option<Stuck> {
    let own =
        cluster.attachments_of(claim).find(|it| it.spec.node_name == pod.spec.node_name && !it.status.attached)?;
    let (name, node, error) =
        (&claim.metadata.name, &pod.spec.node_name, excerpt(&own.status.attach_error.as_ref()?.message, 500));
    Some((
        format!("the volume of claim {name} cannot be attached to its node {node}: \"{error}\""),
        keep_trying("the log of the driver's controller"),
    ))
}

/// A ReadWriteOnce volume that is attached to another node than `node`, where no pod can be expected to use it.
pub fn stale_attachment(cluster: &Cluster, claim: &Claim, node: &str) -> Option<Stuck> {
    let volume = cluster.get::<Volume>("", &claim.spec.volume_name)?;
    let is_for_one_node =
        is_read_write_once(&volume.spec.access_modes) || *claim.spec.access_modes == ["ReadWriteOncePod"];
    let is_stale = |it: &&VolumeAttachment| {
        (it.status.attached || it.status.detach_error.is_some())
            && it.spec.node_name != node
            && cluster.users_of(claim).all(|user| user.spec.node_name != it.spec.node_name)
    };
    let VolumeAttachment { metadata, spec, status } =
        cluster.attachments_of(claim).find(is_stale).filter(|_| is_for_one_node)?;
    let (old, delete) = (&spec.node_name, format!("`kubectl delete volumeattachment {}`", metadata.name));
    let is_off =
        format!("First make sure that the machine {old} is off: two nodes that write to one volume corrupt it.");
    let (state, advice) = match (cluster.get::<Node>("", old), &status.detach_error) {
        (_, Some(error)) => (
            format!("and detaching it fails: \"{}\"", excerpt(&error.message, 500)),
            keep_trying("the log of the driver's controller")
                + " Do not remove the VolumeAttachment's finalizer while the storage system shows it attached.",
        ),
        (None, _) if cluster.check_readable(&Node::KIND.resource).is_ok() => (
            "which is gone".into(),
            format!(
                "Kubernetes usually detaches it within six minutes, and you can do so by hand. {is_off} Then run \
                 {delete}."
            ),
        ),
        (Some(node), _) if node.is_unreachable() => (
            "which is unreachable".into(),
            format!(
                "{is_off} Then have Kubernetes detach all its volumes: `kubectl taint node {old} \
                 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute`. Lift that taint before the node returns."
            ),
        ),
        _ => (
            "where no pod is going to use it".into(),
            format!(
                "Kubernetes detaches it once the kubelet of {old} has unmounted it. If that takes long, see that \
                 kubelet's log. Detaching a mounted volume can corrupt it, so run {delete} only if it is not mounted \
                 there."
            ),
        ),
    };
    Some((format!("the volume of claim {} is still attached to node {old}, {state}", claim.metadata.name), advice))
}
