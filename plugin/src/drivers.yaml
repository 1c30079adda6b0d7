# Where each CSI driver can make a copy. These rows come from reading the drivers' sources (as of
# August 2026; ZFS, LVM, Mayastor and Ceph as of 2024). None was tried on real storage.
#
# A leading * matches any start of a name or value. Without `clone` or `restore`, the rule for
# unknown drivers applies. A class with the parameter in `clonePreferredIf` spans zones.
- {name: hostpath.csi.k8s.io, traits: [node-local], clone: required, restore: required}
- {name: kubevirt.io.hostpath-provisioner, traits: [node-local], restore: required}
- {name: topolvm.io, traits: [node-local], clone: required, restore: required}
- {name: topolvm.cybozu.com, traits: [node-local], clone: required, restore: required}
- {name: zfs.csi.openebs.io, traits: [node-local], clone: required, restore: required}
- {name: local.csi.openebs.io, traits: [node-local], restore: required}
# democratic-csi has no fixed name, so its local modes are known by the key on their volumes.
- {topologyKey: org.democratic-csi.topology/node, traits: [node-local, inferred], clone: required, restore: required}
- {name: ebs.csi.aws.com, clone: required, restore: ignored}
- name: pd.csi.storage.gke.io
  clone: required
  restore: ignored
  clonePreferredIf: {parameter: replication-type, value: regional-pd}
- name: disk.csi.azure.com
  clone: required
  restore: ignored
  clonePreferredIf: {parameter: skuName, value: "*_ZRS"}
- {name: cinder.csi.openstack.org, clone: required, restore: required}
- {name: csi.vsphere.vmware.com, restore: required}
- {name: linstor.csi.linbit.com, traits: [inferred], clone: preferred, restore: preferred}
- {name: driver.longhorn.io, traits: [inferred], clone: preferred, restore: preferred}
- {name: "*rbd.csi.ceph.com", traits: [inferred], clone: required, restore: required}
- {name: io.openebs.csi-mayastor, restore: ignored}
