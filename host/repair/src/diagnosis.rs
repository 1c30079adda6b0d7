//! Why a claim will not get its volume as things stand, and what a person can do about it.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Cluster, Typed};
use berth_core::{CallError, Evidence, Guest};
use berth_model::{Claim, CsiNode, Event, Node, StorageClass, Volume, VolumeMismatch, excerpt, qualified_name};
use jiff::Timestamp;

use crate::advice::{Advice, EMPTY_WITHOUT_SOURCE, hand_over, keep_source, without_fitting_volume};
use crate::attempts::{Attempts, Progress, written_at};
use crate::case::Case;
use crate::failure::Meaning;
use crate::reach::{self, GuestRefusal};
use crate::release_reason::show;
use crate::{Memory, Repair, Settings, copying, helper, outlook, pin, time};

/// How long a provisioner may be silent on a claim that is ready for it.
const SILENCE: Duration = Duration::from_secs(30);
const MOVE_THE_POD: &str = "Recreate the pod without nodeName, or set nodeName to a node where its claims can be made";

pub struct Diagnosis {
    /// Worded to follow the claim's name.
    pub cause: String,
    pub advice: String,
    /// It rests on nothing but the time that has passed.
    pub is_overdue: bool,
}

impl Diagnosis {
    pub(crate) fn new(cause: impl Into<String>, advice: impl AsRef<str>) -> Option<Self> {
        let advice = format!("{}.", advice.as_ref().trim_end_matches('.'));
        Some(Self { cause: cause.into(), advice, is_overdue: false })
    }
}

/// Looks into claims. What cannot be read is never taken for a fault.
#[derive(Clone, Copy)]
pub struct Diagnoser<'a> {
    pub cluster: &'a Arc<Cluster>,
    pub guest: &'a dyn Guest,
    /// Whether to ask the guest where a claim's source is.
    pub follows_sources: bool,
    /// The settings of the controller that is known to run.
    pub running: Option<&'a Settings>,
    pub now: Timestamp,
}

