package testenv

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/driver"
)

// The builders return valid objects of one node-local driver. Change their fields before creating them.
const (
	Driver      = "hostpath.csi.k8s.io"
	TopologyKey = "topology.hostpath.csi/node"
	// ClassName is the class of the claims and volumes built here.
	ClassName = "local"
)

// Annotations that tests set or read.
const (
	SelectedNode       = "volume.kubernetes.io/selected-node"
	BindCompleted      = "pv.kubernetes.io/bind-completed"
	AnnotationSelector = "berth.sched/node-annotation-selector"
	AnnotationAffinity = "berth.sched/node-annotation-affinity"
	SourceTopology     = "berth.sched/source-topology"
	SourceAffinity     = "berth.sched/source-affinity"
	RejectedNodes      = "berth.sched/rejected-nodes"
)

// Gate is Berth's scheduling gate.
const Gate = "berth.sched/placement"

// Gated puts the gate on a pod that is yet to be created.
func Gated(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: Gate})
	return pod
}

// HasGate tells whether the pod has the gate.
func HasGate(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: Gate})
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// Size is a request or capacity of this size, such as "1Gi".
func Size(size string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
}

// Annotated sets an annotation on an object that is yet to be created.
func Annotated[T Object](object T, key, value string) T {
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	object.SetAnnotations(annotations)
	return object
}

// Namespace builds a namespace.
func Namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: named("", name)}
}

// Node is ready and roomy, and has its name as its hostname and TopologyKey labels.
func Node(name string) *corev1.Node {
	room := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("32"),
		corev1.ResourceMemory: resource.MustParse("128Gi"),
		corev1.ResourcePods:   resource.MustParse("1000"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   name,
			Labels: map[string]string{corev1.LabelHostname: name, TopologyKey: name},
		},
		Status: corev1.NodeStatus{
			Capacity:    room,
			Allocatable: room.DeepCopy(),
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

// Nodes builds the nodes n1, n2 and so on.
func Nodes(count int) []Object {
	nodes := make([]Object, count)
	for i := range nodes {
		nodes[i] = Node(fmt.Sprintf("n%d", i+1))
	}
	return nodes
}

// Class is the WaitForFirstConsumer class ClassName.
func Class() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:        named("", ClassName),
		Provisioner:       Driver,
		VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
	}
}

// Pod mounts these claims.
func Pod(namespace, name string, claims ...string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: named(namespace, name),
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "example.com/app:1"}}},
	}
	for i, claim := range claims {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
			Name:         fmt.Sprintf("data%d", i),
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source},
		})
	}
	return pod
}

// Claim is unbound and has no source.
func Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: named(namespace, name),
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: ptr.To(ClassName),
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: Size("1Gi")},
		},
	}
}

// Clone is a claim for a copy of another.
func Clone(namespace, name, source string) *corev1.PersistentVolumeClaim {
	claim := Claim(namespace, name)
	claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: source}
	return claim
}

// Restore is a claim for a copy of a snapshot.
func Restore(namespace, name, snapshot string) *corev1.PersistentVolumeClaim {
	claim := Claim(namespace, name)
	claim.Spec.DataSource = &corev1.TypedLocalObjectReference{
		APIGroup: ptr.To(snapshotGroup), Kind: Snapshots.Kind, Name: snapshot,
	}
	return claim
}

// LabelIn selects the nodes whose label has one of these values.
func LabelIn(key string, values ...string) *corev1.NodeSelector {
	requirement := corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
		{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}},
	}}
}

// DataNode is where a volume that was built or provisioned here really is.
func DataNode(volume *corev1.PersistentVolume) string {
	if volume.Spec.CSI == nil {
		return ""
	}
	return driver.Place(volume.Spec.CSI.VolumeHandle)
}

// Volume is Available, with its data on the node.
func Volume(name, node string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: named("", name),
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: ClassName,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Capacity:         Size("1Gi"),
			NodeAffinity:     &corev1.VolumeNodeAffinity{Required: LabelIn(TopologyKey, node)},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: Driver, VolumeHandle: driver.Handle(node, name)},
			},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
	}
}

// VolumeFor is a volume on the node whose claimRef names the claim. A running Storage binds the two.
func VolumeFor(claim *corev1.PersistentVolumeClaim, node string) *corev1.PersistentVolume {
	volume := Volume("pv-"+claim.Namespace+"-"+claim.Name, node)
	volume.Spec.StorageClassName = ptr.Deref(claim.Spec.StorageClassName, "")
	volume.Spec.AccessModes = claim.Spec.AccessModes
	volume.Spec.VolumeMode = claim.Spec.VolumeMode
	volume.Spec.Capacity = claim.Spec.Resources.Requests
	volume.Spec.ClaimRef = &corev1.ObjectReference{
		APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
	}
	volume.Status = corev1.PersistentVolumeStatus{}
	return volume
}

// BoundClaim is a claim and its volume, with the data on the node. With a Storage, use Import instead.
func BoundClaim(namespace, name, node string) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	claim := Annotated(Claim(namespace, name), BindCompleted, "yes")
	volume := VolumeFor(claim, node)
	volume.Status.Phase = corev1.VolumeBound
	claim.Spec.VolumeName = volume.Name
	claim.Status = BoundStatus(volume)
	return volume, claim
}

// BoundStatus is the status of a claim that is bound to the volume.
func BoundStatus(volume *corev1.PersistentVolume) corev1.PersistentVolumeClaimStatus {
	return corev1.PersistentVolumeClaimStatus{
		Phase: corev1.ClaimBound, AccessModes: volume.Spec.AccessModes, Capacity: volume.Spec.Capacity,
	}
}

// Snapshot is a ready snapshot of a volume, and its content. With a Storage, use TakeSnapshot instead.
func Snapshot(namespace, name string, volume *corev1.PersistentVolume) (content, snapshot *unstructured.Unstructured) {
	contentName := "content-" + namespace + "-" + name
	content = Contents.New("", contentName, Fields{
		"spec": Fields{
			"driver":            volume.Spec.CSI.Driver,
			"deletionPolicy":    "Delete",
			"source":            Fields{"volumeHandle": volume.Spec.CSI.VolumeHandle},
			"volumeSnapshotRef": Fields{"namespace": namespace, "name": name},
		},
		"status": Fields{"readyToUse": true, "snapshotHandle": driver.Handle(DataNode(volume), contentName)},
	})
	source := Fields{"volumeSnapshotContentName": contentName}
	if volume.Spec.ClaimRef != nil {
		source = Fields{"persistentVolumeClaimName": volume.Spec.ClaimRef.Name}
	}
	return content, Snapshots.New(namespace, name, Fields{
		"spec":   Fields{"source": source},
		"status": Fields{"readyToUse": true, "boundVolumeSnapshotContentName": contentName},
	})
}

// NotReady marks a snapshot that is yet to be created as unfinished.
func NotReady(snapshot *unstructured.Unstructured) *unstructured.Unstructured {
	snapshot.Object["status"].(Fields)["readyToUse"] = false
	return snapshot
}

// ReferenceGrant lets claims in the namespace `from` use every claim and snapshot in its own.
func ReferenceGrant(namespace, from string) *unstructured.Unstructured {
	return Grants.New(namespace, "from-"+from, Fields{"spec": Fields{
		"from": []any{Fields{"group": "", "kind": "PersistentVolumeClaim", "namespace": from}},
		"to": []any{
			Fields{"group": "", "kind": "PersistentVolumeClaim"},
			Fields{"group": snapshotGroup, "kind": Snapshots.Kind},
		},
	}})
}
