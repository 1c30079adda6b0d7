package e2e

import (
	"context"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

// Without this flag the API server drops a dataSourceRef that has a namespace.
const crossNamespaceSources = "--feature-gates=CrossNamespaceVolumeDataSource=true"

// subtests run all at once. They mostly wait, and t.Parallel would run only one for each core.
type subtests struct{ sync.WaitGroup }

func (s *subtests) start(t *testing.T, name string, test func(*testing.T)) {
	s.Add(1)
	go func() {
		defer s.Done()
		t.Run(name, test)
	}()
}

// furnish adds the nodes n1 to n<count> and the class, on the fixture's storage or else a central one.
func furnish(f *testenv.Fixture, count int) {
	f.T.Helper()
	if f.Storage == nil {
		f.StartStorage(testenv.StorageOptions{})
	}
	f.AddNodes(testenv.Nodes(count)...)
	addClass(f)
}

// furnishBare is furnish with no storage, for tests that write bound claims and snapshots themselves.
func furnishBare(f *testenv.Fixture, count int) {
	f.T.Helper()
	f.Create(testenv.Nodes(count)...)
	addClass(f)
}

// addClass also removes it when the test ends, with every pod and node, so that the control plane can be used again.
func addClass(f *testenv.Fixture) {
	f.Create(testenv.Class())
	f.T.Cleanup(func() {
		ctx, all := context.Background(), metav1.ListOptions{}
		pods, err := f.Client.CoreV1().Pods("").List(ctx, all)
		f.Must(err)
		for i := range pods.Items {
			f.Delete(&pods.Items[i])
		}
		f.Must(f.Client.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, all))
		f.Must(f.Client.StorageV1().CSINodes().DeleteCollection(ctx, metav1.DeleteOptions{}, all))
		f.Delete(testenv.Class())
	})
}

func expectScheduledOn(f *testenv.Fixture, pod *corev1.Pod, want string) {
	f.T.Helper()
	if got := f.WaitScheduled(pod); got != want {
		f.T.Errorf("%s is on %s, not %s", pod.Name, got, want)
	}
}

// awaitSelected returns the claim's node, once it has one.
func awaitSelected(f *testenv.Fixture, claim *corev1.PersistentVolumeClaim) string {
	f.T.Helper()
	node, err := f.WaitSelected(f.T.Context(), claim)
	f.Must(err)
	return node
}

// expectCallsOnlyIn fails if the driver was ever asked to make the claim's volume in another place.
func expectCallsOnlyIn(f *testenv.Fixture, claim *corev1.PersistentVolumeClaim, place string) {
	f.T.Helper()
	for _, call := range f.Storage.Calls(testenv.VolumeName(claim)) {
		if call.Place != place {
			f.T.Errorf("%s was provisioned in %s, not %s", claim.Name, call.Place, place)
		}
	}
}

// selecting is a pod with a selector over node annotations.
func selecting(namespace, name, selector string) *corev1.Pod {
	return testenv.Annotated(testenv.Pod(namespace, name), testenv.AnnotationSelector, selector)
}

func preferring(pod *corev1.Pod, node *corev1.Node) *corev1.Pod {
	term := testenv.LabelIn(corev1.LabelHostname, node.Name).NodeSelectorTerms[0]
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: term}},
	}}
	return pod
}

// from moves a claim's source to another namespace.
func from(namespace string, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	source := claim.Spec.DataSource
	claim.Spec.DataSource = nil
	claim.Spec.DataSourceRef = &corev1.TypedObjectReference{
		APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name, Namespace: &namespace,
	}
	return claim
}

var (
	notReadyTaint = corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
	liftTaints    = testenv.Fields{"spec": testenv.Fields{"taints": nil}}
	turnReady     = testenv.Fields{"status": testenv.Fields{"readyToUse": true}}
)

func waitParked(f *testenv.Fixture, scheduler *testenv.Scheduler, count int) testenv.Metrics {
	f.T.Helper()
	metrics, err := scheduler.WaitParked(f.T.Context(), count)
	f.Must(err)
	return metrics
}
