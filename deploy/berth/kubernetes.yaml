# The minor versions that berth-scheduler is built for, oldest first, each with the permissions that it needs beyond the one
# before. The scripts and the workflows take their list from here.
"1.34": []
"1.35": []
"1.36":
  # It makes a claim, owned by the pod, for an extended resource that a DeviceClass supplies.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [patch, update]}
"1.37":
  - {apiGroups: [resource.k8s.io], resources: [devicetaintrules], verbs: [list, watch]}