impl Diagnoser<'_> {
    pub fn diagnose(&self, claim: &Claim) -> Result<Option<Diagnosis>, CallError> {
        self.diagnose_given(claim, &|claim| self.cluster.any_available_volume(claim).is_some())
    }

    /// For a caller that asks about many claims, and knows faster whether an Available volume fits one.
    pub fn diagnose_given(
        &self,
        claim: &Claim,
        has_available_volume: &dyn Fn(&Claim) -> bool,
    ) -> Result<Option<Diagnosis>, CallError> {
        let own_diagnosis = |claim| self.own_diagnosis(claim, has_available_volume);
        let Some(helper) = helper::helper_of(self.cluster, claim).filter(|_| claim.spec.volume_name.is_empty()) else {
            return own_diagnosis(claim);
        };
        let name = qualified_name(&helper.metadata.namespace, &helper.metadata.name);
        let of_helper =
            |own: Diagnosis| Diagnosis { cause: format!("is filled through {name}, which {}", own.cause), ..own };
        // Once the helper has been moved, the claim's own node no longer matters.
        let own = if helper.selected_node().is_none_or(|node| Some(node) == claim.selected_node()) {
            own_diagnosis(claim)?
        } else {
            None
        };
        Ok(own.or(own_diagnosis(helper)?.map(of_helper)))
    }

    /// Whether the claim will not bind as things stand. A gated pod's copy that is merely slow does not count.
    pub fn is_stuck(&self, claim: &Claim) -> bool {
        let is_slow = |case: &Case| {
            let made = case.of(helper::helper_of(self.cluster, claim).unwrap_or(claim));
            copying::is_normal_until(&made, &Attempts::of(&made)).is_some()
                && matches!(reach::objection(&made), Ok(None))
        };
        matches!(self.diagnose(claim), Ok(Some(_))) && !self.with_case(claim, |case| case.is_a_trial() || is_slow(case))
    }

    /// The claim's latest error, as the provisioner worded it.
    pub fn latest_error(&self, claim: &Claim) -> Option<String> {
        self.with_case(claim, |case| Attempts::of(case).latest_error().map(|error| excerpt(error, 500).to_string()))
    }

    /// What to do about a claim whose selected node is a wrong one.
    pub fn advice_on_node(&self, claim: &Claim) -> String {
        self.with_case(claim, |case| advice_on_node(case, self.running)) + "."
    }

    /// Whether the claim is a copy that can be made on some nodes only.
    pub fn is_tied_to_a_place(&self, claim: &Claim) -> bool {
        self.with_case(claim, |case| {
            reach::nodes_in_reach(case, &mut Default::default()).map(|found| found.nodes.len())
        })
        .is_some_and(|count| count < self.cluster.all::<Node>().count())
    }

    fn own_diagnosis(
        &self,
        claim: &Claim,
        has_available_volume: &dyn Fn(&Claim) -> bool,
    ) -> Result<Option<Diagnosis>, CallError> {
        if claim.status.phase == "Lost" {
            let volume = &claim.spec.volume_name;
            return Ok(Diagnosis::new(
                format!("has lost its volume {volume}"),
                format!(
                    "The data may still be in the storage system: create the PersistentVolume {volume} again for it. A \
                     new claim from a snapshot lacks whatever was written since"
                ),
            ));
        }
        if claim.is_reported_bound() || claim.metadata.is_being_deleted() {
            return Ok(None);
        }
        self.with_case(claim, |case| {
            let knows_storage = case.require::<Volume>().and(case.require::<StorageClass>()).is_ok();
            if !claim.spec.volume_name.is_empty() {
                return Ok(knows_storage.then(|| of_named_volume(case)).flatten());
            }
            if claim.awaits_velero() {
                return Ok(of_lost_node(case, self.running).or_else(|| of_pinned_pod(case, self.running)));
            }
            let is_copy =
                || self.follows_sources && case.waits_for_consumer() && reach::is_copy(case, &mut Default::default());
            if claim.selected_node().is_none()
                && (self.cluster.fitting_reserved_volumes(claim).next().is_some()
                    || has_available_volume(claim) && !is_copy())
            {
                return Ok(of_pinned_pod(case, self.running));
            }
            let found = knows_storage.then(|| of_class(case)).flatten().or_else(|| of_request(case));
            let found = match found.or_else(|| of_lost_node(case, self.running)) {
                None if knows_storage && self.follows_sources && claim.data_source().is_some() => {
                    of_source(case, self.running)?
                }
                found => found,
            };
            let attempts = Attempts::of(case);
            let found = found
                .or_else(|| of_pinned_pod(case, self.running))
                .or_else(|| of_provisioner(case, &attempts, self.running));
            Ok(found.map(|diagnosis| match attempts.latest_error() {
                None => diagnosis,
                Some(error) => {
                    let cause = format!("{}. The provisioner last said: \"{}\"", diagnosis.cause, excerpt(error, 500));
                    Diagnosis { cause, ..diagnosis }
                }
            }))
        })
    }

    fn with_case<'a, T>(&'a self, claim: &'a Claim, ask: impl FnOnce(&Case) -> T) -> T {
        // With redirect, the guest is asked about Immediate claims too.
        let (settings, memory) = (Settings { redirect: true, ..Settings::default() }, Memory::new(self.now));
        ask(&Case::new(self.cluster, self.guest, &settings, &memory, self.now, claim))
    }
}

fn of_named_volume(Case { cluster, claim, .. }: &Case) -> Option<Diagnosis> {
    let name = &claim.spec.volume_name;
    let refit = || format!("Recreate the claim, which leaves the volume as it is, so that it fits {name}");
    let (fault, cure) = match cluster.get::<Volume>("", name) {
        None => ("does not exist", format!("Create the PersistentVolume {name} for the storage that holds the data")),
        Some(volume) if volume.is_reserved_for(claim) => return None,
        Some(volume) if let Some(owner) = &volume.spec.claim_ref => {
            let is_namesake = owner.namespace == claim.metadata.namespace && owner.name == claim.metadata.name;
            let owner = qualified_name(&owner.namespace, &owner.name);
            match is_namesake || volume.status.phase == "Released" {
                true => (
                    "was retained from an earlier claim",
                    format!("If the data of {owner} is what you want: {}", hand_over(name, claim)),
                ),
                false => ("belongs to another claim", format!("Use or clone the claim {owner}, which has the data")),
            }
        }
        Some(volume) => match volume.mismatch(claim)? {
            VolumeMismatch::OtherClass => ("is of another class", refit()),
            VolumeMismatch::TooSmall => ("is too small", refit()),
            VolumeMismatch::OtherAttributesClass => ("has another volumeAttributesClassName", refit()),
            VolumeMismatch::MissingAccessMode => ("lacks one of its access modes", refit()),
            VolumeMismatch::OtherVolumeMode => ("has another volumeMode", refit()),
            VolumeMismatch::BeingDeleted => (
                "is being deleted",
                format!("Set persistentVolumeReclaimPolicy: Retain on {name} now, and once it is gone create it again"),
            ),
            VolumeMismatch::ClaimedByAnother | VolumeMismatch::NotAvailable | VolumeMismatch::NotSelected => {
                return None;
            }
        },
    };
    Diagnosis::new(
        format!("names the volume {name}, which {fault}"),
        format!("Keep volumeName, or the claim gets none of that volume's data. {cure}"),
    )
}

