package main

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

// A workload is one placement job, put to Berth in its own terms and to a baseline as people do it by hand.
type workload struct {
	name  string
	count int
	// target is the most CPU that Berth may use, as a share of a baseline's, or 0 for none.
	target float64
	// shape adds the pod's needs, and returns its claim if it has one.
	shape func(pod *corev1.Pod, i int, plugin bool) *corev1.PersistentVolumeClaim
	fits  func(i int, node string) bool
	// unprovisioned ends a pod's part once its claim has a node, and leaves out the work of binding both.
	unprovisioned bool
}

func (s settings) workloads() []workload {
	plain := workload{
		name: "plain", count: s.plain, target: 1.05,
		shape: func(*corev1.Pod, int, bool) *corev1.PersistentVolumeClaim { return nil },
		fits:  func(int, string) bool { return true },
	}
	bound := workload{
		name: "bound", count: s.copies, target: 1.1,
		shape: func(pod *corev1.Pod, i int, _ bool) *corev1.PersistentVolumeClaim {
			pod.Spec.Volumes = testenv.Pod(namespace, pod.Name, sourceName(i)).Spec.Volumes
			return nil
		},
		fits: func(i int, node string) bool { return node == s.sourceNode(i) },
	}
	fast := map[string]bool{}
	for i := range s.nodes {
		fast[nodeName(i)] = tier(i) == "fast"
	}
	selecting := func(name string, target float64, rule func(i int) (string, *corev1.NodeSelector)) workload {
		return workload{
			name: name, count: s.pods, target: target,
			shape: func(pod *corev1.Pod, i int, plugin bool) *corev1.PersistentVolumeClaim {
				if selector, onLabels := rule(i); plugin {
					testenv.Annotated(pod, testenv.AnnotationSelector, selector)
				} else {
					require(pod, onLabels)
				}
				return nil
			},
			fits: func(_ int, node string) bool { return fast[node] },
		}
	}
	// No node's number is just below fastFrom, so each of these rules selects the same nodes.
	above := func(i int) (string, *corev1.NodeSelector) {
		bound := strconv.Itoa(fastFrom - i)
		onLabels := testenv.LabelIn(numberKey, bound)
		onLabels.NodeSelectorTerms[0].MatchExpressions[0].Operator = corev1.NodeSelectorOpGt
		return numberKey + ">" + bound, onLabels
	}
	byLabel := func(node string) *corev1.NodeSelector { return testenv.LabelIn(testenv.TopologyKey, node) }
	// A baseline narrows these pods to one node in pre-filter, so no plugin can do better.
	byName := func(node string) *corev1.NodeSelector {
		name := testenv.LabelIn(metav1.ObjectNameField, node).NodeSelectorTerms[0].MatchExpressions
		return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: name}}}
	}
	// Unprovisioned pods go last: the scheduler is still giving up on them after they are deleted.
	return []workload{
		plain, bound,
		selecting("annotations", 1.15, func(int) (string, *corev1.NodeSelector) {
			return tierKey + " in (fast)", testenv.LabelIn(tierKey, "fast")
		}),
		selecting("distinct", 1.3, func(int) (string, *corev1.NodeSelector) { return above(0) }),
		selecting("unique", 1.3, above),
		s.copying("copies-bound", 0.25, byLabel, true), s.copying("by-name-bound", 0, byName, true),
		s.copying("copies", 0.2, byLabel, false), s.copying("by-name", 1.8, byName, false),
	}
}

func (s settings) copying(name string, target float64, byHand func(string) *corev1.NodeSelector, bind bool) workload {
	return workload{
		name: name, count: s.copies, target: target, unprovisioned: !bind,
		shape: func(pod *corev1.Pod, i int, plugin bool) *corev1.PersistentVolumeClaim {
			pod.Spec.Volumes = testenv.Pod(namespace, pod.Name, pod.Name).Spec.Volumes
			if !plugin {
				require(pod, byHand(s.sourceNode(i)))
			}
			return copyOf(pod.Name, i)
		},
		fits: func(i int, node string) bool { return node == s.sourceNode(i) },
	}
}

func require(pod *corev1.Pod, nodes *corev1.NodeSelector) {
	pod.Spec.Affinity = &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nodes},
	}
}
