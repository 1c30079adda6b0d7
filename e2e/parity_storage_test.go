package e2e

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/testenv"
)

// A parityClass is a class, and the label that tells where its volumes are.
type parityClass struct {
	*storagev1.StorageClass
	key string
}

const (
	capacityDriver = "topolvm.io"
	zonalDriver    = "ebs.csi.aws.com"
	unknownDriver  = "disks.example.com"
	noProvisioner  = "kubernetes.io/no-provisioner"
)

// parityDrivers are the objects that all clusters share.
func parityDrivers() []testenv.Object {
	driver := func(name string, capacity bool) *storagev1.CSIDriver {
		return &storagev1.CSIDriver{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSIDriverSpec{StorageCapacity: &capacity},
		}
	}
	return []testenv.Object{driver(capacityDriver, true), driver(zonalDriver, false)}
}

func (c *randomCluster) addClasses() {
	for range 2 {
		class := oneOf(c,
			c.newClass(testenv.Driver, testenv.TopologyKey),
			c.newClass(capacityDriver, testenv.TopologyKey),
			c.newClass(zonalDriver, corev1.LabelTopologyZone),
			c.newClass(unknownDriver, oneOf(c, corev1.LabelHostname, corev1.LabelTopologyZone)),
		)
		if c.chance(20) {
			zones := corev1.TopologySelectorLabelRequirement{
				Key: corev1.LabelTopologyZone, Values: []string{c.name + "-a", c.name + oneOf(c, "-b", "-c")},
			}
			class.AllowedTopologies = []corev1.TopologySelectorTerm{
				{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{zones}},
			}
		}
		if c.chance(10) {
			testenv.Annotated(class.StorageClass, testenv.SourceTopology, c.mode())
		}
		if c.chance(4) {
			class.VolumeBindingMode = ptr.To(storagev1.VolumeBindingImmediate)
		}
		c.classes = append(c.classes, class)
		c.add(class.StorageClass)
		if class.Provisioner == capacityDriver {
			c.addCapacities(class)
		}
	}
}

func (c *randomCluster) newClass(driver, key string) parityClass {
	class := testenv.Class()
	class.Name, class.Provisioner = c.newName("class"), driver
	return parityClass{class, key}
}

func (c *randomCluster) mode() string {
	return oneOf(c, "required", "preferred", "ignored", "sometimes")
}

func (c *randomCluster) addCapacities(class parityClass) {
	for _, node := range c.nodes {
		capacity := &storagev1.CSIStorageCapacity{
			ObjectMeta:       metav1.ObjectMeta{Namespace: c.otherNamespace(), Name: c.newName("capacity")},
			StorageClassName: class.Name,
			NodeTopology:     &metav1.LabelSelector{MatchLabels: map[string]string{class.key: node.Name}},
			Capacity:         ptr.To(c.quantity("1G", "2Gi", "100Gi", "100Gi")),
		}
		switch c.random.IntN(12) {
		case 0:
			continue
		case 1:
			capacity.MaximumVolumeSize = ptr.To(c.quantity("1Gi", "3Gi"))
		case 2:
			capacity.NodeTopology = nil
		}
		c.add(capacity)
	}
}

// addClaim adds a claim for a pending pod, with whatever it refers to, and returns its name.
func (c *randomCluster) addClaim() string {
	class := oneOf(c, c.classes...)
	claim := testenv.Claim(c.name, "")
	switch kind := c.random.IntN(100); {
	case kind < 15:
		_, bound := c.addBoundClaim(c.name, class)
		return bound.Name
	case kind < 30:
		class = c.newClass(noProvisioner, corev1.LabelHostname)
		c.add(class.StorageClass)
		c.addStaticVolumes(class, 1+c.random.IntN(4))
		// Later claims may share the class, and compete for its volumes.
		if c.chance(30) {
			c.classes = append(c.classes, class)
		}
	case kind < 42:
		c.addStaticVolumes(class, oneOf(c, 0, 0, 1))
	case kind < 68:
		claim = c.newCopy(class, c.newClone)
	case kind < 97:
		claim = c.newCopy(class, c.newRestore)
	case kind < 99:
		class = c.newClass("never-created", "")
	default:
		return "never-created"
	}
	claim.Name = c.newName("claim")
	claim.Spec.StorageClassName = &class.Name
	claim.Spec.Resources.Requests = testenv.Size(oneOf(c, "1Gi", "1Gi", "2Gi"))
	c.vary(claim, class)
	c.add(claim)
	return claim.Name
}

func (c *randomCluster) vary(claim *corev1.PersistentVolumeClaim, class parityClass) {
	node := oneOf(c, c.nodes...).Name
	switch c.random.IntN(30) {
	case 0:
		testenv.Annotated(claim, testenv.SelectedNode, node)
	case 1, 2, 3:
		testenv.Annotated(claim, testenv.RejectedNodes, fmt.Sprintf(`[{"node": %q}]`, node))
	case 4, 5:
		testenv.Annotated(claim, testenv.SourceTopology, c.mode())
	case 6:
		claim.Spec.VolumeMode = ptr.To(corev1.PersistentVolumeBlock)
	case 7:
		claim.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "gold"}}
	case 8:
		volume := c.newVolume(class)
		volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name}
		c.add(volume)
	}
}

