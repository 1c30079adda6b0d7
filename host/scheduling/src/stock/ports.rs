//! NodePorts.

use berth_model::{ContainerPort, Node, Pod};

use super::placed::Placed;
use crate::Obstacle;

pub(crate) const NAME: &str = "NodePorts";

pub(super) struct Ports<'a> {
    placed: Placed<'a>,
    wanted: Vec<&'a ContainerPort>,
}

impl<'a> Ports<'a> {
    pub(super) fn of(placed: Placed<'a>, pod: &'a Pod) -> Self {
        Self { placed, wanted: host_ports(pod).collect() }
    }

    pub(super) fn conflicts(&self, node: &'a Node) -> Vec<Obstacle<'a>> {
        let conflict = |&port: &&'a ContainerPort| {
            let holds = |other: &&Pod| host_ports(other).any(|held| clash(port, held));
            Some(Obstacle::Port { port, holder: self.placed.on(&node.metadata.name).find(holds)? })
        };
        self.wanted.iter().filter_map(conflict).collect()
    }
}

pub(crate) fn share_a_port(pod: &Pod, other: &Pod) -> bool {
    host_ports(pod).any(|port| host_ports(other).any(|held| clash(port, held)))
}

pub(crate) fn host_ports(pod: &Pod) -> impl Iterator<Item = &ContainerPort> {
    let sidecars = pod.spec.init_containers.iter().filter(|container| &*container.restart_policy == "Always");
    sidecars.chain(&pod.spec.containers).flat_map(|container| &container.ports).filter(|port| port.host_port > 0)
}

fn clash(a: &ContainerPort, b: &ContainerPort) -> bool {
    let is_everywhere = |port: &ContainerPort| matches!(&*port.host_ip, "" | "0.0.0.0");
    let is_tcp = |port: &ContainerPort| matches!(&*port.protocol, "" | "TCP");
    a.host_port == b.host_port
        && (a.protocol == b.protocol || is_tcp(a) && is_tcp(b))
        && (a.host_ip == b.host_ip || is_everywhere(a) || is_everywhere(b))
}
