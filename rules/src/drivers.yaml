# Where each CSI driver can make a copy, to judge by its source. docs/placement.md is generated from this.
#
# A leading * matches any start of a name or value. Without `clone` or `restore`, the rule for unknown drivers applies.
- {name: hostpath.csi.k8s.io, traits: [node-local], clone: required, restore: required}
- {name: kubevirt.io.hostpath-provisioner, traits: [node-local], restore: required}
- name: topolvm.io
  traits: [node-local]
  clone: required
  restore: required
  sameAsSource: {parameter: topolvm.io/device-class}
- name: topolvm.cybozu.com
  traits: [node-local]
  clone: required
  restore: required
  sameAsSource: {parameter: topolvm.cybozu.com/device-class}
- name: zfs.csi.openebs.io
  traits: [node-local]
  clone: required
  restore: required
  sameAsSource: {parameter: poolname, attribute: openebs.io/poolname}
  note: it also refuses a copy of another size, which Berth does not check
- {name: local.csi.openebs.io, traits: [node-local], restore: required}
- {name: rawfile.csi.openebs.io, traits: [node-local], clone: required, restore: required}
- {name: lvm.hwameistor.io, traits: [node-local], clone: required, restore: required}
- topologyKey: org.democratic-csi.topology/node
  traits: [node-local, inferred]
  clone: required
  restore: required
  note: this is democratic-csi, which has no fixed name. If `managed-by` is the only evidence of a snapshot's place, set the mode yourself
- name: local.csi.aliyun.com
  traits: [node-local]
  restore: ignored
  restoreException: {mode: required, snapshotClass: {csi.aliyun.com/readonly: "true"}}
- name: ebs.csi.aws.com
  clone: required
  restore: ignored
  restoreException: {mode: required, snapshotClass: {outpostArn: "*"}}
  note: no object shows that a snapshot is kept in a Local Zone, so set the mode for those
- {name: ebs.csi.eks.amazonaws.com, clone: required, restore: ignored, note: EKS Auto Mode; assumed to behave as EBS does}
- name: pd.csi.storage.gke.io
  clone: required
  restore: ignored
  cloneException: {mode: preferred, class: {replication-type: regional-pd, type: hyperdisk-balanced-high-availability}}
- name: disk.csi.azure.com
  clone: required
  restore: ignored
  cloneException: {mode: preferred, class: {skuName: "*_ZRS", storageAccountType: "*_ZRS"}}
- {name: blockvolume.csi.oraclecloud.com, clone: required, restore: ignored}
- {name: diskplugin.csi.alibabacloud.com, restore: ignored}
- {name: vpc.block.csi.ibm.io, restore: ignored}
- {name: csi.scaleway.com, restore: required}
- {name: csi.proxmox.sinextra.dev, clone: preferred, restore: preferred, within: topology.kubernetes.io/region}
- name: cinder.csi.openstack.org
  clone: required
  restore: required
  restoreException: {mode: ignored, snapshotClass: {type: backup}}
  note: set the mode if your cloud copies across zones
- name: csi.vsphere.vmware.com
  restore: required
  note: set the mode if a datastore is shared beyond the volume's topology
- {name: csi.trident.netapp.io, clone: required, restore: required, note: "without topology, its volumes rule no node out"}
- name: linstor.csi.linbit.com
  traits: [inferred]
  clone: preferred
  restore: preferred
  cloneException:
    mode: required
    class: {linstor.csi.linbit.com/allowRemoteVolumeAccess: "false", allowRemoteVolumeAccess: "false"}
    replicas: [linstor.csi.linbit.com/placementCount, linstor.csi.linbit.com/autoPlace, placementCount, autoPlace]
  restoreException:
    mode: required
    class: {linstor.csi.linbit.com/allowRemoteVolumeAccess: "false", allowRemoteVolumeAccess: "false"}
    replicas: [linstor.csi.linbit.com/placementCount, linstor.csi.linbit.com/autoPlace, placementCount, autoPlace]
  note: required drops to preferred if `placementCount` exceeds the source's replicas for a clone, or 1 for a restore
- {name: driver.longhorn.io, traits: [inferred], clone: preferred, restore: preferred}
- name: "*rbd.csi.ceph.com"
  traits: [inferred]
  clone: preferred
  restore: ignored
  restoreException: {mode: required, class: {topologyConstrainedPools: "*"}}
- {name: io.openebs.csi-mayastor, restore: ignored}
