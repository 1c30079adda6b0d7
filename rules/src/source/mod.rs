//! Follows a claim to its data source, and turns where that is into a limit.

mod cdi;
mod evidence;
mod mode;
mod origin;
mod record;
mod resolve;

use berth_model::annotations::{SOURCE_AFFINITY, SOURCE_TOPOLOGY};
use berth_model::{Claim, Labels, Source, SourceKind, StorageClass, qualified_name};
use berth_sdk::{Cluster, Effect, Link, Result};

use mode::Choice;
pub use mode::chosen_mode;
use origin::Origin;
pub use origin::{filled_from, follow};
use resolve::Resolution;

use crate::config::{Config, Mode};
use crate::drivers::Trait;
use crate::limit::{Finding, Limit};
use crate::place::Place;

/// As much as the heaviest annotation term can weigh.
const PREFERRED_SOURCE_WEIGHT: u32 = 100;

/// A claim that will be provisioned from a source.
pub struct Request<'a> {
    pub claim: &'a Claim,
    pub class: &'a StorageClass,
    pub source: Source<'a>,
    pub origin: &'a Origin,
    /// The mode, if the user set one.
    pub chosen: Option<Choice>,
    pub unbound_of_pod: &'a [Claim],
}

impl Request<'_> {
    /// Such as `VolumeSnapshot default/nightly`.
    fn source_name(&self) -> String {
        format!("{} {}", self.source.kind.kind(), qualified_name(self.source.namespace, self.source.name))
    }
}

fn copy_noun(kind: SourceKind) -> &'static str {
    match kind {
        SourceKind::Claim => "clone",
        SourceKind::Snapshot => "restore",
    }
}

pub fn findings(request: &Request, cluster: &mut Cluster, config: &Config) -> Result<Vec<Finding>> {
    let Request { claim, class, origin, .. } = request;
    let note = format!("a {} in class {} ({})", copy_noun(origin.copied), class.metadata.name, class.provisioner);
    let mut links = vec![Link::to(*claim, note)];
    links.extend(origin.links.iter().cloned());

    let located = match resolve::resolve(request, cluster, config, &mut links)? {
        Resolution::At(place, basis) => Some((place, basis)),
        Resolution::Unknown => None,
        Resolution::NoLimit(why) => return Ok(vec![Finding::new(links, Effect::Ignored, why)]),
        Resolution::Wait { .. } if let Some(doubt) = &origin.doubt => {
            return Ok(vec![Finding::new(links, Effect::Ignored, format!("{doubt}, so the source may not matter"))]);
        }
        Resolution::Wait { problem, advice } => {
            let reason = format!("claim {} waits for its source: {problem}", claim.metadata.name);
            return Ok(vec![Finding::new(links, Effect::Held, reason).with_advice(advice)]);
        }
    };
    let parameters = mode::parameters(request, cluster, config)?;
    let Some((place, basis)) = located else { return Ok(vec![unlocated(request, links, &parameters, config)]) };

    let choice = mode::choice(request, &place, basis, &parameters, config);
    let boundary =
        mode::boundary(request, &place, config).filter(|_| choice.mode == Mode::Preferred && origin.doubt.is_none());
    let boundary = boundary
        .map(|(wider, rule)| limit(request, links.clone(), wider, Choice { mode: Mode::Required, rule }, config));
    Ok([limit(request, links, place, choice, config)].into_iter().chain(boundary).collect())
}

fn unlocated(request: &Request, links: Vec<Link>, parameters: &Labels, config: &Config) -> Finding {
    if mode::ignores_any_place(request, parameters, config) {
        let rule = format!("the driver table: {} can restore on any node", request.class.provisioner);
        return Finding::new(links, Effect::Ignored, rule);
    }
    let driver = &request.class.provisioner;
    let rule = match config.table.find(driver, None).is_some_and(|row| row.traits.contains(&Trait::NodeLocal)) {
        true => format!(
            "{driver} restores only on the snapshot's node, but there is no evidence of where that is, so no node is ruled out"
        ),
        false => "there is no evidence of where the snapshot is, so no node is ruled out".into(),
    };
    let advice = format!("If you know where {} is, set {SOURCE_AFFINITY} on its content.", request.source_name());
    Finding::new(links, Effect::Ignored, rule).with_advice(advice)
}

fn limit(request: &Request, links: Vec<Link>, place: Place, Choice { mode, rule }: Choice, config: &Config) -> Finding {
    let driver = &request.class.provisioner;
    // Where the driver is known to refuse, or the data is on one node, a weaker rule only moves the failure.
    let is_a_guess =
        request.chosen.is_none() && !place.is_single_node() && config.table.find(driver, Some(&place)).is_none();
    let (described, limit) = (place.to_string(), Limit::Source(place));
    let mut finding = Finding::new(links, Effect::Ignored, rule).with_place(described);
    match mode {
        Mode::Ignored => {}
        Mode::Preferred => finding.effect = Effect::Preferred { weight: PREFERRED_SOURCE_WEIGHT, limit },
        Mode::Required => {
            let (name, source_name) = (&request.claim.metadata.name, request.source_name());
            finding.effect = Effect::Required(limit);
            finding.summary = format!("claim {name} must be made where {source_name} is ({})", finding.place);
            finding.advice = format!("Claim {name} can be made only at {}, so the pod must fit there.", finding.place);
            if is_a_guess {
                finding.advice += &format!(
                    " If you know that {driver} can copy to other places, annotate the claim with {SOURCE_TOPOLOGY}=preferred."
                );
            }
        }
    }
    finding
}
