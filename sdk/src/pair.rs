//! Two rules as one, which is how a guest holds a list of them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Affinity, Cluster, Config, Finding, Node, NodeKeys, Pod, Pods, Resource, Result, Rule, Subject};

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub enum Either<A, B> {
    First(A),
    Second(B),
}

use Either::{First, Second};

/// The rule's findings, or none for a pod that it does not ask for.
pub(crate) fn ask<R: Rule>(rule: &R, pod: &Pod, cluster: &mut Cluster) -> Result<Vec<Finding<R::Limit>>> {
    if rule.pods().include(pod) { rule.findings(pod, cluster) } else { Ok(Vec::new()) }
}

fn joined<A, B>(first: Vec<Finding<A>>, second: Vec<Finding<B>>) -> Vec<Finding<Either<A, B>>> {
    let first = first.into_iter().map(|finding| finding.map(First));
    first.chain(second.into_iter().map(|finding| finding.map(Second))).collect()
}

impl<A: Rule, B: Rule> Rule for (A, B) {
    type Limit = Either<A::Limit, B::Limit>;

    fn findings(&self, pod: &Pod, cluster: &mut Cluster) -> Result<Vec<Finding<Self::Limit>>> {
        Ok(joined(ask(&self.0, pod, cluster)?, ask(&self.1, pod, cluster)?))
    }

    fn locate(&self, subject: &Subject, cluster: &mut Cluster) -> Result<Vec<Finding<Self::Limit>>> {
        Ok(joined(self.0.locate(subject, cluster)?, self.1.locate(subject, cluster)?))
    }

    fn node_keys(limit: &Self::Limit) -> NodeKeys {
        match limit {
            First(limit) => A::node_keys(limit),
            Second(limit) => B::node_keys(limit),
        }
    }

    fn filter(limit: &Self::Limit, node: &Node) -> Option<&'static str> {
        match limit {
            First(limit) => A::filter(limit, node),
            Second(limit) => B::filter(limit, node),
        }
    }

    fn configure(&mut self, config: &mut Config) -> Result<()> {
        self.0.configure(config)?;
        self.1.configure(config)
    }

    fn pods(&self) -> Pods {
        self.0.pods().or(self.1.pods())
    }

    fn resources(&self) -> Vec<Resource> {
        self.0.resources().into_iter().chain(self.1.resources()).collect()
    }

    fn candidates(limit: &Self::Limit, cluster: &Cluster) -> Option<BTreeSet<String>> {
        match limit {
            First(limit) => A::candidates(limit, cluster),
            Second(limit) => B::candidates(limit, cluster),
        }
    }

    fn affinity(limit: &Self::Limit) -> Option<Affinity> {
        match limit {
            First(limit) => A::affinity(limit),
            Second(limit) => B::affinity(limit),
        }
    }

    fn implies(limit: &Self::Limit, other: &Self::Limit) -> bool {
        match (limit, other) {
            (First(limit), First(other)) => A::implies(limit, other),
            (Second(limit), Second(other)) => B::implies(limit, other),
            _ => false,
        }
    }

    fn merge(limit: &mut Self::Limit, other: &Self::Limit) -> bool {
        match (limit, other) {
            (First(limit), First(other)) => A::merge(limit, other),
            (Second(limit), Second(other)) => B::merge(limit, other),
            _ => false,
        }
    }
}