func (c *randomCluster) newVolume(class parityClass) *corev1.PersistentVolume {
	node := oneOf(c, c.nodes...)
	volume := testenv.Volume(c.newName("pv"), node.Name)
	volume.Spec.StorageClassName = class.Name
	volume.Spec.Capacity = testenv.Size(oneOf(c, "1Gi", "2Gi", "5Gi"))
	if class.Provisioner != noProvisioner {
		volume.Spec.CSI.Driver = class.Provisioner
	}
	volume.Spec.NodeAffinity = nil
	if place := node.Labels[class.key]; place != "" && c.chance(90) {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: testenv.LabelIn(class.key, place)}
	}
	return volume
}

func (c *randomCluster) addStaticVolumes(class parityClass, count int) {
	for range count {
		volume := c.newVolume(class)
		switch c.random.IntN(14) {
		case 0:
			volume.Spec.VolumeMode = ptr.To(corev1.PersistentVolumeBlock)
		case 1:
			volume.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}
		case 2:
			volume.Status.Phase = corev1.VolumeReleased
		case 3:
			volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: c.name, Name: "someone-else"}
		case 4, 5, 6:
			volume.Labels = map[string]string{"tier": "gold"}
		}
		c.add(volume)
	}
}

func (c *randomCluster) addBoundClaim(
	namespace string, class parityClass,
) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	volume := c.newVolume(class)
	_, claim := testenv.BoundClaim(namespace, c.newName("bound"), "")
	claim.Spec.StorageClassName, claim.Spec.VolumeName = &class.Name, volume.Name
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: namespace, Name: claim.Name}
	volume.Status.Phase = corev1.VolumeBound
	if c.chance(30) {
		// As old in-tree volumes have it.
		key := oneOf(c, corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone)
		volume.Labels = map[string]string{key: oneOf(c, c.zone(), c.zone()+"__"+c.zone())}
		if c.chance(50) {
			volume.Spec.NodeAffinity = nil
		}
	}
	c.add(volume, claim)
	return volume, claim
}

// newCopy adds a source, now and then of another class or in another namespace, and returns a claim for a copy.
func (c *randomCluster) newCopy(
	class parityClass, build func(namespace string, class parityClass) *corev1.PersistentVolumeClaim,
) *corev1.PersistentVolumeClaim {
	if c.chance(8) {
		class = oneOf(c, c.classes...)
	}
	if c.chance(88) {
		return build(c.name, class)
	}
	if c.chance(60) {
		grant := testenv.ReferenceGrant(c.otherNamespace(), oneOf(c, c.name, c.name, "default"))
		grant.SetName(c.newName("grant"))
		c.add(grant)
	}
	return from(c.otherNamespace(), build(c.otherNamespace(), class))
}

func (c *randomCluster) newClone(namespace string, class parityClass) *corev1.PersistentVolumeClaim {
	source := testenv.Claim(namespace, c.newName("unbound"))
	source.Spec.StorageClassName = &class.Name
	if c.chance(90) {
		_, source = c.addBoundClaim(namespace, class)
	} else if c.chance(50) {
		c.add(source)
	}
	return testenv.Clone(c.name, "", source.Name)
}

// newRestore leaves a different kind of evidence of the snapshot's place each time.
func (c *randomCluster) newRestore(namespace string, class parityClass) *corev1.PersistentVolumeClaim {
	volume := c.newVolume(class)
	volume.Status.Phase = corev1.VolumeReleased
	content, snapshot := testenv.Snapshot(namespace, c.newName("snapshot"), volume)
	spec := content.Object["spec"].(testenv.Fields)
	switch c.random.IntN(12) {
	case 0:
		recorded, _ := json.Marshal(testenv.LabelIn(corev1.LabelTopologyZone, c.zone()))
		testenv.Annotated(content, testenv.SourceAffinity, string(recorded))
	case 1, 2:
		recorded, _ := json.Marshal(testenv.LabelIn(testenv.TopologyKey, testenv.DataNode(volume)))
		testenv.Annotated(content, testenv.SourceAffinity, string(recorded))
	case 3:
		content.SetLabels(map[string]string{"snapshot.storage.kubernetes.io/managed-by": testenv.DataNode(volume)})
	case 4:
		// An imported copy of a content that knows the volume.
		original := content.DeepCopy()
		original.SetName(content.GetName() + "-original")
		c.add(volume, original)
		spec["source"] = testenv.Fields{"snapshotHandle": content.Object["status"].(testenv.Fields)["snapshotHandle"]}
	case 5:
		// None: the volume is gone.
	default:
		c.add(volume)
	}
	if c.chance(6) {
		testenv.NotReady(snapshot)
	}
	c.add(content)
	if c.chance(96) {
		c.add(snapshot)
	}
	return testenv.Restore(c.name, "", snapshot.GetName())
}
