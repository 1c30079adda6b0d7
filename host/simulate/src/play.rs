//! The main loop: whoever is due first acts, and then everyone hears what changed.

use berth_cluster::Typed;
use berth_core::{Guest, ResourceType};
use berth_model::{Claim, Node, Pod, Volume};

use crate::actors::Acts;
use crate::actors::binder::Binder;
use crate::actors::controller::Controller;
use crate::actors::kubelet::Kubelet;
use crate::actors::provisioner::Provisioner;
use crate::actors::scheduler::Scheduler;
use crate::actors::steps::Steps;
use crate::error::Stop;
use crate::expect::{Watch, pod_state};
use crate::scenario::format::{Nodes, items};
use crate::world::{Key, World};
use crate::{Error, Outcome, PodOutcome, Scenario, Time};

/// In the units of [`World::work`].
const MAX_WORK: usize = 25_000_000;
const WORK_PER_ACT: usize = 20;

/// Plays a scenario. Without a guest, the scheduler is the stock one and there is no controller.
/// Objects of the `resources` that a guest declares are kept either way.
pub fn play(scenario: &Scenario, guest: Option<&dyn Guest>, resources: &[ResourceType]) -> Result<Outcome, Error> {
    let locate = |stop: Stop| stop.at(&scenario.file, scenario.line);
    let mut run = Run::start(scenario, guest, resources).map_err(locate)?;
    run.complete().map_err(|stop| locate(stop).after(&run.world.warnings))?;
    Ok(run.outcome())
}

struct Run<'a> {
    scenario: &'a Scenario,
    world: World,
    actors: Actors<'a>,
    watches: Vec<Watch<'a>>,
}

struct Actors<'a> {
    steps: Steps<'a>,
    binder: Binder,
    kubelet: Kubelet,
    provisioner: Provisioner<'a>,
    controller: Option<Controller<'a>>,
    scheduler: Scheduler<'a>,
}

impl Actors<'_> {
    /// Of those that are due together, the first here acts first.
    fn all(&mut self) -> impl Iterator<Item = &mut dyn Acts> {
        let always: [&mut dyn Acts; 4] = [&mut self.steps, &mut self.binder, &mut self.kubelet, &mut self.provisioner];
        let controller = self.controller.as_mut().map(|controller| controller as &mut dyn Acts);
        always.into_iter().chain(controller).chain([&mut self.scheduler as &mut dyn Acts])
    }
}

impl<'a> Run<'a> {
    fn start(scenario: &'a Scenario, guest: Option<&'a dyn Guest>, resources: &[ResourceType]) -> Result<Self, Stop> {
        let mut world =
            World::new(resources, scenario.document.controller.as_ref().and(guest).map(Guest::declarations));
        let watch = |(line, given)| {
            Watch::new(&world.cluster, line, given, scenario.end)
                .map_err(|cause| Error::at(&scenario.file, line, cause))
        };
        let watches = items(&scenario.document.expect).map(watch).collect::<Result<_, _>>()?;
        let actors = Actors {
            steps: Steps::start(scenario, &mut world)?,
            binder: Binder::default(),
            kubelet: Kubelet::default(),
            provisioner: Provisioner::new(scenario, &world.cluster)?,
            controller: Controller::new(scenario, guest)?,
            scheduler: Scheduler::new(
                &scenario.document.scheduler,
                guest.filter(|_| !scenario.document.scheduler.stock),
            ),
        };
        let mut run = Self { scenario, world, actors, watches };
        run.tell_changes();
        // A large cluster to start from is no sign of a run that will not end.
        run.world.work = 0;
        Ok(run)
    }

    fn tell_changes(&mut self) {
        while let Some(mut change) = self.world.changes.pop_front() {
            if let Some(controller) = &self.actors.controller {
                controller.admit(&mut self.world, &mut change);
            }
            // A node that is gone from the start is known only by what is left on it.
            let pinned = change.result::<Pod>().map(|pod| pod.spec.node_name.as_str());
            let node = pinned.or_else(|| change.result::<Claim>()?.selected_node());
            self.world.known.extend(node.map(|name| Key::new(Node::KIND, "", name)));
            self.actors.all().for_each(|actor| actor.observe(&mut self.world, &change));
        }
    }

