//! The CSI provisioner of every class. Its Events and retries follow external-provisioner.

use std::collections::BTreeMap;

use berth_cluster::{Cluster, Typed};
use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, Node, StorageClass, Volume};
use serde_json::json;

use super::storage::{Storage, source_of};
use super::{Acts, refusal};
use crate::error::{Stop, located};
use crate::scenario::format::{Code, Fault, FaultOutcome, items};
use crate::timers::Timers;
use crate::world::{Change, Key, World};
use crate::{Actor, Error, Scenario, Time, Tone};

const MAX_BACKOFF: Time = Time::seconds(300);
const SIMULATED: &str = "simulated fault";

pub(crate) struct Provisioner<'a> {
    scenario: &'a Scenario,
    storage: Storage<'a>,
    /// Each with the number of calls that it has spoilt.
    faults: Vec<(&'a Fault, u32)>,
    jobs: BTreeMap<Key, Job>,
    timers: Timers<Key>,
}

/// A claim that wants a volume.
#[derive(Default)]
struct Job {
    failures: u32,
    call: Option<Call>,
    /// Whether the claim was updated during the call.
    updated: bool,
    /// The node of the last call that the timeline shows.
    shown: Option<Option<String>>,
    /// After `InvalidArgument`: until when the claim is skipped, unless its class is no longer the one with this UID.
    skipped: Option<(Time, String)>,
    source: Option<Key>,
}

struct Call {
    /// None for an immediate claim that can go anywhere.
    node: Option<String>,
    failure: Option<Failure>,
}

struct Failure {
    /// None if the driver was not called.
    code: Option<Code>,
    /// What the Event says, and what the timeline does.
    error: String,
    shown: String,
}

impl Failure {
    fn of_driver(code: Code, why: &str) -> Self {
        Self {
            code: Some(code),
            error: format!("rpc error: code = {code:?} desc = {why}"),
            shown: format!("{code:?}: {why}"),
        }
    }
}

impl<'a> Provisioner<'a> {
    pub(crate) fn new(scenario: &'a Scenario, cluster: &Cluster) -> Result<Self, Error> {
        let faults = items(&scenario.document.provisioner.faults).map(|(_, fault)| (fault, 0)).collect();
        let storage = Storage::new(scenario, cluster)?;
        Ok(Self { scenario, storage, faults, jobs: BTreeMap::new(), timers: Timers::default() })
    }

    /// Tries the claim at once, or as soon as the running call ends.
    fn nudge(&mut self, world: &World, key: &Key) {
        let job = self.jobs.entry(key.clone()).or_default();
        // A call dies with its node, and reports nothing.
        job.call.take_if(|call| is_gone(world, call.node.as_deref()));
        match job.call {
            Some(_) => job.updated = true,
            None => self.timers.set(key.clone(), world.now),
        }
    }

    fn begin(&mut self, world: &mut World, key: &Key) -> Result<(), Stop> {
        let claim = world.get::<Claim>(key);
        let Some(claim) = claim.filter(|claim| wants_volume(&world.cluster, claim)).cloned() else {
            return self.end(world, key);
        };
        let skipped = self.jobs.get(key).and_then(|job| job.skipped.as_ref());
        if let Some((until, _)) = skipped.filter(|(until, uid)| world.now < *until && *uid == class_uid(world, &claim))
        {
            self.timers.set(key.clone(), *until);
            return Ok(());
        }
        let source = source_of(&world.cluster, &claim);
        let node = claim.selected_node().map(str::to_owned).or_else(|| self.node_near(world, source.as_ref()?));

        let fault = self.fault_for(key, node.as_deref(), world.now);
        let mut ends = Some(world.now + self.scenario.document.provisioner.delay);
        let failure = match fault {
            Some(Fault { outcome: FaultOutcome::Ignore, until, .. }) => {
                until.iter().for_each(|&until| self.timers.set(key.clone(), until));
                return Ok(());
            }
            Some(Fault { outcome: FaultOutcome::Hang, until, .. }) => {
                ends = *until;
                None
            }
            Some(Fault { outcome: FaultOutcome::HandBack, .. }) => {
                Some(Failure::of_driver(Code::ResourceExhausted, SIMULATED))
            }
            Some(Fault { outcome: FaultOutcome::Fail, message: Some(text), .. }) => {
                Some(Failure { code: None, error: text.clone(), shown: text.clone() })
            }
            Some(Fault { outcome: FaultOutcome::Fail, code, .. }) => {
                Some(Failure::of_driver(code.unwrap_or(Code::Internal), SIMULATED))
            }
            None if is_gone(world, node.as_deref()) => return Ok(()),
            None => None,
        };
        let failure = match (failure, &source) {
            (None, Some(source)) => self.check_source(world, &claim, source, node.as_deref()),
            (failure, _) => failure,
        };
        if let Some(source) = source.as_ref().filter(|source| refusal::of(world, &claim, source).is_none()) {
            refusal::protect(world, source, true)?;
        }

        let job = self.jobs.entry(key.clone()).or_default();
        let place = node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        let work =
            source.as_ref().map_or_else(|| "making an empty volume".into(), |source| format!("copying {source}"));
        if fault.is_some_and(|fault| fault.outcome == FaultOutcome::Hang) {
            world.note(Actor::Provisioner, Tone::Bad, key, format!("{work}{place}; the call hangs"));
        } else if job.shown.as_ref() != Some(&node) {
            world.note(Actor::Provisioner, Tone::Plain, key, work + &place);
        }
        (job.shown, job.call, job.updated) = (Some(node.clone()), Some(Call { node, failure }), false);
        job.source = source;
        ends.into_iter().for_each(|ends| self.timers.set(key.clone(), ends));
        let message =
            format!("External provisioner is provisioning volume for claim \"{}/{}\"", key.namespace, key.name);
        Ok(world.event(key, "Normal", "Provisioning", &message)?)
    }

