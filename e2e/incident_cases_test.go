package e2e

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/driver"
	"berth.sched/e2e/testenv"
)

func recreatePlain(in *incident) { in.recreate(nil) }
func moveNeighbour(in *incident) { in.Delete(in.other) }

func onNodeB(spec testenv.Fields) func(*incident) {
	return func(in *incident) {
		in.Patch(in.b, testenv.Fields{"spec": spec})
		in.start(nil)
	}
}

func tainted(key string) testenv.Fields {
	return testenv.Fields{"taints": []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}}
}

func askingForCPU(amount string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
}

func askingForGPU(pod *corev1.Pod) {
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: ptr.To("gpu")}}
}

func avoidingDB(pod *corev1.Pod) {
	pod.Spec.Affinity = &corev1.Affinity{
		PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: dbTerms()},
	}
}

func onPort80(pod *corev1.Pod) {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
}

func spreadWithSkew(skew int32) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: skew, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: dbTerms()[0].LabelSelector,
		}}
	}
}

var nodeCases = map[string]stuckCase{
	"a cordon": {cause: onNodeB(testenv.Fields{"unschedulable": true}), says: []string{"Node {b} is cordoned"}},
	"a taint":  {cause: onNodeB(tainted("maintenance")), says: []string{"{b} has the taint maintenance:NoSchedule"}},
	"an unreachable node": {
		cause: onNodeB(tainted(corev1.TaintNodeUnreachable)),
		says:  []string{"node.kubernetes.io/unreachable", "Fix the node"},
		cure:  func(in *incident) { in.Patch(in.b, liftTaints) },
	},
	"a cordon, a taint and a label at once": {
		cause: func(in *incident) {
			in.Patch(in.b, testenv.Fields{"spec": tainted("db")})
			in.Patch(in.b, testenv.Fields{"spec": testenv.Fields{"unschedulable": true}})
			in.start(func(pod *corev1.Pod) { pod.Spec.NodeSelector["disk"] = "ssd" })
		},
		says: []string{"cordoned", "db:NoSchedule", "asks for disk=ssd, and node {b} lacks the label disk"},
	},
	"an affinity for another zone": {
		cause: func(in *incident) {
			zone := testenv.LabelIn(corev1.LabelTopologyZone, zoneOf(in.a))
			affinity := &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: zone}
			in.start(func(pod *corev1.Pod) { pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: affinity} })
		},
		says: []string{"zone={a}-zone, and node {b} has", "Recreate the pod without that."},
		cure: recreatePlain,
	},
	"too little CPU": {
		cause: func(in *incident) {
			in.Patch(in.b, testenv.Fields{"status": testenv.Fields{"allocatable": testenv.Fields{"cpu": "4"}}}, "status")
			in.neighbour(askingForCPU("3500m"))
			in.start(askingForCPU("2"))
		},
		says: []string{"asks for 2 of cpu, and node {b} has 500m free of 4"},
		cure: func(in *incident) { in.recreate(askingForCPU("500m")) },
	},
	"too many pods": {
		cause: func(in *incident) {
			in.Patch(in.b, testenv.Fields{"status": testenv.Fields{"allocatable": testenv.Fields{"pods": "1"}}}, "status")
			in.neighbour(nil)
			in.start(nil)
		},
		says: []string{"{b} has reached its limit of 1 pods"}, cure: moveNeighbour,
	},
	"a volume limit": {
		cause: func(in *incident) {
			csiNode := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: in.b.Name}}
			in.Get(csiNode)
			in.Delete(csiNode)
			csiNode.ObjectMeta = metav1.ObjectMeta{Name: in.b.Name}
			csiNode.Spec.Drivers[0].Allocatable = &storagev1.VolumeNodeResources{Count: ptr.To[int32](1)}
			in.Create(csiNode)
			in.data = in.clone(nil)
			in.neighbour(nil, "source")
			in.start(nil)
		},
		says: []string{"exceed max volume count", "{b} can attach 1 volumes"}, cure: moveNeighbour,
	},
	"a source whose node is gone": {
		cause: func(in *incident) {
			in.data = in.clone(nil)
			in.Must(in.Storage.RemoveNode(in.T.Context(), in.b))
			in.start(nil)
		},
		says: []string{"no node reaches", "{b}", "Bring back a node"},
		cure: func(in *incident) {
			in.b.ObjectMeta = metav1.ObjectMeta{Name: in.b.Name, Labels: in.b.Labels}
			in.AddNodes(in.b)
		},
	},
}

