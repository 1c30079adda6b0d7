//! One instance of the guest, and the limits on it.

use std::time::Duration;

use wasmtime::{ResourceLimiter, Store, Trap, UpdateDeadline};

use crate::bindings::bulk::Bulk;
use crate::bindings::gate::Gate;
use crate::bindings::{self, hooks};
use crate::budget::thread_time;
use crate::component::Linked;
use crate::lookup::Session;
use crate::{Fault, Limits};

/// Memory never shrinks, so an instance that grew past this is not kept.
const MAX_IDLE_MEMORY: usize = 4 << 20;
const MAX_CORE_OBJECTS: usize = 64;

pub(crate) struct Host {
    pub(crate) session: Session,
    limits: Limits,
    /// Bytes in all memories and tables together; wasmtime's own cap is for each.
    memory: usize,
    /// The thread's CPU time when this call first saw a tick.
    first_tick: Option<Duration>,
}

pub(crate) struct Instance {
    store: Store<Host>,
    guest: Exports,
}

pub(crate) struct Exports {
    plugin: bindings::Plugin,
    pub(crate) gate: Option<Gate>,
    pub(crate) bulk: Option<Bulk>,
}

impl std::ops::Deref for Exports {
    type Target = hooks::Guest;

    fn deref(&self) -> &hooks::Guest {
        self.plugin.berth_scheduler_hooks()
    }
}

impl Exports {
    fn instantiate(linked: &Linked, store: &mut Store<Host>) -> wasmtime::Result<Self> {
        let instance = linked.component.instantiate(&mut *store)?;
        let gate = linked.gate.as_ref().map(|gate| gate.load(&mut *store, &instance)).transpose()?;
        let bulk = linked.bulk.as_ref().map(|bulk| bulk.load(&mut *store, &instance)).transpose()?;
        Ok(Self { plugin: linked.plugin.load(store, &instance)?, gate, bulk })
    }
}

impl Instance {
    pub(crate) fn start(linked: &Linked, limits: Limits) -> Result<Self, Fault> {
        let host = Host { session: Session::default(), limits, memory: 0, first_tick: None };
        let mut store = Store::new(linked.component.engine(), host);
        store.limiter(|host| host);
        // Bounds what the host allocates for one answer, whose lists may all point at the same bytes.
        store.set_hostcall_fuel(limits.memory);
        store.epoch_deadline_callback(|mut store| store.data_mut().tick());
        store.set_epoch_deadline(1);
        let guest = Exports::instantiate(linked, &mut store).map_err(|error| match fault_of(error) {
            Fault::Nonsense(cause) => Fault::Trap(cause),
            fault => fault,
        })?;
        Ok(Self { store, guest })
    }

    /// Makes one call with a fresh deadline. Only during it can the guest reach `session`.
    pub(crate) fn call<T>(
        &mut self,
        session: &mut Session,
        call: impl FnOnce(&Exports, &mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.store.data_mut().first_tick = None;
        self.store.set_epoch_deadline(1);
        std::mem::swap(session, &mut self.store.data_mut().session);
        let answer = call(&self.guest, &mut self.store);
        std::mem::swap(session, &mut self.store.data_mut().session);
        answer.map_err(fault_of)
    }

    pub(crate) fn is_worth_keeping(&self) -> bool {
        self.store.data().memory <= MAX_IDLE_MEMORY
    }
}

fn fault_of(error: wasmtime::Error) -> Fault {
    if let Some(fault) = error.downcast_ref::<Fault>() {
        fault.clone()
    } else if let Some(trap) = error.downcast_ref::<Trap>() {
        Fault::Trap(trap.to_string().trim_start_matches("wasm trap: ").to_owned())
    } else {
        // What is left comes from lifting the guest's values: bad pointers, tags or UTF-8.
        Fault::Nonsense(format!("{error:#}"))
    }
}

impl Host {
    /// Reading the clock is a system call, so the count starts at the first tick, which hardly any call lives to see.
    fn tick(&mut self) -> wasmtime::Result<UpdateDeadline> {
        let now = thread_time();
        if now.saturating_sub(*self.first_tick.get_or_insert(now)) >= self.limits.deadline {
            return Err(Fault::Deadline(self.limits.deadline).into());
        }
        Ok(UpdateDeadline::Continue(1))
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory = self.memory.saturating_add(bytes);
        if self.memory > self.limits.memory {
            return Err(Fault::Memory(self.limits.memory).into());
        }
        Ok(true)
    }
}

impl ResourceLimiter for Host {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        MAX_CORE_OBJECTS
    }

    fn memories(&self) -> usize {
        MAX_CORE_OBJECTS
    }

    fn tables(&self) -> usize {
        MAX_CORE_OBJECTS
    }
}
