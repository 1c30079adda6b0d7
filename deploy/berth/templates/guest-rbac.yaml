{{- $this := list . "guest" -}}
# What the guest reads, in whichever program runs it. `berth inspect` lists these resources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, volumeattachments], verbs: [list, watch]}
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses, volumesnapshotcontents, volumesnapshots]
    verbs: [list, watch]
  - {apiGroups: [gateway.networking.k8s.io], resources: [referencegrants], verbs: [list, watch]}
  - {apiGroups: [cdi.kubevirt.io], resources: [cdis, storageprofiles, volumeclonesources], verbs: [list, watch]}
  - {apiGroups: [volsync.backube], resources: [replicationdestinations], verbs: [list, watch]}
  - {apiGroups: [topolvm.io], resources: [logicalvolumes], verbs: [list, watch]}
  - {apiGroups: [zfs.openebs.io], resources: [zfssnapshots], verbs: [list, watch]}
  - {apiGroups: [local.openebs.io], resources: [lvmsnapshots], verbs: [list, watch]}
  - {apiGroups: [hwameistor.io], resources: [localvolumes, localvolumesnapshots], verbs: [list, watch]}
  {{- range .Values.guest.extraReads }}
  - {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "berth.name" $this }}}
subjects:
  {{- if .Values.scheduler.enabled }}
  {{- include "berth.subject" (list . "scheduler") | nindent 2 }}
  {{- end }}
  {{- with include "berth.externalUser" . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ quote . }}}
  {{- end }}
  {{- if .Values.controller.enabled }}
  {{- include "berth.subject" (list . "controller") | nindent 2 }}
  {{- include "berth.subject" (list . "test") | nindent 2 }}
  {{- end }}
