//! `berth controller`: the same decisions as in a cluster, with writes that never fail or wait.

use std::collections::VecDeque;

use berth_cluster::{EventType, NewEvent, Patch};
use berth_core::{Guest, Settings};
use berth_repair::{Protection, WorkQueue, Write};

use super::{Acts, gate};
use crate::error::Stop;
use crate::scenario::format::{Downtime, items};
use crate::world::{Change, Key, World};
use crate::{Actor, Error, Scenario, Time, Tone};

pub(crate) struct Controller<'a> {
    guest: &'a dyn Guest,
    settings: Settings,
    /// When it starts and stops, in turn.
    switches: VecDeque<Time>,
    /// None while it is down, so a restart forgets all that it saw.
    work_queue: Option<WorkQueue>,
    has_gate: bool,
    gate: Option<berth_gate::WorkQueue>,
    protection: Option<Protection>,
}

impl<'a> Controller<'a> {
    /// None if the scenario has no controller, or there is no guest for it to ask.
    pub(crate) fn new(scenario: &Scenario, guest: Option<&'a dyn Guest>) -> Result<Option<Self>, Error> {
        let Some(given) = &scenario.document.controller else { return Ok(None) };
        let mut settings = Settings { scheduler_names: given.scheduler_names.clone(), ..Settings::default() };
        settings.redirect = given.redirect || given.gate;
        settings.protects_snapshots = given.protect_snapshots;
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
        Ok(guest.map(|guest| Self {
            guest,
            settings,
            switches,
            work_queue: None,
            has_gate: given.gate,
            gate: None,
            protection: None,
        }))
    }

    /// The webhook fails open while the controller is down.
    pub(crate) fn admit(&self, world: &mut World, change: &mut Change) {
        let switches_due = self.switches.iter().take_while(|time| **time <= world.now).count();
        let is_up = self.has_gate && self.work_queue.is_some() == switches_due.is_multiple_of(2);
        if is_up && change.after.as_ref().is_some_and(|object| !berth_gate::admission::is_system(object.metadata())) {
            gate::admit(world, self.guest, &self.settings, change);
        }
    }

    fn switch(&mut self, world: &mut World) {
        self.work_queue =
            self.work_queue.is_none().then(|| WorkQueue::new(&world.cache.cluster, world.now.timestamp()));
        let (is_up, now) = (self.work_queue.is_some(), world.now.timestamp());
        self.gate = is_up.then(|| {
            berth_gate::WorkQueue::new(&world.cache.cluster, self.has_gate.then(Default::default), &self.settings, now)
        });
        self.gate.iter_mut().for_each(|gate| gate.set_may_patch_nodes(true, now));
        self.protection = is_up.then(|| Protection::new(now));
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
        let berth_cluster::cache::Change { before, after } = &change.cached;
        if let Some(work_queue) = &mut self.work_queue {
            work_queue.observe(&world.cache.cluster, before.as_deref(), after.as_deref(), world.now.timestamp());
        }
        if let Some(gate) = &mut self.gate {
            gate.observe(&world.cache.cluster, before.as_deref(), after.as_deref(), world.now.timestamp());
        }
        if let Some((protection, changed)) = self.protection.as_mut().zip(after.as_ref().or(before.as_ref())) {
            protection.observe(changed, world.now.timestamp());
        }
    }

    fn due(&self) -> Option<Time> {
        let due = [
            self.work_queue.as_ref().and_then(WorkQueue::next_due),
            self.gate.as_ref().and_then(|gate| gate.next_due(|_| true)),
            self.gate.as_ref().and_then(berth_gate::WorkQueue::labels_due),
            self.protection.as_ref().and_then(Protection::next_due),
        ];
        due.into_iter().flatten().map(Time::of).chain(self.switches.front().copied()).min()
    }

    fn act(&mut self, world: &mut World) -> Result<(), Stop> {
        if self.switches.pop_front_if(|time| *time <= world.now).is_some() {
            self.switch(world);
            return Ok(());
        }
        if let Some(work_queue) = &mut self.gate
            && gate::act(world, self.guest, work_queue)?
        {
            return Ok(());
        }
        let next = |work_queue: &mut WorkQueue| {
            work_queue.next(&world.cache.cluster, self.guest, &self.settings, world.now.timestamp())
        };
        let (repair, events) = match (self.work_queue.as_mut().and_then(next), &mut self.protection) {
            (Some((_, decision)), _) => (decision.write, decision.events),
            (None, Some(protection)) => {
                protection.next(&world.cache.cluster, self.guest, &self.settings, world.now.timestamp())
            }
            (None, None) => return Ok(()),
        };
        world.work += 500;
        let (patches, own): (Vec<_>, Vec<_>) =
            repair.map(|Write { patch, event, .. }| (patch, event)).into_iter().unzip();
        write(world, &patches, &[events, own].concat())
    }
}

pub(super) fn write(world: &mut World, patches: &[Patch], events: &[NewEvent]) -> Result<(), Stop> {
    for Patch { kind, namespace, name, body, .. } in patches {
        world.patch(&Key::new(kind, namespace, name), body)?;
    }
    for NewEvent { r#type, kind, namespace, name, reason, message, .. } in events {
        let (about, tone) =
            (Key::new(kind, namespace, name), if *r#type == EventType::Normal { Tone::Good } else { Tone::Bad });
        world.note(Actor::Controller, tone, &about, format!("{reason}: {message}"));
        world.event(&about, &format!("{type:?}"), reason, message)?;
    }
    Ok(())
}
