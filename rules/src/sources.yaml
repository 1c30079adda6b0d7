# The built-in rows, in the format that docs/sources.md gives for the guest's configuration.
populators:
- {resource: volumeclonesources.cdi.kubevirt.io, version: v1beta1, kind: VolumeCloneSource, source: spec.source}
- resource: replicationdestinations.volsync.backube
  version: v1alpha1
  kind: ReplicationDestination
  source: status.latestImage
  only: VolumeSnapshot

handles:
- {driver: zfs.csi.openebs.io, separator: "@"}
- {driver: local.csi.openebs.io, separator: "@"}
- {driver: csi.trident.netapp.io, separator: /}
- {driver: csi.vsphere.vmware.com, separator: +}

records:
- driver: topolvm.io
  resource: logicalvolumes.topolvm.io
  version: v1
  kind: LogicalVolume
  scope: Cluster
  handle: status.volumeID
  nodes: spec.nodeName
  label: topology.topolvm.io/node
- driver: zfs.csi.openebs.io
  of: snapshot
  resource: zfssnapshots.zfs.openebs.io
  version: v1
  kind: ZFSSnapshot
  scope: Namespaced
  handle: metadata.name
  nodes: spec.ownerNodeID
  label: openebs.io/nodeid
- driver: local.csi.openebs.io
  of: snapshot
  resource: lvmsnapshots.local.openebs.io
  version: v1alpha1
  kind: LVMSnapshot
  scope: Namespaced
  handle: metadata.name
  nodes: spec.ownerNodeID
  label: openebs.io/nodename
- driver: lvm.hwameistor.io
  of: snapshot
  resource: localvolumesnapshots.hwameistor.io
  version: v1alpha1
  kind: LocalVolumeSnapshot
  scope: Cluster
  handle: metadata.name
  nodes: spec.accessibility.nodes
- driver: lvm.hwameistor.io
  of: volume
  resource: localvolumes.hwameistor.io
  version: v1alpha1
  kind: LocalVolume
  scope: Cluster
  handle: metadata.name
  nodes: spec.accessibility.nodes