    /// An immediate claim's copy is made where its source is.
    fn node_near(&self, world: &World, source: &Key) -> Option<String> {
        let (near, far): (Vec<&Node>, Vec<&Node>) =
            world.cluster.all().partition(|node| self.storage.reaches(world, source, node) != Some(false));
        near.first().or(far.first()).filter(|_| !far.is_empty()).map(|node| node.metadata.name.clone())
    }

    fn fault_for(&mut self, claim: &Key, node: Option<&str>, now: Time) -> Option<&'a Fault> {
        let (fault, uses) = self.faults.iter_mut().find(|(fault, uses)| {
            fault.claim.as_ref().is_none_or(|name| Key::named(Claim::KIND, name) == *claim)
                && fault.node.as_ref().is_none_or(|nodes| nodes.contains(node.unwrap_or_default()))
                && fault.from <= now
                && fault.until.is_none_or(|until| now < until)
                && fault.times.is_none_or(|times| *uses < times)
        })?;
        *uses += 1;
        Some(fault)
    }

    fn finish(&mut self, world: &mut World, key: &Key, call: Call) -> Result<(), Stop> {
        let Some(claim) = world.get::<Claim>(key).cloned() else { return Ok(()) };
        let Some(Failure { code, error, shown }) = call.failure else {
            let node = call.node.as_deref().and_then(|name| world.cluster.get::<Node>("", name)).cloned();
            return self.create_volume(world, key, &claim, node.as_ref());
        };
        let is_old = self.scenario.document.provisioner.version < 6;
        let wrapped = format!("failed to provision volume with StorageClass {:?}: {error}", claim.class_name());
        let message = if is_old { wrapped } else { error };
        world.event(key, "Warning", "ProvisioningFailed", &message)?;
        let has_topology = !self.scenario.document.provisioner.topology_key.is_empty();
        if let Some(node) = claim.selected_node().filter(|_| has_topology && code == Some(Code::ResourceExhausted)) {
            self.end(world, key)?;
            world.note(Actor::Provisioner, Tone::Bad, key, format!("handed back: ResourceExhausted on {node}"));
            return Ok(world.annotate(key, SELECTED_NODE, None)?);
        }
        let job = self.jobs.entry(key.clone()).or_default();
        job.failures += 1;
        job.skipped = (!is_old && code == Some(Code::InvalidArgument))
            .then(|| (world.now + MAX_BACKOFF, class_uid(world, &claim)));
        let wait = if job.updated { Time::ZERO } else { Time::backoff(job.failures, MAX_BACKOFF) };
        self.timers.set(key.clone(), world.now + wait);
        world.note(Actor::Provisioner, Tone::Bad, key, format!("failed: {shown}"));
        Ok(())
    }

    /// Forgets the claim, and lets its snapshot go unless another is being restored from that.
    fn end(&mut self, world: &mut World, key: &Key) -> Result<(), Stop> {
        let Some(source) = self.jobs.remove(key).and_then(|job| job.source) else { return Ok(()) };
        if self.jobs.values().all(|job| job.source.as_ref() != Some(&source)) {
            refusal::protect(world, &source, false)?;
        }
        Ok(())
    }

    /// The source counts as it is when the call starts.
    fn check_source(&self, world: &mut World, claim: &Claim, source: &Key, node: Option<&str>) -> Option<Failure> {
        if let Some(why) = refusal::of(world, claim, source) {
            return Some(Failure {
                code: None,
                error: format!("error getting handle for DataSource: {why}"),
                shown: why,
            });
        }
        let node = node?;
        let reaches = self.storage.reaches(world, source, world.cluster.get("", node)?);
        if reaches.is_none() {
            let doubt = format!("nothing says where {source} is, so any node can copy it; set provisioner.data");
            world.warn(located(&self.scenario.file, self.scenario.line, doubt));
        }
        (reaches == Some(false))
            .then(|| Failure::of_driver(Code::NotFound, &format!("the data of {source} is not on {node}")))
    }

    fn create_volume(&mut self, world: &mut World, key: &Key, claim: &Claim, node: Option<&Node>) -> Result<(), Stop> {
        let name = format!("pvc-{}", claim.metadata.uid);
        let driver = world.cluster.class_of(claim).map(|class| &class.provisioner);
        let label = &self.scenario.document.provisioner.topology_key;
        let affinity = node.and_then(|node| node.metadata.labels.get(label)).map(|value| {
            let requirement = json!({"key": label, "operator": "In", "values": [value]});
            json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}})
        });
        let attributes = Some(&claim.spec.volume_attributes_class_name).filter(|name| !name.is_empty());
        let spec = json!({
            "storageClassName": claim.class_name(), "volumeAttributesClassName": attributes,
            "capacity": {"storage": claim.requested_size()}, "accessModes": claim.spec.access_modes,
            "volumeMode": claim.spec.volume_mode, "csi": {"driver": driver, "volumeHandle": name},
            "nodeAffinity": affinity,
            "claimRef": {"kind": Claim::KIND.name, "namespace": key.namespace, "name": key.name, "uid": claim.metadata.uid},
        });
        let volume = json!({"apiVersion": "v1", "kind": Volume::KIND.name, "metadata": {"name": name}, "spec": spec});
        world.put(&Key::new(Volume::KIND, "", &name), volume)?;
        self.end(world, key)?;
        Ok(world.event(key, "Normal", "ProvisioningSucceeded", &format!("Successfully provisioned volume {name}"))?)
    }
}

