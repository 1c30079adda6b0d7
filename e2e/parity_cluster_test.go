package e2e

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/testenv"
)

// A randomCluster follows from its seed alone. Its name is its namespace, and starts the names of its cluster-scoped
// objects and zones.
type randomCluster struct {
	seed   int
	name   string
	random *rand.Rand
	// In the order of creation.
	objects []testenv.Object
	nodes   []*corev1.Node
	classes []parityClass
	pending []*corev1.Pod
}

const gpu = corev1.ResourceName("example.com/gpu")

func newRandomCluster(seed int) *randomCluster {
	c := &randomCluster{seed: seed, name: fmt.Sprintf("c%d", seed), random: rand.New(rand.NewPCG(uint64(seed), 0))}
	c.add(testenv.Namespace(c.name), testenv.Namespace(c.otherNamespace()))
	for range 3 + c.random.IntN(4) {
		c.addNode()
	}
	c.addClasses()
	for range c.random.IntN(4) {
		c.addRunningPod()
	}
	for range 5 {
		c.addPendingPod()
	}
	c.addRelations()
	return c
}

func (c *randomCluster) add(objects ...testenv.Object) {
	c.objects = append(c.objects, objects...)
}

func (c *randomCluster) newName(kind string) string {
	return fmt.Sprintf("%s-%s%d", c.name, kind, len(c.objects))
}

func (c *randomCluster) otherNamespace() string {
	return c.name + "-other"
}

func (c *randomCluster) chance(percent int) bool {
	return c.random.IntN(100) < percent
}

func oneOf[T any](c *randomCluster, choices ...T) T {
	return choices[c.random.IntN(len(choices))]
}

func (c *randomCluster) quantity(choices ...string) resource.Quantity {
	return resource.MustParse(oneOf(c, choices...))
}

func (c *randomCluster) zone() string {
	return c.name + oneOf(c, "-a", "-b", "-c")
}

func (c *randomCluster) effect() corev1.TaintEffect {
	return oneOf(c, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule)
}

func (c *randomCluster) addNode() {
	node := testenv.Node(c.newName("n"))
	node.Labels[clusterLabel] = c.name
	node.Labels["disk"] = oneOf(c, "ssd", "ssd", "hdd")
	if c.chance(20) {
		node.Labels[corev1.LabelHostname] = node.Name + "-host"
	}
	if c.chance(90) {
		node.Labels[corev1.LabelTopologyZone] = c.zone()
	} else if c.chance(50) {
		node.Labels[corev1.LabelFailureDomainBetaZone] = c.zone()
	}
	if c.chance(70) {
		node.Labels["generation"] = oneOf(c, "1", "2", "3", "10", "new")
	}
	node.Annotations = map[string]string{"example.com/rack": oneOf(c, "r1", "r2", "r3")}
	if c.chance(70) {
		node.Annotations["example.com/free"] = oneOf(c, "100Gi", "0.5Ti", "2T", "plenty")
		node.Annotations["example.com/pools"] = oneOf(c, "fast", "slow, fast", `["slow","cold"]`, "faster")
	}
	node.Spec.Unschedulable = c.chance(8)
	for _, key := range []string{"dedicated", "draining"} {
		if c.chance(12) {
			taint := corev1.Taint{Key: key, Value: oneOf(c, "", "db"), Effect: c.effect()}
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
	node.Status.Allocatable = corev1.ResourceList{
		corev1.ResourceCPU:    c.quantity("1", "1500m", "2", "4"),
		corev1.ResourceMemory: c.quantity("1Gi", "2G", "4Gi"),
		corev1.ResourcePods:   c.quantity("1", "2", "110", "110", "110"),
	}
	if c.chance(50) {
		node.Status.Allocatable[gpu] = c.quantity("1", "2")
	}
	node.Status.Capacity = node.Status.Allocatable
	c.nodes = append(c.nodes, node)
	c.add(node)
}

func (c *randomCluster) addRunningPod() {
	pod := testenv.Pod(oneOf(c, c.name, c.otherNamespace()), c.newName("running"))
	pod.Spec.NodeName = oneOf(c, c.nodes...).Name
	c.request(pod)
	pod.Status.Phase = oneOf(c, "", "", corev1.PodRunning, corev1.PodSucceeded, corev1.PodFailed)
	c.add(pod)
}

func (c *randomCluster) addPendingPod() {
	var claims []string
	for range oneOf(c, 0, 1, 1, 1, 1, 1, 2, 2) {
		claims = append(claims, c.addClaim())
	}
	pod := testenv.Pod(c.name, c.newName("pod"), claims...)
	pod.Spec.NodeSelector = map[string]string{clusterLabel: c.name}
	if c.chance(10) {
		pod.Spec.NodeSelector["disk"] = "ssd"
	}
	if c.chance(35) {
		c.request(pod)
	}
	for range oneOf(c, 0, 0, 1, 2) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, c.toleration())
	}
	if c.chance(20) {
		affinity := &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: c.nodeSelector()}
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: affinity}
	}
	c.annotate(pod)
	c.pending = append(c.pending, pod)
	c.add(pod)
}

