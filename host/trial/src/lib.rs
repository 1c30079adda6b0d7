//! Finds out where a StorageClass can make a clone and a restore, by making small ones.
//!
//! [`Plan::new`] only reads. [`Plan::run`] works in a namespace of its own, and then removes what it made.

mod claims;
mod cleanup;
mod plan;
mod run;
mod verdict;

pub use plan::{Options, Plan};
pub use run::Report;
pub use verdict::{Conclusion, Outcome, Tried};

/// Is told of each step, in a sentence.
pub type Progress<'a> = &'a dyn Fn(&str);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] berth_live::Error),
    #[error("{0}")]
    Refused(String),
    #[error("cannot listen for Ctrl-C: {0}")]
    Signal(std::io::Error),
    #[error("interrupted")]
    Interrupted,
}

fn typed<T: serde::de::DeserializeOwned>(value: &serde_json::Value) -> Result<T, Error> {
    Ok(T::deserialize(value)
        .map_err(|error| berth_live::Error::decode(format!("the object {}", value["metadata"]["name"]), error))?)
}
