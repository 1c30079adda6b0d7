//! VolumeBinding: bound volumes must be in reach, and every other claim matched or provisioned.

use berth_cluster::{Cluster, Typed};
use berth_model::{Claim, MountedClaim, Node, Pod, Quantity, StorageCapacity, StorageClass, Volume, topology_allows};

use crate::matching::{Matcher, Offers};
use crate::{Binding, Obstacle};

pub(crate) const NAME: &str = "VolumeBinding";

pub(crate) struct Claims<'a> {
    cluster: &'a Cluster,
    /// The bound claims, each with its volume if that exists.
    bound: Vec<(&'a Claim, Option<&'a Volume>)>,
    /// The claims that wait for a consumer: first those with a selected node, then the others from the smallest up.
    unbound: Vec<Unbound<'a>>,
}

struct Unbound<'a> {
    claim: &'a Claim,
    class: &'a StorageClass,
    selected_node: Option<&'a str>,
    /// `None` for a claim that takes no existing volume: a copy, or one that has a selected node.
    volumes: Option<Matcher<'a>>,
    /// The size that a pool must have room for. `None` if the driver publishes no pools.
    size: Option<i64>,
}

impl<'a> Claims<'a> {
    /// Fails with the reason why no node will do.
    pub(crate) fn of(cluster: &'a Cluster, pod: &Pod, released: &[&str]) -> Result<Self, String> {
        // A claim that is being admitted is not stored yet.
        let is_new = |MountedClaim { name, .. }: &MountedClaim| {
            released.contains(&&**name) && cluster.get::<Claim>(&pod.metadata.namespace, name).is_none()
        };
        let mounted = Vec::from_iter(pod.claims().filter(|mounted| !is_new(mounted)));
        if !mounted.is_empty() {
            for kind in [Claim::KIND, Volume::KIND, StorageClass::KIND] {
                cluster.check_readable_in(&kind.resource, &pod.metadata.namespace)?;
            }
        }
        // VolumeRestrictions runs earlier, so a missing claim is reported before any other fault.
        for named in mounted.iter().filter(|mounted| !mounted.ephemeral) {
            find_claim(cluster, pod, named)?;
        }
        let usable: Result<Vec<&Claim>, _> = mounted.iter().map(|each| usable_claim(cluster, pod, each)).collect();

        let mut claims = Self { cluster, bound: Vec::new(), unbound: Vec::new() };
        for claim in usable? {
            if claim.is_bound() {
                claims.bound.push((claim, cluster.get("", &claim.spec.volume_name)));
                continue;
            }
            let is_released = released.contains(&claim.metadata.name.as_str());
            let class = cluster.class_of(claim).filter(|class| is_released || claim.waits_for_consumer(class));
            let class = class.ok_or("pod has unbound immediate PersistentVolumeClaims")?;
            let size = size_to_check(cluster, claim, class);
            let selected_node = claim.selected_node().filter(|_| !is_released);

            claims.unbound.push(Unbound { claim, class, selected_node, volumes: None, size });
        }
        claims.unbound.sort_by_key(|each| each.selected_node.is_none().then(|| each.claim.requested_size()));
        Ok(claims)
    }

    pub(crate) fn offer_volumes<'o: 'a>(&mut self, offers: &Offers<'o>, copies: &[&str]) {
        for Unbound { claim, selected_node, volumes, .. } in &mut self.unbound {
            if selected_node.is_none() && !copies.contains(&&*claim.metadata.name) {
                *volumes = Some(Matcher::new(self.cluster, claim, offers.to(claim)));
            }
        }
    }