func (c *randomCluster) request(pod *corev1.Pod) {
	container := func(name string) corev1.Container {
		resources := corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU:    c.quantity("0", "250m", "0.5", "1"),
			corev1.ResourceMemory: c.quantity("0", "256Mi", "512Mi", "1G"),
		}}
		if c.chance(12) {
			resources.Limits = corev1.ResourceList{gpu: c.quantity("1")}
		}
		return corev1.Container{Name: name, Image: "example.com/app:1", Resources: resources}
	}
	pod.Spec.Containers = []corev1.Container{container("app")}
	if c.chance(30) {
		pod.Spec.Containers = append(pod.Spec.Containers, container("second"))
	}
	for i := range oneOf(c, 0, 0, 1, 2) {
		init := container(fmt.Sprintf("init%d", i))
		if c.chance(50) {
			init.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
		}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, init)
	}
}

func (c *randomCluster) toleration() corev1.Toleration {
	return oneOf(c,
		corev1.Toleration{Operator: corev1.TolerationOpExists},
		corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: c.effect()},
		corev1.Toleration{Key: oneOf(c, "dedicated", "draining"), Operator: corev1.TolerationOpExists},
		corev1.Toleration{Key: "dedicated", Value: oneOf(c, "", "db")},
		corev1.Toleration{Key: "draining", Operator: corev1.TolerationOpEqual, Value: "db", Effect: c.effect()},
		corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists},
	)
}

func (c *randomCluster) nodeSelector() *corev1.NodeSelector {
	rule := func(key string, operator corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{Key: key, Operator: operator, Values: values}
	}
	inOrOut := func() corev1.NodeSelectorOperator {
		return oneOf(c, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn)
	}
	selector := &corev1.NodeSelector{}
	for range oneOf(c, 1, 1, 2) {
		var term corev1.NodeSelectorTerm
		for range oneOf(c, 0, 1, 1, 1, 2) {
			term.MatchExpressions = append(term.MatchExpressions, oneOf(c,
				rule(corev1.LabelTopologyZone, inOrOut(), c.zone(), c.zone()),
				rule("disk", inOrOut(), "hdd"),
				rule("generation", oneOf(c, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist)),
				rule("generation", oneOf(c, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt), oneOf(c, "1", "3")),
			))
		}
		if c.chance(25) {
			term.MatchFields = append(term.MatchFields, rule("metadata.name", inOrOut(), oneOf(c, c.nodes...).Name))
		}
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, term)
	}
	return selector
}

func (c *randomCluster) annotate(pod *corev1.Pod) {
	if c.chance(22) {
		testenv.Annotated(pod, testenv.AnnotationSelector, oneOf(c,
			"example.com/rack=r1", "example.com/rack!=r2", "example.com/rack in (r2, r3)", "example.com/free",
			"example.com/rack notin (r1),!example.com/pools", "example.com/rack in (",
		))
	}
	if c.chance(20) {
		rule := "{matchExpressions: [{key: example.com/" + oneOf(c,
			"free, operator: Gt, values: [500Gi]", "free, operator: Lt, values: [1Ti]",
			"pools, operator: Contains, values: [fast]", "pools, operator: DoesNotExist",
			"rack, operator: NotIn, values: [r3]",
		) + "}]}"
		testenv.Annotated(pod, testenv.AnnotationAffinity, oneOf(c,
			"requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: ["+rule+"]}",
			"requiredDuringSchedulingIgnoredDuringExecution:\n  nodeSelectorTerms:\n  - "+rule,
			"preferredDuringSchedulingIgnoredDuringExecution: [{weight: 10, preference: "+rule+"}]",
		))
	}
}
