//! One instance of the guest, and the limits on it.

use std::time::Duration;

use berth_core::{Fault, thread_time};
use wasmtime::{ResourceLimiter, Store, Trap, UpdateDeadline};

use crate::Limits;
use crate::bindings::{self, GuestPre, wit};
use crate::lookup::Session;

/// Memory never shrinks, so an instance is not kept once it has grown by more than this since it was configured.
const MAX_GROWTH: usize = 4 << 20;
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
    guest: bindings::Guest,
    /// Bytes of memory once it was configured.
    first_size: usize,
}

impl Instance {
    pub(crate) fn start(linked: &GuestPre<Host>, limits: Limits) -> Result<Self, Fault> {
        let host = Host { session: Session::default(), limits, memory: 0, first_tick: None };
        let mut store = Store::new(linked.engine(), host);
        store.limiter(|host| host);
        // Bounds what the host allocates for one answer, whose lists may all point at the same bytes.
        store.set_hostcall_fuel(limits.memory);
        store.epoch_deadline_callback(|mut store| store.data_mut().tick());
        store.set_epoch_deadline(1);
        let guest = linked.instantiate(&mut store).map_err(|error| match fault_of(error) {
            Fault::Nonsense(cause) => Fault::Trap(cause),
            fault => fault,
        })?;
        Ok(Self { store, guest, first_size: 0 })
    }

    /// Makes one call with a fresh deadline. Only during it can the guest reach `session`.
    pub(crate) fn call<T>(
        &mut self,
        session: &mut Session,
        call: impl FnOnce(&wit::Guest, &mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.store.data_mut().first_tick = None;
        self.store.set_epoch_deadline(1);
        std::mem::swap(session, &mut self.store.data_mut().session);
        let answer = call(self.guest.berth_scheduler_hooks(), &mut self.store);
        std::mem::swap(session, &mut self.store.data_mut().session);
        answer.map_err(fault_of)
    }

    pub(crate) fn note_first_size(&mut self) {
        self.first_size = self.store.data().memory;
    }

    pub(crate) fn is_worth_keeping(&self) -> bool {
        self.store.data().memory <= self.first_size + MAX_GROWTH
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