impl Acts for Provisioner<'_> {
    fn observe(&mut self, world: &mut World, change: &Change) {
        self.storage.observe(world, change);
        if change.result::<Claim>().is_some_and(|claim| claim.spec.volume_name.is_empty()) {
            self.nudge(world, &change.key);
        } else if change.is::<Claim>() {
            // Its next turn ends the job, which lets its snapshot go.
            if let Some(job) = self.jobs.get_mut(&change.key) {
                *job = Job { source: job.source.take(), ..Job::default() };
                self.timers.set(change.key.clone(), world.now);
            }
        } else if change.is::<StorageClass>() && change.before.is_none() {
            // A claim that has failed is left to its backoff: a class is no reason to retry.
            let claims =
                world.cluster.unbound_claims(&change.key.name).map(|claim| Key::typed::<Claim>(&claim.metadata));
            for key in claims.filter(|key| !self.jobs.contains_key(key)).collect::<Vec<_>>() {
                self.nudge(world, &key);
            }
        } else if change.is::<Node>() && (change.before.is_none() || change.after.is_none()) {
            let is_there = |key: &&Key| world.get(key).and_then(Claim::selected_node) == Some(&change.key.name);
            for key in self.jobs.keys().filter(is_there).cloned().collect::<Vec<_>>() {
                self.nudge(world, &key);
            }
        }
    }

    fn due(&self) -> Option<Time> {
        self.timers.next()
    }

    fn act(&mut self, world: &mut World) -> Result<(), Stop> {
        let Some(key) = self.timers.pop() else { return Ok(()) };
        match self.jobs.get_mut(&key).and_then(|job| job.call.take()) {
            Some(call) => self.finish(world, &key, call),
            None => self.begin(world, &key),
        }
    }
}

fn wants_volume(cluster: &Cluster, claim: &Claim) -> bool {
    let has_node = claim.selected_node().is_some_and(|node| !node.is_empty());
    let provisions = |class: &StorageClass| class.can_provision() && (has_node || !class.waits_for_first_consumer());
    claim.spec.volume_name.is_empty() && cluster.class_of(claim).is_some_and(provisions)
}

fn class_uid(world: &World, claim: &Claim) -> String {
    world.cluster.class_of(claim).map(|class| class.metadata.uid.clone()).unwrap_or_default()
}

fn is_gone(world: &World, node: Option<&str>) -> bool {
    node.is_some_and(|name| world.cluster.get::<Node>("", name).is_none())
}