    /// What the unbound claims would get on the node, or the reasons against it.
    pub(crate) fn place(&self, node: &Node) -> Result<Vec<Binding>, Vec<Obstacle<'a>>> {
        let bound_fault = self.bound.iter().find_map(|&(claim, volume)| match volume {
            Some(volume) => (!volume.is_reachable_from(&node.metadata.labels)).then_some(Obstacle::OutOfReach(volume)),
            None => Some(Obstacle::VolumeMissing(claim)),
        });
        let found = match (bound_fault, self.place_unbound(node)) {
            (None, Ok(bindings)) => return Ok(bindings),
            (missing @ Some(Obstacle::VolumeMissing(_)), unbound) => [unbound.err(), missing],
            (bound_fault, unbound) => [bound_fault, unbound.err()],
        };
        Err(found.into_iter().flatten().collect())
    }

    fn place_unbound(&self, node: &Node) -> Result<Vec<Binding>, Obstacle<'a>> {
        let labels = &node.metadata.labels;
        let is_elsewhere = |each: &&Unbound| each.selected_node.is_some_and(|name| name != node.metadata.name);
        if let Some(each) = self.unbound.iter().find(is_elsewhere) {
            return Err(Obstacle::SelectedElsewhere(each.claim));
        }
        let (mut taken, mut bindings) = (Vec::new(), Vec::<Binding>::new());
        for Unbound { claim, class, volumes, size, .. } in &self.unbound {
            let volume = volumes.as_ref().and_then(|volumes| volumes.on(node, &taken));
            let volume = volume.map(|volume| volume.metadata.name.as_str());
            if volume.is_none() {
                if !class.can_provision() {
                    return Err(Obstacle::NoVolume(claim));
                }
                if !topology_allows(&class.allowed_topologies, labels) {
                    return Err(Obstacle::OutsideTopologies(class));
                }
                let mut largest = self.cluster.pools_at(&class.metadata.name, node).filter_map(largest_volume);
                if size.is_some_and(|size| largest.all(|largest| largest.units() < size)) {
                    return Err(Obstacle::NoSpace(claim));
                }
            }
            taken.extend(volume);
            // Like the scheduler, this judges a claim once for each time that it is mounted.
            if bindings.iter().all(|binding| binding.claim != claim.metadata.name) {
                bindings.push(Binding { claim: claim.metadata.name.clone(), volume: volume.map(str::to_owned) });
            }
        }
        Ok(bindings)
    }
}

fn find_claim<'a>(cluster: &'a Cluster, pod: &Pod, mounted: &MountedClaim) -> Result<&'a Claim, String> {
    let name = &mounted.name;
    cluster.get(&pod.metadata.namespace, name).ok_or_else(|| match mounted.ephemeral {
        true => format!("waiting for ephemeral volume controller to create the persistentvolumeclaim {name:?}"),
        false => format!("persistentvolumeclaim {name:?} not found"),
    })
}

fn usable_claim<'a>(cluster: &'a Cluster, pod: &Pod, mounted: &MountedClaim) -> Result<&'a Claim, String> {
    let claim = find_claim(cluster, pod, mounted)?;
    let (namespace, name) = (&pod.metadata.namespace, &mounted.name);
    if claim.status.phase == "Lost" {
        Err(format!(
            "persistentvolumeclaim {name:?} bound to non-existent persistentvolume {:?}",
            claim.spec.volume_name
        ))
    } else if claim.metadata.is_being_deleted() {
        Err(format!("persistentvolumeclaim {name:?} is being deleted"))
    } else if !mounted.belongs_to(&pod.metadata, &claim.metadata) {
        let pod = &pod.metadata.name;
        Err(format!("PVC {namespace}/{name} was not created for pod {namespace}/{pod} (pod is not owner)"))
    } else {
        Ok(claim)
    }
}

/// Provisioners publish no pools for an `Immediate` class by default.
fn size_to_check(cluster: &Cluster, claim: &Claim, class: &StorageClass) -> Option<i64> {
    cluster.check_readable(&StorageCapacity::KIND.resource).ok()?;
    (class.waits_for_first_consumer() && cluster.tracks_capacity(claim)).then_some(())?;
    Some(claim.spec.resources.requests.value("storage")?.units())
}

/// The largest volume that a pool says it can make.
pub fn largest_volume(pool: &StorageCapacity) -> Option<Quantity> {
    pool.maximum_volume_size.or(pool.capacity)
}
