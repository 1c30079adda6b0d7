package e2e

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/testenv"
)

// addRelations gives the cluster's pods what the filters on other pods look at, before any object is created. Keys and
// values carry the cluster's name, since all clusters share a control plane.
func (c *randomCluster) addRelations() {
	var running []*corev1.Pod
	for _, object := range c.objects {
		switch object := object.(type) {
		case *corev1.Namespace:
			object.Labels = map[string]string{"team": oneOf(c, "red", "blue")}
		case *corev1.Node:
			object.Labels[c.name+"/host"] = object.Name
			if c.chance(85) {
				object.Labels[c.name+"/rack"] = oneOf(c, "r1", "r2")
			}
		case *corev1.Pod:
			object.Labels = map[string]string{"app": c.app(), "version": oneOf(c, "1", "2")}
			if object.Spec.NodeName != "" {
				running = append(running, object)
			}
		}
	}
	for _, pod := range running {
		if c.chance(25) {
			pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: c.antiAffinity()}
		}
		if c.chance(60) {
			pod.Spec.Containers[0].Ports = c.hostPorts()
		}
	}
	for _, pod := range c.pending {
		c.relate(pod)
	}
	c.shareClaim()
	c.limitVolumes()
}

func (c *randomCluster) app() string {
	return c.name + oneOf(c, "-db", "-web")
}

func (c *randomCluster) topologyKey() string {
	return c.name + oneOf(c, "/host", "/host", "/rack")
}

func (c *randomCluster) appSelector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": c.app()}}
}

func (c *randomCluster) relate(pod *corev1.Pod) {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	if c.chance(8) {
		terms := []corev1.PodAffinityTerm{c.podTerm(), c.podTerm()}[:oneOf(c, 1, 1, 2)]
		pod.Spec.Affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
	if c.chance(25) {
		pod.Spec.Affinity.PodAntiAffinity = c.antiAffinity()
	}
	if c.chance(25) {
		pod.Spec.Containers[0].Ports = c.hostPorts()
	}
	if c.chance(25) {
		policy := func() *corev1.NodeInclusionPolicy {
			return oneOf(c, nil, ptr.To(corev1.NodeInclusionPolicyHonor), ptr.To(corev1.NodeInclusionPolicyIgnore))
		}
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: oneOf[int32](c, 1, 1, 1, 2), TopologyKey: c.topologyKey(), WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector:      &metav1.LabelSelector{MatchLabels: map[string]string{"app": pod.Labels["app"]}},
			MatchLabelKeys:     oneOf(c, nil, nil, []string{"version"}),
			MinDomains:         oneOf(c, nil, ptr.To[int32](3)),
			NodeAffinityPolicy: policy(), NodeTaintsPolicy: policy(),
		}}
	}
}

func (c *randomCluster) antiAffinity() *corev1.PodAntiAffinity {
	return &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{c.podTerm()}}
}

func (c *randomCluster) podTerm() corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{TopologyKey: c.topologyKey(), LabelSelector: c.appSelector()}
	switch c.random.IntN(8) {
	case 0:
		term.Namespaces = []string{c.name, c.otherNamespace()}
	case 1:
		term.NamespaceSelector = &metav1.LabelSelector{}
	case 2:
		term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "red"}}
	case 3:
		term.MatchLabelKeys = []string{"version"}
	case 4:
		term.MismatchLabelKeys = []string{"version"}
	}
	return term
}

func (c *randomCluster) hostPorts() []corev1.ContainerPort {
	return []corev1.ContainerPort{{
		ContainerPort: 80, HostPort: oneOf[int32](c, 80, 80, 80, 443), HostIP: oneOf(c, "", "", "10.0.0.1", "10.0.0.2"),
		Protocol: oneOf(c, "", corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP),
	}}
}

// shareClaim has a running pod mount a claim that a pending one wants too.
func (c *randomCluster) shareClaim() {
	if !c.chance(30) {
		return
	}
	volume, claim := c.addBoundClaim(c.name, oneOf(c, c.classes...))
	mode := oneOf(c, corev1.ReadWriteOncePod, corev1.ReadWriteOncePod, corev1.ReadWriteOnce)
	volume.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{mode}
	claim.Spec.AccessModes = volume.Spec.AccessModes
	user := testenv.Pod(c.name, c.newName("user"), claim.Name)
	user.Spec.NodeName, user.Status.Phase = oneOf(c, c.nodes...).Name, oneOf(c, "", "", corev1.PodSucceeded)
	c.add(user)
	pod, shared := oneOf(c, c.pending...), user.Spec.Volumes[0]
	shared.Name = "shared"
	pod.Spec.Volumes = append(pod.Spec.Volumes, shared)
}

// limitVolumes leaves some nodes with only one driver, which can attach few volumes.
func (c *randomCluster) limitVolumes() {
	for _, node := range c.nodes {
		if !c.chance(15) {
			registered := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
			for _, name := range []string{testenv.Driver, capacityDriver, zonalDriver, unknownDriver} {
				registered.Spec.Drivers = append(registered.Spec.Drivers, storagev1.CSINodeDriver{Name: name, NodeID: node.Name})
			}
			c.add(registered)
			continue
		}
		class := oneOf(c, c.classes[:2]...)
		limit := &storagev1.VolumeNodeResources{Count: ptr.To(oneOf[int32](c, 0, 1, 1, 2))}
		c.add(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Spec: storagev1.CSINodeSpec{
			Drivers: []storagev1.CSINodeDriver{{Name: class.Provisioner, NodeID: node.Name, Allocatable: limit}},
		}})
		volume, claim := c.addBoundClaim(c.name, class)
		if c.chance(50) {
			user := testenv.Pod(c.name, c.newName("user"), claim.Name)
			user.Spec.NodeName = node.Name
			c.add(user)
		}
		if c.chance(50) {
			c.add(&storagev1.VolumeAttachment{
				ObjectMeta: metav1.ObjectMeta{Name: c.newName("attachment")},
				Spec: storagev1.VolumeAttachmentSpec{Attacher: class.Provisioner, NodeName: node.Name,
					Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume.Name}},
			})
		}
	}
}
