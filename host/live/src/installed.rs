//! What a controller says of itself on its Lease, so that `berth explain` and `berth audit` can answer as it would.

use std::borrow::Cow;

use berth_cluster::Kind;
use berth_core::Installed;
use berth_model::{first_few, printable, qualified_name};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{Api, Error, Scope};

pub const LEASE: &Kind = &Kind {
    resource: Cow::Borrowed("leases.coordination.k8s.io"),
    version: Cow::Borrowed("v1"),
    name: Cow::Borrowed("Lease"),
    namespaced: true,
};
/// A label to find the Lease by, and an annotation that holds an [`Installed`].
const KEY: &str = "berth.sched/controller";
/// The reader's clock may differ from the controller's.
const SLACK: SignedDuration = SignedDuration::from_secs(60);

/// Adds the settings to a Lease's metadata.
pub fn publish(installed: &Installed, metadata: &mut Value) {
    metadata["labels"][KEY] = "true".into();
    metadata["annotations"][KEY] = serde_json::json!(installed).to_string().into();
}

/// The installation whose settings apply. `wanted` is its namespace, or its Lease's namespace and name.
pub(crate) async fn find(api: &Api, wanted: Option<&str>) -> Result<Option<Installed>, Error> {
    let namespace = wanted.and_then(|wanted| wanted.split('/').next()).unwrap_or_default().into();
    let mut found = Vec::new();
    if let Some(mut listing) = api.list(&Scope { namespace, labels: KEY.into(), ..Scope::all(LEASE) }).await? {
        while listing.next_page(|json| found.extend(of_lease(json, Timestamp::now()))).await? {}
    }
    choose(found, wanted)
}

fn choose(mut found: Vec<Installed>, wanted: Option<&str>) -> Result<Option<Installed>, Error> {
    if let Some(wanted) = wanted {
        found.retain(|each| each.lease == wanted || each.lease.split('/').next() == Some(wanted));
        if found.is_empty() {
            return Err(Error::NoInstallation(printable(wanted).into()));
        }
    }
    // Uninstalling leaves the Lease behind.
    if found.iter().any(|each| !each.has_stopped) {
        found.retain(|each| !each.has_stopped);
    }
    if found.iter().any(|each| !each.agrees_with(&found[0])) {
        return Err(Error::Installations(first_few(
            &Vec::from_iter(found.iter().map(|each| printable(&each.lease))),
            5,
        )));
    }
    Ok(found.into_iter().next())
}

fn of_lease(json: &str, now: Timestamp) -> Option<Installed> {
    let lease: Value = serde_json::from_str(json).ok()?;
    let (metadata, spec) = (&lease["metadata"], &lease["spec"]);
    let mut installed: Installed = serde_json::from_str(metadata["annotations"][KEY].as_str()?).ok()?;
    let renewed = spec["renewTime"].as_str()?.parse().ok()?;
    let term = SignedDuration::from_secs(spec["leaseDurationSeconds"].as_i64()?).saturating_add(SLACK);
    installed.has_stopped =
        spec["holderIdentity"].as_str().is_none_or(str::is_empty) || now.duration_since(renewed) > term;
    installed.lease = qualified_name(metadata["namespace"].as_str()?, metadata["name"].as_str()?);
    Some(installed)
}

#[cfg(test)]
mod tests {
    use berth_core::{Repair, Settings};
    use serde_json::json;

    use super::*;

    fn lease(namespace: &str, config: &str, holder: &str, age: i64) -> Installed {
        let settings = Settings { disabled: vec![Repair::Pin], redirect: true, ..Settings::default() };
        let spec = json!({"holderIdentity": holder, "renewTime": "1970-01-01T00:00:00Z", "leaseDurationSeconds": 15});
        let mut lease = json!({"metadata": {"namespace": namespace, "name": "berth"}, "spec": spec});
        publish(&Installed::new(&settings, false, "", config), &mut lease["metadata"]);
        let found = of_lease(&lease.to_string(), Timestamp::from_second(age).unwrap()).unwrap();
        assert_eq!(found.settings(), settings);
        found
    }

    #[test]
    fn a_lease_tells_whether_its_controller_runs() {
        assert_eq!(
            [("a", 60), ("a", 120), ("", 1)].map(|(holder, age)| lease("a", "", holder, age).has_stopped),
            [false, true, true]
        );
    }

    #[test]
    fn only_the_user_chooses_between_running_installations_that_differ() {
        let chosen = |others: &[Installed], wanted| {
            let all = [others, &[lease("main", "", "a", 0)]].concat();
            choose(all, wanted).map(|found| found.unwrap().lease).map_err(|error| error.to_string())
        };
        let trial = [lease("trial", "drivers: {}", "b", 0)];
        assert!(chosen(&trial, None).unwrap_err().contains("trial/berth, main/berth"));
        assert_eq!(chosen(&trial, Some("main")).unwrap(), "main/berth");
        assert_eq!(chosen(&trial, Some("trial/berth")).unwrap(), "trial/berth");
        assert!(chosen(&trial, Some("other")).unwrap_err().contains("other"));
        assert_eq!(chosen(&[lease("old", "drivers: {}", "", 0)], None).unwrap(), "main/berth");
        assert_eq!(chosen(&[lease("alike", "", "b", 0)], None).unwrap(), "alike/berth");
    }
}
