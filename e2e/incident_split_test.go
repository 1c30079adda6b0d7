package e2e

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/testenv"
)

func mounting(claims ...string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Volumes = testenv.Pod("", "", claims...).Spec.Volumes }
}

// claimOnA gives a new claim a volume with data of its own on the node a.
func (in *incident) claimOnA(name string) *corev1.PersistentVolumeClaim {
	claim := in.add(testenv.Claim(in.name, name), nil)
	in.Must(in.Storage.Import(in.T.Context(), claim, in.a.Name))
	return claim
}

// splitWith starts the pod with its data on the node b, and another claim on the node a.
func (in *incident) splitWith(name string) {
	in.data = in.claim(nil)
	in.fill()
	in.claimOnA(name)
	in.start(mounting("data", name))
}

func (in *incident) recreateEmpty(name string) {
	in.Delete(in.app)
	in.remove(testenv.Claim(in.name, name))
	in.add(testenv.Claim(in.name, name), nil)
	in.start(mounting("data", name))
}

// mountInHelper has a pod give the claim its volume, on this node unless that is nil, and returns the volume's handle.
func (in *incident) mountInHelper(claim *corev1.PersistentVolumeClaim, node *corev1.Node) string {
	helper := in.pod("helper-"+claim.Name, nil)
	if mounting(claim.Name)(helper); node != nil {
		helper.Spec.NodeSelector[corev1.LabelHostname] = node.Name
	}
	in.Create(helper)
	in.WaitScheduled(helper)
	return in.WaitBound(claim).Spec.CSI.VolumeHandle
}

// In these cases no node has all of the pod's data.
var splitCases = map[string]stuckCase{
	"a node that was renamed": {
		cause: func(in *incident) {
			in.data = in.claim(nil)
			in.Patch(in.fill(), testenv.Fields{
				"metadata": testenv.Fields{"annotations": testenv.Fields{"pv.kubernetes.io/provisioned-by": in.Storage.Name}},
				"spec":     testenv.Fields{"persistentVolumeReclaimPolicy": "Delete"},
			})
			in.Patch(in.b, testenv.Fields{"metadata": testenv.Fields{"labels": testenv.Fields{testenv.TopologyKey: "renamed"}}})
			in.start(nil)
		},
		says: []string{"No node is left", "only renamed", "Retain"},
		cure: func(in *incident) {
			in.runAdvisedCommand()
			volume := in.WaitBound(in.data)
			in.Delete(in.app)
			in.remove(in.data)
			in.remove(volume.DeepCopy())
			volume.ObjectMeta, volume.Status = metav1.ObjectMeta{Name: volume.Name}, corev1.PersistentVolumeStatus{}
			volume.Spec.ClaimRef.UID, volume.Spec.NodeAffinity.Required = "", testenv.LabelIn(testenv.TopologyKey, "renamed")
			in.Create(volume)
			in.addClaim(testenv.Claim(in.name, "data"), func(claim *corev1.PersistentVolumeClaim) { claim.Spec.VolumeName = volume.Name })
			in.start(nil)
		},
	},
	"a cache on another node": {
		cause: func(in *incident) { in.splitWith("mover-cache") },
		says:  []string{"Claim mover-cache is at", "keeps the pod off node {b}", "loses all"},
		cure:  func(in *incident) { in.runAdvisedCommand(); in.recreateEmpty("mover-cache") },
	},
	"claims that an Immediate class has split": {
		cause: func(in *incident) { in.splitWith("unused"); in.replaceClass(immediate) },
		says:  []string{"binds at once", "WaitForFirstConsumer", "was never used"},
		cure: func(in *incident) {
			in.replaceClass(func(class *storagev1.StorageClass) {
				class.VolumeBindingMode = ptr.To(storagev1.VolumeBindingWaitForFirstConsumer)
			})
			in.recreateEmpty("unused")
		},
	},
	"a database and its log from two nodes": {
		cause: func(in *incident) {
			in.data = in.clone(nil)
			in.add(testenv.Clone(in.name, "log", in.claimOnA("log-source").Name), nil)
			in.start(mounting("data", "log"))
		},
		says: []string{"First restore claim log at its source", "copy the files"},
		cure: func(in *incident) {
			source, moved := testenv.Claim(in.name, "log-source"), in.add(testenv.Claim(in.name, "moved"), nil)
			files, err := in.Storage.Read(in.mountInHelper(testenv.Claim(in.name, "log"), nil))
			in.Must(err)
			in.Must(in.Storage.Write(in.mountInHelper(moved, in.b), files))
			in.recreate(mounting("data", "moved"))
			in.Get(source)
			in.CheckCopy(moved, source)
		},
	},
}