var podCases = map[string]stuckCase{
	"a replica whose source is on its primary's node": {
		cause: func(in *incident) { in.neighbour(nil); in.start(avoidingDB) },
		says:  []string{"anti-affinity keeps it off node {b}", "/other"}, cure: recreatePlain,
	},
	"another pod's anti-affinity": {
		cause: func(in *incident) { in.neighbour(avoidingDB); in.start(nil) },
		says:  []string{"/other keeps this one off node {b}"},
		// If the other pod is moved instead, kube-scheduler 1.34 tries this one again only after five minutes.
		cure: func(in *incident) { in.recreate(func(pod *corev1.Pod) { pod.Labels = nil }) },
	},
	"an affinity for a pod that is not there": {
		cause: func(in *incident) {
			affinity := &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: dbTerms()}
			in.start(func(pod *corev1.Pod) { pod.Labels, pod.Spec.Affinity = nil, &corev1.Affinity{PodAffinity: affinity} })
		},
		says: []string{`matches "app=db", and node {b} does not`},
		cure: func(in *incident) { in.neighbour(nil) },
	},
	"an affinity for a pod on another node": {
		cause: func(in *incident) {
			in.neighbour(func(pod *corev1.Pod) { pod.Spec.NodeName = in.a.Name })
			affinity := &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: dbTerms()}
			in.start(func(pod *corev1.Pod) { pod.Labels, pod.Spec.Affinity = nil, &corev1.Affinity{PodAffinity: affinity} })
		},
		says: []string{"/other matches, and is on node {a}", "move that pod to node {b}"},
		cure: func(in *incident) { in.Delete(in.other); in.neighbour(nil) },
	},
	"topology spread": {
		cause: func(in *incident) { in.neighbour(nil); in.start(spreadWithSkew(1)) },
		says:  []string{"On node {b}", "maxSkew: 2"},
		cure:  func(in *incident) { in.recreate(spreadWithSkew(2)) },
	},
	"a host port": {
		cause: func(in *incident) { in.neighbour(onPort80); in.start(onPort80) },
		says:  []string{"/other holds host port 80 on node {b}"}, cure: moveNeighbour,
	},
	"ReadWriteOncePod": {
		cause: func(in *incident) {
			in.addClaim(testenv.Claim(in.name, "data"), func(claim *corev1.PersistentVolumeClaim) {
				claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
			})
			in.fill()
			in.neighbour(nil, "data")
			in.start(nil)
		},
		says: []string{"Claim data is ReadWriteOncePod", "a clone of the claim"},
		cure: func(in *incident) {
			in.data = in.add(testenv.Clone(in.name, "copy", "data"), nil)
			in.recreate(mounting("copy"))
		},
	},
	"a scheduler that does not run": {
		cause: func(in *incident) { in.start(func(pod *corev1.Pod) { pod.Spec.SchedulerName = "typo" }) },
		says:  []string{"no scheduler has tried it", "it names typo"}, cure: recreatePlain,
	},
	"a resource claim that is missing": {
		cause: func(in *incident) { in.start(askingForGPU) },
		says:  []string{"no scheduler has tried it", "once its ResourceClaims exist"}, cure: recreatePlain,
	},
	"a filter that is not modelled": {
		cause: func(in *incident) {
			claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: in.name, Name: "gpu"}}
			claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{
				{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "absent-gpu"}},
			}
			in.Create(claim)
			in.start(askingForGPU)
		},
		says: []string{"its scheduler disagrees", "absent-gpu"}, cure: recreatePlain,
	},
	"a node that cannot reach the bound volume": {
		cause: func(in *incident) {
			in.data = in.claim(nil)
			in.fill()
			in.start(func(pod *corev1.Pod) { pod.Spec.NodeName = in.a.Name })
		},
		says: []string{"{a} cannot reach the volume", "={b}", "without nodeName"}, cure: recreatePlain,
	},
	"nodeName away from the source": {
		cause: func(in *incident) { in.start(func(pod *corev1.Pod) { pod.Spec.NodeName = in.a.Name }) },
		says:  []string{"{a} cannot reach its source", "without nodeName"}, cure: recreatePlain,
	},
}

