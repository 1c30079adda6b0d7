//! The code generated from `wit/`.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "plugin",
    additional_derives: [PartialEq, Eq, std::hash::Hash, serde::Serialize],
});

pub use berth::scheduler::cluster;
pub use exports::berth::scheduler::hooks;

pub(crate) mod gate {
    wasmtime::component::bindgen!({ path: "../../wit/gate", world: "gate" });

    pub use exports::berth::gate::limits;
}

pub(crate) mod bulk {
    wasmtime::component::bindgen!({ path: "../../wit/bulk", world: "bulk" });

    pub use exports::berth::bulk::batches;
}