/// No existing volume fits.
fn of_class(case: &Case) -> Option<Diagnosis> {
    let (name, size) = (case.claim.class_name(), case.claim.requested_size());
    let add =
        |what: String| without_fitting_volume(case.cluster, case.claim, &format!("Add a PersistentVolume of {what}"));
    match case.class() {
        None if name.is_empty() => Diagnosis::new(
            "has no class, and no Available volume without one fits it",
            add(format!("at least {size} that has no class")),
        ),
        None => {
            Diagnosis::new(format!("is of class {name}, which does not exist"), format!("Add the StorageClass {name}"))
        }
        Some(class) if !class.can_provision() => Diagnosis::new(
            format!("is of class {name}, which has no provisioner, and no Available volume fits it"),
            add(format!("class {name} and at least {size}")),
        ),
        Some(_) => None,
    }
}

/// What provisioners refuse on every node.
fn of_request(case: &Case) -> Option<Diagnosis> {
    let Case { claim, cluster, .. } = case;
    let name = &claim.metadata.name;
    if let Some(selector) = claim.spec.selector.as_ref().filter(|_| case.class().is_some()) {
        let unmet = if cluster.available_volume(claim).is_none() { "no Available volume meets and which " } else { "" };
        return Diagnosis::new(
            format!("has the selector \"{selector}\", which {unmet}provisioners refuse"),
            without_fitting_volume(
                cluster,
                claim,
                &format!(
                    "Keep the selector, and add a PersistentVolume with those labels that holds the data, or wait for \
                     the tool that brings one. {EMPTY_WITHOUT_SOURCE}"
                ),
            ),
        );
    }
    let mismatch = match claim.source().filter(|source| source.namespace == claim.metadata.namespace) {
        Some(source) => cluster.mismatch_with_source(claim, source)?,
        None => claim.data_source().and_then(|_| reach::mismatch(case))?,
    };
    Diagnosis::new(
        format!("{}, and provisioners refuse that mismatch", mismatch.fault),
        format!(
            "{}Recreate claim {name}, which holds no data yet, with the same source and {}",
            keep_source(cluster, claim),
            mismatch.wanted
        ),
    )
}

fn of_lost_node(case: &Case, running: Option<&Settings>) -> Option<Diagnosis> {
    let name = case.claim.selected_node().filter(|name| case.require::<Node>().is_ok() && case.node(name).is_none())?;
    Diagnosis::new(format!("is tied to the node {}, which does not exist", show(name)), advice_on_node(case, running))
}

fn of_source(case: &Case, running: Option<&Settings>) -> Result<Option<Diagnosis>, CallError> {
    Ok(reach::objection(case)?.and_then(|objection| match objection {
        GuestRefusal::Held(Evidence { rule: reason, advice, .. }) => {
            let own = reason.strip_prefix(&format!("claim {} ", case.claim.metadata.name));
            Diagnosis::new(own.map_or_else(|| format!("is held: {reason}"), String::from), advice)
        }
        GuestRefusal::NoNode(place) => Diagnosis::new(
            format!("has a source that no node reaches: {place}"),
            "Bring back a node that reaches the source. If you cannot, its data is out of reach. `berth audit` \
             lists the snapshots that you could restore instead",
        ),
        GuestRefusal::WrongNode(place) => {
            let node = show(case.claim.selected_node()?);
            Diagnosis::new(
                format!("is tied to the node {node}, which cannot reach its source: {place}"),
                advice_on_node(case, running),
            )
        }
    }))
}

fn advice_on_node(case @ &Case { cluster, claim, .. }: &Case, running: Option<&Settings>) -> String {
    let is_filled = claim.is_populated() || helper::helper_of(cluster, claim).is_some();
    let helper = helper::helper_of(cluster, claim).or(helper::helped_by(cluster, claim).map(|_| claim));
    if let Some(helper) =
        helper.filter(|helper| helper.source().is_some() && running.is_some_and(|it| it.allows(Repair::Redirect)))
    {
        return outlook::on_release(&case.of(helper), running);
    }
    match helper::helped_by(cluster, claim).or(is_filled.then_some(claim)) {
        Some(filled) if filled.spec.volume_name.is_empty() => Advice::RecreateClaim.text(cluster, filled),
        _ if case.pods().any(|pod| Some(&*pod.spec.node_name) == claim.selected_node()) => MOVE_THE_POD.into(),
        _ => outlook::on_release(case, running),
    }
}