    fn complete(&mut self) -> Result<(), Stop> {
        let after_end = self.scenario.end + Time::millis(1);
        loop {
            let now = self.world.now;
            let due =
                self.actors.all().enumerate().filter_map(|(position, actor)| Some((actor.due()?.max(now), position)));
            let (next, position) = due.min().unwrap_or((after_end, 0));
            if next > now {
                let next = next.min(after_end);
                self.watches.iter_mut().for_each(|watch| watch.look(&self.world, &self.actors.scheduler, next));
                self.world.work += 4 * self.watches.len();
            }
            if next >= after_end {
                return Ok(self.check_names()?);
            }
            if self.world.work > MAX_WORK {
                let advice = "shorten `duration`, repeat less, or start from fewer objects";
                return Err(Stop::Other(format!("stopped at {now}, since too much happens; {advice}")));
            }
            self.world.now = next;
            self.world.work += WORK_PER_ACT;
            self.actors.all().nth(position).map(|actor| actor.act(&mut self.world)).transpose()?;
            self.tell_changes();
        }
    }

    /// Only now is it certain that no step or template ever makes an object of some name.
    fn check_names(&self) -> Result<(), Error> {
        let document = &self.scenario.document;
        let nodes = |nodes: Option<&'a Nodes>| {
            nodes.and_then(Nodes::names).into_iter().flatten().map(|name| Key::named(Node::KIND, name))
        };
        let mut named: Vec<(u64, Key)> = Vec::new();
        let mut add = |line: u64, keys: &mut dyn Iterator<Item = Key>| named.extend(keys.map(|key| (line, key)));
        for (source, place) in &document.provisioner.data {
            let source = Key::parse(&self.world.cluster, source).into_iter();
            add(place.referenced.line(), &mut source.chain(nodes(Some(&place.value))));
        }
        for (line, fault) in items(&document.provisioner.faults) {
            let claim = fault.claim.iter().map(|name| Key::named(Claim::KIND, name));
            add(line, &mut claim.chain(nodes(fault.node.as_ref())));
        }
        for ((line, given), watch) in items(&document.expect).zip(&self.watches) {
            let volume = given.volume.iter().map(|name| Key::named(Volume::KIND, name));
            add(line, &mut [watch.subject.clone()].into_iter().chain(volume).chain(nodes(given.node.as_ref())));
        }
        match named.into_iter().find(|(_, key)| !self.world.known.contains(key)) {
            Some((line, key)) => Err(Error::at(&self.scenario.file, line, format!("the scenario has no {key}"))),
            None => Ok(()),
        }
    }

    fn outcome(self) -> Outcome {
        let Self { scenario, world, actors: Actors { scheduler, kubelet, .. }, watches } = self;
        let pod_outcome = |pod: &Pod| {
            let key = Key::typed::<Pod>(&pod.metadata);
            let (state, started) = (pod_state(&world, &scheduler, &key, pod), kubelet.started.get(&key).copied());
            let had_to_wait = started.is_some() || state.is_err() && !pod.is_finished();
            had_to_wait.then(|| PodOutcome {
                attempts: scheduler.record(&key).map_or(0, |record| record.attempts),
                node: state.as_ref().ok().map(|&node| node.into()),
                message: state.err().unwrap_or_default(),
                started,
                namespace: key.namespace,
                name: key.name,
            })
        };
        Outcome {
            name: scenario.name.clone(),
            file: scenario.file.to_string_lossy().into(),
            line: scenario.line,
            passed: watches.iter().all(|watch| watch.check.passed),
            duration: scenario.end,
            expectations: watches.into_iter().map(|watch| watch.check).collect(),
            pods: world.cluster.all().filter_map(pod_outcome).collect(),
            timeline: world.timeline,
            warnings: world.warnings,
        }
    }
}
