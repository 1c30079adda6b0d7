//! Says, with no side effect, what Berth would do for each class, how to install it, and whether it works.

mod checks;
mod classes;
mod way;

use std::sync::Arc;

use berth_cluster::Cluster;
use berth_core::{CallError, Guest, Origin, Survey};
pub use checks::{Check, Status};
pub use classes::{ClassReport, CopyReport};
use serde::Serialize;
pub use way::Way;

#[derive(Serialize)]
pub struct Report {
    pub classes: Vec<ClassReport>,
    /// `None` once a controller runs.
    pub install: Option<Way>,
    pub checks: Vec<Check>,
}

impl Report {
    /// `origin` is known for a live cluster and a saved dump, and `survey` only for a live one.
    pub fn new(
        cluster: &Arc<Cluster>,
        guest: &dyn Guest,
        origin: Option<&Origin>,
        survey: Option<&Survey>,
    ) -> Result<Self, CallError> {
        let is_running = origin.and_then(|origin| origin.controller.as_ref()).is_some_and(|it| !it.has_stopped);
        let is_installed = is_running || survey.is_some_and(|survey| !survey.controllers.is_empty());
        let classes = classes::all(cluster, guest)?;
        Ok(Self {
            install: (!is_installed).then(|| way::find(cluster, survey, &classes)),
            classes,
            checks: checks::all(cluster, origin, survey),
        })
    }

    pub fn has_failed(&self) -> bool {
        self.checks.iter().any(|check| check.status == Status::Failed)
    }
}
