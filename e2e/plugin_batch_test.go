package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
)

// From 1.35, the scheduler reuses a pod's ranking of the nodes for an equal pod that follows at once.
func TestPlainPodsKeepTheirBatching(t *testing.T) {
	const count = 20
	f := testenv.New(t, testenv.Options{})
	for _, node := range testenv.Nodes(2 * count) {
		node.SetAnnotations(map[string]string{"tier": "gold"})
		f.Create(node)
	}
	// PodTopologySpread's default constraints turn batching off.
	profile := testenv.Profile("default-scheduler", nil)
	profile["pluginConfig"] = []testenv.Fields{{"name": "PodTopologySpread", "args": testenv.Fields{"defaultingType": "List"}}}

	batched := func(annotations map[string]string) float64 {
		namespace, pods := f.NewNamespace(), make([]*corev1.Pod, count)
		for i := range pods {
			pods[i] = testenv.Pod(namespace, fmt.Sprint("p", i))
			pods[i].Annotations = annotations
			// Early versions batch only pods of which a node takes one.
			pods[i].Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
			f.Create(pods[i])
		}
		scheduler := f.StartScheduler(testenv.SchedulerOptions{Config: testenv.Fields{"profiles": []testenv.Fields{profile}}})
		defer scheduler.Kill()
		for _, pod := range pods {
			f.WaitScheduled(pod)
		}
		return f.Metrics(scheduler).Sum("scheduler_batch_attempts_total", `result="hint_used"`)
	}
	if plain := batched(nil); (plain > 0) != f.AtLeast("1.35") {
		t.Errorf("%v plain pods were batched", plain)
	}
	if ruled := batched(map[string]string{testenv.AnnotationSelector: "tier=gold"}); ruled > 0 {
		t.Errorf("%v pods that concern the guest were batched", ruled)
	}
}