func recreateClone(in *incident) {
	in.Delete(in.app)
	in.addClaim(testenv.Clone(in.name, "data", "source"), nil)
	in.start(nil)
}

func cloneWith(edit func(*corev1.PersistentVolumeClaim)) func(*incident) {
	return func(in *incident) {
		in.addSource()
		in.addClaim(testenv.Clone(in.name, "data", "source"), edit)
		in.start(nil)
	}
}

func withFault(fault driver.Fault) func(*incident) {
	return func(in *incident) {
		in.Storage.SetFault(in.b.Name, fault)
		in.start(nil)
	}
}

func fixDriver(in *incident) { in.Storage.SetFault(in.b.Name, healthy) }

var claimCases = map[string]stuckCase{
	"a copy that is too small": {
		cause: cloneWith(func(claim *corev1.PersistentVolumeClaim) { claim.Spec.Resources.Requests = testenv.Size("1Mi") }),
		says:  []string{"asks for 1Mi, but its source needs 1Gi", "The provisioner last said", "at least 1Gi"},
		cure:  recreateClone,
	},
	"another volume mode": {
		cause: cloneWith(func(claim *corev1.PersistentVolumeClaim) {
			claim.Spec.VolumeMode = ptr.To(corev1.PersistentVolumeBlock)
		}),
		says: []string{"has volumeMode Block", "the same source and volumeMode: Filesystem"}, cure: recreateClone,
	},
	"a class that is missing": {
		cause: func(in *incident) {
			in.data = in.clone(nil)
			in.Delete(in.class)
			in.start(nil)
		},
		says: []string{"which does not exist", "Add the StorageClass"},
		cure: func(in *incident) {
			in.class.ObjectMeta = metav1.ObjectMeta{Name: in.name}
			in.Create(in.class)
		},
	},
	"a class with a wrong parameter": {
		cause: func(in *incident) {
			in.replaceClass(func(class *storagev1.StorageClass) {
				class.Parameters = map[string]string{"csi.storage.k8s.io/typo": "yes"}
			})
			in.start(nil)
		},
		says: []string{"csi.storage.k8s.io/typo", "Correct the claim, its source or its StorageClass"},
		cure: func(in *incident) { in.replaceClass(func(class *storagev1.StorageClass) { class.Parameters = nil }) },
	},
	"a class that leaves out the source's node": {
		cause: func(in *incident) {
			in.replaceClass(func(class *storagev1.StorageClass) { class.AllowedTopologies = onlyOn(in.a) })
			in.start(nil)
		},
		says: []string{"allowedTopologies", "leave out node {b}"},
		cure: func(in *incident) { in.Patch(in.class, testenv.Fields{"allowedTopologies": onlyOn(in.a, in.b)}) },
	},
	"a class without a provisioner or a volume": {
		cause: func(in *incident) {
			in.replaceClass(func(class *storagev1.StorageClass) { class.Provisioner = noProvisioner })
			in.data = in.claim(nil)
			in.start(nil)
		},
		says: []string{"has no provisioner", "Add a PersistentVolume"},
		cure: func(in *incident) { in.availableVolume("disk", in.a, "1Gi") },
	},
	"a driver that hangs": {
		cause: withFault(stalled), says: []string{"no result from its driver on {b}", "DeadlineExceeded"}, cure: fixDriver,
	},
	"a driver that fails": {
		cause: withFault(broken), says: []string{"fails to be provisioned on {b}", "code = Internal"}, cure: fixDriver,
	},
	"storage that is full": {
		cause: withFault(full), says: []string{"finds the storage full", "ResourceExhausted"}, cure: fixDriver,
	},
	"a missing source": {
		cause: func(in *incident) {
			in.addClaim(testenv.Clone(in.name, "data", "source"), nil)
			in.start(nil)
		},
		says: []string{"/source is missing", "Create PersistentVolumeClaim"},
		cure: func(in *incident) { in.addSource() },
	},
	"a retained volume whose claimRef has the old UID": {
		cause: func(in *incident) {
			in.data = in.claim(nil)
			volume := in.fill()
			in.addClaim(testenv.Claim(in.name, "data"), func(claim *corev1.PersistentVolumeClaim) {
				claim.Spec.VolumeName = volume.Name
			})
			in.start(nil)
		},
		says: []string{"was retained from an earlier claim", "Keep volumeName"},
	},
	"a retained volume in a class without a provisioner": {
		cause: func(in *incident) {
			in.replaceClass(func(class *storagev1.StorageClass) { class.Provisioner = noProvisioner })
			in.data = in.claim(nil)
			in.fill()
			in.addClaim(testenv.Claim(in.name, "data"), nil)
			in.start(nil)
		},
		says: []string{"has the data of an earlier claim"},
	},
	"a selector whose volume is yet to come": {
		cause: (*incident).startWithSelector,
		says:  []string{"Keep the selector", "that holds the data", "give the volume a claimRef"},
		cure: func(in *incident) {
			in.bringVolume(&corev1.ObjectReference{Namespace: in.name, Name: in.data.Name})
		},
	},
	"a selector whose volume came after the pod": {
		cause: func(in *incident) {
			in.startWithSelector()
			in.bringVolume(nil)
		},
		says: []string{"offers no Available volume to a claim that has its node", "give it to this claim"},
	},
	"a copy in a class without a provisioner": {
		cause: func(in *incident) {
			in.data = in.clone(nil)
			in.replaceClass(func(class *storagev1.StorageClass) { class.Provisioner = noProvisioner })
			in.start(nil)
		},
		says: []string{"would have none of the source's data", "in a class of the source's driver"},
		cure: func(in *incident) {
			in.replaceClass(func(class *storagev1.StorageClass) { class.Provisioner = in.Storage.Name })
			recreateClone(in)
		},
	},
	"a missing claim": {
		cause: func(in *incident) {
			in.app = in.pod("app", nil)
			in.Create(in.app)
		},
		says: []string{"Create claim data", "starts empty, unless it has a dataSource"},
		cure: func(in *incident) { in.data = in.clone(nil) },
	},
}

