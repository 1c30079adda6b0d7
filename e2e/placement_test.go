package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berth.sched/e2e/testenv"
)

func TestPlacement(t *testing.T) {
	f := testenv.New(t, testenv.Options{})

	// The control: the same work goes wrong without the plugin, and the driver refuses it.
	t.Run("the stock scheduler misplaces copies", func(t *testing.T) {
		f := f.For(t)
		f.StartScheduler(testenv.SchedulerOptions{Stock: true})
		copies := createCopies(f)
		misplaced := slices.DeleteFunc(slices.Clone(copies), func(each copyCase) bool {
			return awaitSelected(f, each.claim) == each.node
		})
		t.Logf("%d of %d are on a wrong node", len(misplaced), len(copies))
		if len(misplaced) == 0 {
			t.Fatal("so this test cannot tell Berth from the stock scheduler")
		}
		f.Eventually("the driver to refuse", func(context.Context) error {
			calls := f.Storage.Calls(testenv.VolumeName(misplaced[0].claim))
			if len(calls) == 0 || calls[0].Code != codes.NotFound {
				return fmt.Errorf("its calls are %v", calls)
			}
			return nil
		})
	})

	f.StartScheduler(testenv.SchedulerOptions{})
	t.Run("copies end bound on their source's node", func(t *testing.T) { checkPlacement(t, f) })
	t.Run("node annotations choose the node", func(t *testing.T) { checkAnnotations(t, f) })
	t.Run("kubectl describe names the cause", func(t *testing.T) { checkExplanations(t, f) })
}

// A copyCase is a pod with one clone or restore, whose source is on node.
type copyCase struct {
	pod           *corev1.Pod
	claim, source *corev1.PersistentVolumeClaim
	node          string
}

// createCopies makes 25 clones and 25 restores, with sources spread unevenly over four nodes that each have sidecars.
func createCopies(f *testenv.Fixture) []copyCase {
	copies := prepareCopies(f)
	for _, each := range copies {
		f.Create(each.claim, each.pod)
	}
	return copies
}

// prepareCopies creates only their sources.
func prepareCopies(f *testenv.Fixture) []copyCase {
	f.StartStorage(testenv.StorageOptions{Layout: testenv.PerNode})
	furnish(f, 4)
	namespace, copies := f.NewNamespace(), make([]copyCase, 50)
	var snapshots []*unstructured.Unstructured
	for i := range copies {
		name, node := fmt.Sprintf("copy%d", i), fmt.Sprintf("n%d", 1+(i*i+i/3)%4)
		source := f.Source(namespace, name+"-source", node)
		claim := testenv.Clone(namespace, name, source.Name)
		if i%2 == 1 {
			snapshots = append(snapshots, f.TakeSnapshot(source, name+"-snapshot"))
			claim = testenv.Restore(namespace, name, name+"-snapshot")
		}
		copies[i] = copyCase{testenv.Pod(namespace, name, name), claim, source, node}
	}
	for _, snapshot := range snapshots {
		f.Must(f.WaitReady(f.T.Context(), snapshot))
	}
	return copies
}

func (c copyCase) check(f *testenv.Fixture) {
	f.T.Helper()
	if node := f.WaitScheduled(c.pod); node != c.node {
		f.T.Errorf("%s is on %s, but its source is on %s", c.pod.Name, node, c.node)
	}
	f.CheckCopy(c.claim, c.source)
}

// checkPlacement needs a running scheduler, and a control plane with no nodes.
func checkPlacement(t *testing.T, f *testenv.Fixture) {
	f = f.For(t)
	for _, each := range createCopies(f) {
		each.check(f)
		expectCallsOnlyIn(f, each.claim, each.node)
	}
}

