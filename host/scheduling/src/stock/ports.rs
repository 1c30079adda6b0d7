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
        Self { placed, wanted: pod.host_ports().collect() }
    }

    pub(super) fn conflicts(&self, node: &'a Node) -> Vec<Obstacle<'a>> {
        let conflict = |&port: &&'a ContainerPort| {
            let holds = |other: &&Pod| other.host_ports().any(|held| clash(port, held));
            Some(Obstacle::Port { port, holder: self.placed.on(&node.metadata.name).find(holds)? })
        };
        self.wanted.iter().filter_map(conflict).collect()
    }
}

pub(crate) fn share_a_port(pod: &Pod, other: &Pod) -> bool {
    pod.host_ports().any(|port| other.host_ports().any(|held| clash(port, held)))
}

fn clash(a: &ContainerPort, b: &ContainerPort) -> bool {
    let is_everywhere = |port: &ContainerPort| matches!(&*port.host_ip, "" | "0.0.0.0");
    let is_tcp = |port: &ContainerPort| matches!(&*port.protocol, "" | "TCP");
    a.host_port == b.host_port
        && (a.protocol == b.protocol || is_tcp(a) && is_tcp(b))
        && (a.host_ip == b.host_ip || is_everywhere(a) || is_everywhere(b))
}
