//! Makes pods and claims from the templates in other objects.

use berth_cluster::{Kind, Object, ObjectError, Typed};
use berth_model::{Claim, Metadata, Pod};
use serde_json::{Value, json};

use crate::workload::is_workload;

/// The field that holds the pod's template, and the template.
pub(crate) fn pod_template<'a>(kind: &Kind, workload: &'a Value) -> (&'static str, &'a Value) {
    let field = if kind.name == "CronJob" { "spec.jobTemplate.spec.template" } else { "spec.template" };
    (field, field.split('.').fold(workload, |value, key| &value[key]))
}

/// Finds the faults in an object's templates now, while their lines are known.
pub(crate) fn check_templates(object: &Object) -> Result<(), ObjectError> {
    let check = |kind: &Kind, field: &str, template: &Value| {
        let made = Object::parse(kind, from_template(kind, template, "", "template").to_string());
        made.map(drop).map_err(|error| ObjectError { field: format!("{field}.{}", error.field), ..error })
    };
    let check_ephemeral = |prefix: &str, pod: &Value| {
        list(&pod["spec"]["volumes"]).iter().enumerate().try_for_each(|(index, volume)| {
            let field = format!("{prefix}spec.volumes[{index}].ephemeral.volumeClaimTemplate");
            check(Claim::KIND, &field, &volume["ephemeral"]["volumeClaimTemplate"])
        })
    };
    if let Some(pod) = object.as_typed::<Pod>() {
        if pod.is_pending() && pod.claims().any(|claim| claim.ephemeral) {
            check_ephemeral("", &object.to_value())?;
        }
    } else if is_workload(object) {
        let value = object.to_value();
        let (field, template) = pod_template(object.kind(), &value);
        check(Pod::KIND, field, template)?;
        check_ephemeral(&format!("{field}."), template)?;
        for (index, template) in list(&value["spec"]["volumeClaimTemplates"]).iter().enumerate() {
            check(Claim::KIND, &format!("spec.volumeClaimTemplates[{index}]"), template)?;
        }
    }
    Ok(())
}

/// Controllers take the labels, the annotations and the spec of a template, and nothing else.
pub(crate) fn from_template(kind: &Kind, template: &Value, namespace: &str, name: &str) -> Value {
    let mut metadata = json!({"namespace": namespace, "name": name});
    for field in ["labels", "annotations"] {
        if let Some(map) = template["metadata"].get(field) {
            metadata[field] = map.clone();
        }
    }
    let spec = template.get("spec").cloned().unwrap_or_else(|| json!({}));
    json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, "spec": spec})
}

pub(crate) fn owner_reference(owner: &Object) -> Value {
    let (kind, Metadata { name, uid, .. }) = (owner.kind(), owner.metadata());
    json!({"apiVersion": kind.api_version(), "kind": kind.name, "name": name, "uid": uid, "controller": true})
}

/// Empty if the field is absent.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
