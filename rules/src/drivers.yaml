# Where each CSI driver can make a copy, to judge by its source. docs/placement.md is generated from this.
#
# A leading * matches any start of a name or value. Without `clone` or `restore`, the rule for unknown drivers applies.
- {name: hostpath.csi.k8s.io, traits: [node-local], clone: required, restore: required}
- {name: kubevirt.io.hostpath-provisioner, traits: [node-local], restore: required}
- {name: topolvm.io, traits: [node-local], clone: required, restore: required}
- {name: topolvm.cybozu.com, traits: [node-local], clone: required, restore: required}
- {name: zfs.csi.openebs.io, traits: [node-local], clone: required, restore: required}
- {name: local.csi.openebs.io, traits: [node-local], restore: required}
- {name: rawfile.csi.openebs.io, traits: [node-local], clone: required, restore: required}
- {name: lvm.hwameistor.io, traits: [node-local], clone: required, restore: required}
- topologyKey: org.democratic-csi.topology/node
  traits: [node-local, inferred]
  clone: required
  restore: required
  note: democratic-csi has no fixed name, so set the mode if only `managed-by` is left
- name: local.csi.aliyun.com
  traits: [node-local]
  restore: ignored
  restoreRequiredIf: {parameter: csi.aliyun.com/readonly, value: "true"}
- name: ebs.csi.aws.com
  clone: required
  restore: ignored
  restoreRequiredIf: {parameter: outpostArn, value: "*"}
  note: no object shows that a snapshot is kept in a Local Zone, so set the mode for those
- name: pd.csi.storage.gke.io
  clone: required
  restore: ignored
  clonePreferredIf:
  - {parameter: replication-type, value: regional-pd}
  - {parameter: type, value: hyperdisk-balanced-high-availability}
- name: disk.csi.azure.com
  clone: required
  restore: ignored
  clonePreferredIf: [{parameter: skuName, value: "*_ZRS"}, {parameter: storageAccountType, value: "*_ZRS"}]
- {name: csi.scaleway.com, restore: required}
- {name: csi.proxmox.sinextra.dev, clone: preferred, restore: preferred, within: topology.kubernetes.io/region}
- name: cinder.csi.openstack.org
  clone: required
  restore: required
  note: set the mode if your cloud copies across zones, or uses backups as snapshots
- name: csi.vsphere.vmware.com
  restore: required
  note: set the mode if a datastore is shared beyond the volume's topology
- {name: linstor.csi.linbit.com, traits: [inferred], clone: preferred, restore: preferred}
- {name: driver.longhorn.io, traits: [inferred], clone: preferred, restore: preferred}
- name: "*rbd.csi.ceph.com"
  traits: [inferred]
  clone: preferred
  restore: required
  note: without topology, its volumes limit nothing
- {name: io.openebs.csi-mayastor, restore: ignored}