fn of_pinned_pod(case: &Case, running: Option<&Settings>) -> Option<Diagnosis> {
    case.require::<Node>().and(case.require::<Volume>()).ok()?;
    let (pod, pin) = pin::wait(case)?;
    let start = format!("will never be provisioned on {} as things stand", pod.spec.node_name);
    match pin {
        Ok(()) => Diagnosis::new(
            format!(
                "{start}: it waits for a scheduler to select a node, but no scheduler sees a pod that sets nodeName"
            ),
            outlook::on_pin(running),
        ),
        Err(why) => Diagnosis::new(format!("{start}: {why}"), MOVE_THE_POD),
    }
}

fn of_provisioner(case: &Case, attempts: &Attempts, running: Option<&Settings>) -> Option<Diagnosis> {
    let claim = case.claim;
    let place = claim.selected_node().map(|node| format!(" on {}", show(node))).unwrap_or_default();
    let is_asked = claim.selected_node().is_some() || case.class().is_some() && !case.waits_for_consumer();
    let overdue = |since: Timestamp, cause: &str, advice: String| {
        let waited = time::remaining(since, time::whole_seconds(case.now));
        let diagnosis = Diagnosis::new(format!("has waited {waited} for its volume{place}, and {cause}"), advice)?;
        let is_due = time::after(since, SILENCE) < case.now && !claim.is_populated();
        is_due.then_some(Diagnosis { is_overdue: true, ..diagnosis })
    };
    match attempts.standing(case) {
        Progress::Failing { failure, .. } if failure.meaning == Meaning::AboutClaim => {
            Diagnosis::new(format!("fails to be provisioned{place}"), Advice::CorrectClaim.text(case.cluster, claim))
        }
        Progress::Failing { failure, .. } if failure.meaning == Meaning::Exhausted => {
            Diagnosis::new(format!("finds the storage full{place}"), "Make room in the storage system")
        }
        _ if !is_asked => None,
        Progress::Succeeded => None,
        Progress::Failing { failure, .. } => {
            let advice = match failure.meaning {
                Meaning::Conflict => return None,
                Meaning::VolumeExists => Advice::DeleteVolume.text(case.cluster, claim),
                Meaning::AboutNode => format!(
                    "Start the driver{place}, or let the claim go elsewhere. {}",
                    outlook::on_release(case, running)
                ),
                _ if place.is_empty() && claim.source().is_some() => {
                    let cure = outlook::advice_on_blind_copy(running);
                    format!("Fix what the error names. If the provisioner tries a node that lacks the source, {cure}")
                }
                _ => "Fix what the error names; the provisioner keeps trying".into(),
            };
            Diagnosis::new(format!("fails to be provisioned{place}"), advice)
        }
        Progress::Unsettled { .. } => Diagnosis::new(
            format!("gets no result from its driver{place}"),
            Advice::FixDriver.text(case.cluster, claim),
        ),
        Progress::Started { last } => overdue(
            last,
            "the driver has not answered",
            format!("A large copy can take long. Otherwise: {}", Advice::FixDriver.text(case.cluster, claim)),
        ),
        Progress::Unknown => {
            let created = time::created(&claim.metadata).filter(|_| claim.metadata.is_from_server())?;
            let since = written_at(&claim.metadata).or(case.moved_at()).unwrap_or(created);
            let advice = format!(
                "If many claims are pending, the provisioner may only be busy. Otherwise install or restart the \
                 provisioner {}{place}",
                case.provisioner()
            );
            overdue(since, &silence(case), advice)
        }
    }
}

fn silence(case: &Case) -> String {
    let (driver, nodes) = (case.provisioner(), || case.cluster.all::<CsiNode>());
    let is_registered = || nodes().any(|node| node.has_driver(driver));
    if case.cluster.check_readable_in(&Event::KIND.resource, &case.claim.metadata.namespace).is_err() {
        "its Events cannot be read".into()
    } else if nodes().next().is_some() && !driver.contains('/') && !is_registered() {
        format!("no provisioner has taken it up: the driver {driver} runs on no node")
    } else {
        "no provisioner has taken it up".into()
    }
}
