//! What hosts ask about when there is no pod to place.

use berth_model::Claim;

/// The question for [`Rule::locate`](crate::Rule::locate).
#[derive(Debug)]
#[non_exhaustive]
pub enum Subject {
    /// Where can this claim's volume be made? Its class's binding mode, its selected node and the nodes on which it
    /// has failed play no part.
    Claim {
        /// The claim need not exist in the cluster.
        claim: Box<Claim>,
        /// The names of the claims that are mounted together with it. One of them may be its source.
        beside: Vec<String>,
    },
    /// Where can this VolumeSnapshot be restored?
    Snapshot {
        /// The snapshot's namespace.
        namespace: String,
        /// The snapshot's name.
        name: String,
        /// The StorageClass to restore into. It is empty if the snapshot's driver has none.
        class: String,
    },
    /// What do other objects tell of where the VolumeSnapshotContent of this name can be restored?
    SnapshotContent(String),
    /// Where is the PersistentVolume of this name?
    Volume(String),
    /// How strongly would a copy in this class be tied to its source? Only the kind of effect counts, not its limit.
    Class {
        /// The StorageClass's name.
        name: String,
        /// Whether the copy is a clone, and not a restore.
        is_clone: bool,
        /// The keys of the node labels that say where the class's volumes are.
        topology_keys: Vec<String>,
    },
}