func checkAnnotations(t *testing.T, f *testenv.Fixture) {
	f = f.For(t)
	furnishBare(f, 10)
	f.Annotate(testenv.Node("n3"), "example.com/pools", "fast, encrypted")
	f.Annotate(testenv.Node("n5"), "example.com/free", "1.5Ti")
	f.Annotate(testenv.Node("n6"), "example.com/free", "900Gi")
	f.Annotate(testenv.Node("n7"), "example.com/rack", "r7")
	namespace := f.NewNamespace()
	const (
		required  = "requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [%s]}"
		preferred = "preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: %s}]"
	)
	affinity := func(name, shape, rule string) *corev1.Pod {
		text := fmt.Sprintf(shape, "{matchExpressions: [{"+rule+"}]}")
		return testenv.Annotated(testenv.Pod(namespace, name), testenv.AnnotationAffinity, text)
	}

	// The first pod waits for the last annotation, so the others find them all in the scheduler's cache.
	for _, test := range []struct {
		pod  *corev1.Pod
		node string
	}{
		{selecting(namespace, "selector", "example.com/rack in (r7, r8)"), "n7"},
		{affinity("list", required, "key: example.com/pools, operator: Contains, values: [encrypted]"), "n3"},
		{affinity("quantity", required, "key: example.com/free, operator: Gt, values: [1Ti]"), "n5"},
		{affinity("preference", preferred, "key: example.com/free, operator: Lt, values: [1Ti]"), "n6"},
	} {
		f.Create(test.pod)
		if node := f.WaitScheduled(test.pod); node != test.node {
			t.Errorf("%s is on %s, not %s", test.pod.Name, node, test.node)
		}
	}
}

func checkExplanations(t *testing.T, f *testenv.Fixture) {
	f = f.For(t)
	furnishBare(f, 3)
	namespace := f.NewNamespace()
	tainted, cordoned := testenv.Node("tainted"), testenv.Node("cordoned")
	tainted.Spec.Taints = []corev1.Taint{{Key: "example.com/reserved", Effect: corev1.TaintEffectNoSchedule}}
	cordoned.Spec.Unschedulable = true
	f.Create(testenv.Annotated(tainted, "example.com/rack", "r9"), cordoned)
	for _, node := range []string{"n1", "tainted", "cordoned", "gone"} {
		volume, source := testenv.BoundClaim(namespace, "db-at-"+node, node)
		f.Create(volume, source)
		f.Create(testenv.Snapshot(namespace, "nightly-at-"+node, volume))
		f.Create(testenv.Clone(namespace, "clone-"+node, source.Name))
		f.Create(testenv.Restore(namespace, "restore-"+node, "nightly-at-"+node))
	}
	f.Create(testenv.Restore(namespace, "restore-typo", "nihgtly"))

	greedy := func(pod *corev1.Pod) *corev1.Pod {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("999")}
		return pod
	}
	elsewhere := testenv.Pod(namespace, "selects-elsewhere", "restore-n1")
	elsewhere.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "n2"}

	tests := map[*corev1.Pod][]string{
		testenv.Pod(namespace, "source-tainted", "restore-tainted"):    {"nightly-at-tainted", "untolerated taint"},
		testenv.Pod(namespace, "source-cordoned", "clone-cordoned"):    {"db-at-cordoned", "were unschedulable"},
		greedy(testenv.Pod(namespace, "source-full", "clone-n1")):      {"db-at-n1", "Insufficient cpu"},
		testenv.Pod(namespace, "source-node-gone", "restore-gone"):     {"nightly-at-gone"},
		testenv.Pod(namespace, "source-missing", "restore-typo"):       {"nihgtly"},
		testenv.Pod(namespace, "apart", "clone-n1", "restore-tainted"): {"db-at-n1", "nightly-at-tainted"},
		elsewhere: {"nightly-at-n1", "node affinity/selector"},

		selecting(namespace, "match-tainted", "example.com/rack=r9"):     {"example.com/rack", "untolerated taint"},
		greedy(selecting(namespace, "all-full", "!example.com/retired")): {"example.com/retired", "Insufficient cpu"},
		selecting(namespace, "no-match", "example.com/rack=r0"):          {"example.com/rack"},
		selecting(namespace, "malformed", "rack in (r1"):                 {testenv.AnnotationSelector},
	}
	for pod := range tests {
		f.Create(pod)
	}
	for pod, texts := range tests {
		t.Run(pod.Name, func(t *testing.T) {
			f := f.For(t)
			t.Log(f.WaitPending(pod, texts...))
			f.Eventually("the Event", func(context.Context) error {
				// The part above the Events echoes the pod's own annotations, which proves nothing.
				_, events, _ := strings.Cut(f.Kubectl("describe", "pod", "-n", namespace, pod.Name), "\nEvents:")
				return testenv.ContainsAll(events, texts...)
			})
		})
	}
}
