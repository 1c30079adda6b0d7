//! `berth controller`: the same decisions as in a cluster, with writes that never fail or wait.

use std::collections::VecDeque;

use berth_repair::{Notice, Settings, WorkQueue};
use berth_runtime::Plugin;

use super::{Acts, gate};
use crate::error::Stop;
use crate::scenario::format::{Downtime, items};
use crate::world::{Change, Key, World};
use crate::{Actor, Error, Scenario, Time, Tone};

pub(crate) struct Controller<'a> {
    plugin: &'a Plugin,
    settings: Settings,
    /// When it starts and stops, in turn.
    switches: VecDeque<Time>,
    /// None while it is down, so a restart forgets all that it saw.
    work_queue: Option<WorkQueue>,
    has_gate: bool,
    gate: Option<berth_gate::WorkQueue>,
}

impl<'a> Controller<'a> {
    /// None if the scenario has no controller, or there is no guest for it to ask.
    pub(crate) fn new(scenario: &Scenario, plugin: Option<&'a Plugin>) -> Result<Option<Self>, Error> {
        let Some(given) = &scenario.document.controller else { return Ok(None) };
        let mut settings = Settings { scheduler_names: given.scheduler_names.clone(), ..Settings::default() };
        settings.redirect = given.redirect || given.gate;
        settings.grace = given.grace.map_or(settings.grace, Into::into);
        for (line, name) in items(&given.disable) {
            settings.disabled.push(name.parse().map_err(|cause: String| Error::at(&scenario.file, line, cause))?);
        }
        let mut switches = VecDeque::from([Time::ZERO]);
        for (line, &Downtime { from, until }) in items(&given.down) {
            if switches.back() > Some(&from) || from > until {
                return Err(Error::at(&scenario.file, line, "the times in `down` must be in order"));
            }
            switches.extend([from, until]);
        }
        Ok(plugin.map(|plugin| Self { plugin, settings, switches, work_queue: None, has_gate: given.gate, gate: None }))
    }

    /// The webhook fails open while the controller is down.
    pub(crate) fn admit(&self, world: &mut World, change: &mut Change) {
        let switches_due = self.switches.iter().take_while(|time| **time <= world.now).count();
        if self.has_gate && self.work_queue.is_some() == switches_due.is_multiple_of(2) {
            gate::admit(world, self.plugin, &self.settings, change);
        }
    }

    fn switch(&mut self, world: &mut World) {
        self.work_queue =
            self.work_queue.is_none().then(|| WorkQueue::new(&world.cache.cluster, world.now.timestamp()));
        let start_gate = || berth_gate::WorkQueue::new(&world.cache.cluster, Default::default(), world.now.timestamp());
        self.gate = (self.has_gate && self.work_queue.is_some()).then(start_gate);
        world.work += world.known.len();
        if let (None, Some(until)) = (&self.work_queue, self.switches.front()) {
            world.note(Actor::Controller, Tone::Plain, "", format!("down until {until}"));
        } else if world.now > Time::ZERO {
            world.note(Actor::Controller, Tone::Plain, "", "started");
        }
    }
}

impl Acts for Controller<'_> {
    fn observe(&mut self, world: &mut World, change: &Change) {
        let berth_cache::Change { before, after } = &change.cached;
        if let Some(work_queue) = &mut self.work_queue {
            work_queue.observe(&world.cache.cluster, before.as_deref(), after.as_deref(), world.now.timestamp());
        }
        if let Some(gate) = &mut self.gate {
            gate.observe(&world.cache.cluster, self.plugin, before.as_deref(), after.as_deref(), world.now.timestamp());
        }
    }

    fn due(&self) -> Option<Time> {
        let due = [
            self.work_queue.as_ref().and_then(WorkQueue::next_due),
            self.gate.as_ref().and_then(berth_gate::WorkQueue::next_due),
        ];
        due.into_iter().flatten().map(Time::of).chain(self.switches.front().copied()).min()
    }

    fn act(&mut self, world: &mut World) -> Result<(), Stop> {
        if self.switches.pop_front_if(|time| *time <= world.now).is_some() {
            self.switch(world);
            return Ok(());
        }
        if let Some(work_queue) = &mut self.gate
            && gate::act(world, self.plugin, work_queue)?
        {
            return Ok(());
        }
        let next = |work_queue: &mut WorkQueue| {
            work_queue.next(&world.cache.cluster, self.plugin, &self.settings, world.now.timestamp())
        };
        let Some((_, decision)) = self.work_queue.as_mut().and_then(next) else { return Ok(()) };
        world.work += 500;
        for warning in &decision.warnings {
            report(world, "Warning", Tone::Bad, warning)?;
        }
        if let Some(write) = decision.write {
            world.patch(&Key::new(write.kind, &write.namespace, &write.name), &write.patch)?;
            report(world, "Normal", Tone::Good, &write.event)?;
        }
        Ok(())
    }
}

pub(super) fn report(world: &mut World, kind: &str, tone: Tone, notice: &Notice) -> Result<(), Stop> {
    let about = Key::new(notice.kind, &notice.namespace, &notice.name);
    world.note(Actor::Controller, tone, &about, format!("{}: {}", notice.reason, notice.message));
    Ok(world.event(&about, kind, notice.reason, &notice.message)?)
}