// startWithSelector returns once the scheduler, finding no volume with the claim's labels, has asked for a new one.
func (in *incident) startWithSelector() {
	in.addSource()
	in.addClaim(testenv.Claim(in.name, "data"), func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"holds": "data"}}
	})
	in.start(nil)
	awaitSelected(in.Fixture, in.data)
}

// bringVolume adds a volume that meets the claim's selector and has the source's data.
func (in *incident) bringVolume(claimRef *corev1.ObjectReference) {
	volume := testenv.Volume(in.name+"-brought", in.b.Name)
	volume.Labels, volume.Spec.StorageClassName = in.data.Spec.Selector.MatchLabels, in.name
	volume.Spec.CSI, volume.Spec.ClaimRef = in.WaitBound(in.source).Spec.CSI, claimRef
	in.Create(volume)
}

func onlyOn(nodes ...*corev1.Node) []corev1.TopologySelectorTerm {
	listed := corev1.TopologySelectorLabelRequirement{Key: testenv.TopologyKey}
	for _, node := range nodes {
		listed.Values = append(listed.Values, node.Name)
	}
	return []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{listed}}}
}

func leaveToTheController(*incident) {}

// Their advice is to run the controller, which the test does once for all of them.
var repairableCases = map[string]stuckCase{
	"a claim on a wrong node": {
		cause: func(in *incident) { in.data = in.clone(in.a); in.start(nil) },
		says:  []string{"tied to the node {a}, which cannot reach its source", "NotFound", "`berth controller"},
		cure:  leaveToTheController,
	},
	"a claim with no pod, on a wrong node": {
		cause: func(in *incident) { in.data = in.clone(in.a) },
		says:  []string{"tied to the node {a}, which cannot reach its source", "`berth controller --redirect`"},
		cure:  leaveToTheController,
	},
	"nodeName on the source's node": {
		cause: func(in *incident) { in.start(func(pod *corev1.Pod) { pod.Spec.NodeName = in.b.Name }) },
		says:  []string{"no scheduler sees a pod that sets nodeName", "Run `berth controller`"}, cure: leaveToTheController,
	},
}
