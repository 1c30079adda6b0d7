package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth.sched/scheduler/internal/testenv"
)

func TestPlacement(t *testing.T) {
	f := testenv.New(t, testenv.Options{})

	// The control: the same work goes wrong without the plugin, and the provisioner notices.
	t.Run("the stock scheduler misplaces copies", func(t *testing.T) {
		f := f.For(t)
		f.StartScheduler(testenv.SchedulerOptions{Stock: true})
		provisioner := furnish(f, 10)
		copies, right := createCopies(f), 0
		for _, each := range copies {
			f.Eventually("a node to be selected", func(context.Context) error {
				if f.Get(each.claim); each.claim.Annotations[testenv.SelectedNode] == "" {
					return errors.New("none is")
				}
				return nil
			})
			if each.claim.Annotations[testenv.SelectedNode] == each.node {
				right++
			}
		}
		t.Logf("%d of %d are on the right node", right, len(copies))
		f.Eventually("the provisioner to fail", func(context.Context) error {
			if len(provisioner.Attempts(testenv.WrongNode)) == 0 {
				return errors.New("it has not")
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
	pod   *corev1.Pod
	claim *corev1.PersistentVolumeClaim
	node  string
}

// createCopies makes 25 clones and 25 restores, with sources spread unevenly over n1 to n10.
func createCopies(f *testenv.Fixture) []copyCase {
	namespace := f.NewNamespace()
	copies := make([]copyCase, 50)
	for i := range copies {
		name, node := fmt.Sprintf("copy%d", i), fmt.Sprintf("n%d", 1+(i*i+i/3)%10)
		volume, source := testenv.BoundClaim(namespace, name+"-source", node)
		f.Create(volume, source)
		claim := testenv.Clone(namespace, name, source.Name)
		if i%2 == 1 {
			f.Create(testenv.Snapshot(namespace, name+"-snapshot", volume))
			claim = testenv.Restore(namespace, name, name+"-snapshot")
		}
		copies[i] = copyCase{testenv.Pod(namespace, name, name), claim, node}
	}
	for _, each := range copies {
		f.Create(each.claim)
	}
	for _, each := range copies {
		f.Create(each.pod)
	}
	return copies
}

// checkPlacement needs a running scheduler, and a control plane with no nodes.
func checkPlacement(t *testing.T, f *testenv.Fixture) {
	f = f.For(t)
	provisioner := furnish(f, 10)
	copies := createCopies(f)
	for _, each := range copies {
		if node := f.WaitScheduled(each.pod); node != each.node {
			t.Errorf("%s is on %s, but its source is on %s", each.pod.Name, node, each.node)
		}
		f.Eventually(each.claim.Name+" to be bound", func(context.Context) error {
			if f.Get(each.claim); each.claim.Status.Phase != corev1.ClaimBound {
				return fmt.Errorf("it is %s", each.claim.Status.Phase)
			}
			return nil
		})
		volume := testenv.Volume(each.claim.Spec.VolumeName, "")
		if f.Get(volume); testenv.DataNode(volume) != each.node {
			t.Errorf("%s was made on %s, not %s", each.claim.Name, testenv.DataNode(volume), each.node)
		}
	}
	for _, attempt := range provisioner.Attempts(testenv.WrongNode, testenv.NoSource) {
		// An earlier test may have left stuck claims.
		if attempt.Namespace == copies[0].claim.Namespace {
			t.Errorf("the provisioner was asked for the impossible: %v", attempt)
		}
	}
}

func checkAnnotations(t *testing.T, f *testenv.Fixture) {
	f = f.For(t)
	furnish(f, 10)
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
	furnish(f, 3)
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
