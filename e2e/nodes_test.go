package e2e

import (
	"context"
	"fmt"
	"regexp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"berth.sched/e2e/testenv"
)

var warningAboutPatch = regexp.MustCompile(`WARN .*may not patch nodes`)

// The controller has the chart's rights, and the scheduler is the stock one.
func TestTheControllerLabelsAndMarksNodes(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{InUseProtection: true})
	f.StartScheduler(testenv.SchedulerOptions{Stock: true, Flags: []string{testenv.NoFlush}})
	f.StartStorage(testenv.StorageOptions{})
	release := installGate(f, false)
	release.scale(1)

	t.Run("its account can change nothing else", func(t *testing.T) { checkNodePolicy(f.For(t), "berth-controller") })
	t.Run("a change that alters no verdict costs no write", func(t *testing.T) { checkIdleChanges(newRepairFixture(f.For(t))) })
	playAtOnce(t, f, ruleLabelCases, protectCases)
	t.Run("it cleans up after a crash", func(t *testing.T) { checkCleanUpAfterCrash(f.For(t), release) })
	t.Run("uninstalling cleans the nodes", func(t *testing.T) { checkUninstallCleansNodes(f.For(t), release) })

	release = installGate(f, false)
	release.values["controller"].(testenv.Fields)["patchNodes"] = false
	installChart(f, release.values)
	awaitDenied(f, "berth-controller", "patch nodes")
	release.scale(1)
	t.Run("without the right to patch nodes", func(t *testing.T) {
		playAtOnce(t, f, withoutPatchCases)
		if log := release.running()[0].Log(); len(warningAboutPatch.FindAllString(log, -1)) != 1 {
			t.Errorf("want one warning about the right:\n%s", log)
		}
	})
}

// In these cases a node is draining if it has the annotation that is named after the fixture.
var ruleLabelCases = map[string]func(*repairFixture){
	"a pod that needs an annotation wakes when a node gets it": func(s *repairFixture) {
		pod := s.rulePod("app", s.name+"=yes")
		s.Create(pod)
		s.awaitEvent(pod, "Normal GateHeld", s.name)
		s.Annotate(s.b, s.name, "yes")
		s.expectPodOn(s.b, pod)
		label := s.awaitRuleLabel(pod, "passes")
		s.expectExactly(s.a)

		s.Delete(pod)
		s.awaitLabel(s.b, label, "")
	},
	"a pending pod wakes when a node stops draining": func(s *repairFixture) {
		s.Annotate(s.a, s.name, "yes")
		s.Annotate(s.b, s.name, "yes")
		s.awaitMatch(s.b)
		pod := s.rulePod("app", "!"+s.name)
		s.Create(pod)
		label := s.awaitRuleLabel(pod)
		s.WaitPending(pod, "didn't match Pod's node affinity")
		s.Annotate(s.b, s.name, nil)
		s.expectPodOn(s.b, pod)
		s.awaitLabel(s.a, label, "fails")
	},
	"a pending pod keeps off a node that began to drain": func(s *repairFixture) {
		onA, onB, pod := s.fill(s.a), s.fill(s.b), preferring(s.rulePod("app", "!"+s.name), s.a)
		s.Create(pod)
		label := s.awaitRuleLabel(pod)
		s.WaitPending(pod, "Insufficient cpu")
		s.Annotate(s.a, s.name, "yes")
		s.awaitLabel(s.a, label, "fails")
		// The scheduler has seen the label once it has placed a pod by it.
		witness := testenv.Pod(s.name, "witness")
		witness.Spec.NodeSelector = map[string]string{siteLabel: s.name, label: "fails"}
		s.Create(witness)
		s.expectPodOn(s.a, witness)

		s.Delete(onA, onB)
		s.expectPodOn(s.b, pod)
	},
	"a running pod's node keeps its label when it drains, and new pods keep off": func(s *repairFixture) {
		running := s.rulePod("running", "!"+s.name)
		running.Spec.NodeSelector[corev1.LabelHostname] = s.a.Name
		s.Create(running)
		s.expectPodOn(s.a, running)
		label := s.awaitRuleLabel(running)
		expectUnchanged := s.watchLabel(s.a, label)

		s.Annotate(s.a, s.name, "yes")
		s.awaitMatch(s.a)
		later := preferring(s.rulePod("later", "!"+s.name), s.a)
		s.Create(later)
		s.expectPodOn(s.b, later)
		s.awaitLabel(s.a, s.awaitRuleLabel(later), "fails")
		expectUnchanged()
	},
	"a running pod's node keeps its label when it loses the annotation, and new pods keep off": func(s *repairFixture) {
		s.Annotate(s.a, s.name, "on")
		running := s.rulePod("running", s.name+"=on")
		s.Create(running)
		s.expectPodOn(s.a, running)
		expectUnchanged := s.watchLabel(s.a, s.awaitRuleLabel(running, "passes"))

		s.Annotate(s.b, s.name, "on")
		s.Annotate(s.a, s.name, "yes")
		s.awaitMatch(s.a)
		later := preferring(s.rulePod("later", s.name+"=on"), s.a)
		s.Create(later)
		s.expectPodOn(s.b, later)
		expectUnchanged()
	},
	"pods with equal rules share a label": func(s *repairFixture) {
		first, second := s.rulePod("first", "!"+s.name), s.rulePod("second", "!"+s.name)
		s.Create(first, second)
		if one, other := s.awaitRuleLabel(first), s.awaitRuleLabel(second); one != other {
			s.T.Errorf("they have %s and %s", one, other)
		}
	},
}

var protectCases = map[string]func(*repairFixture){
	"the only node for a copy is marked until the copy is made": func(s *repairFixture) {
		claim, pod, filler := s.waitForRoomOnB()
		s.awaitEvent(s.b, "Normal NodeProtected")
		s.expectExactly(s.a)
		s.Delete(filler)
		s.expectFirstTime(claim, pod)
		s.awaitExactly(s.b)
		s.awaitEvent(s.b, "Normal NodeUnprotected")
	},
	"the only node for the rule of a berth-scheduler pod is marked": func(s *repairFixture) {
		s.Annotate(s.b, s.name, "yes")
		pod := s.rulePod("app", s.name+"=yes")
		pod.Spec.SchedulerName, pod.Spec.NodeName = "berth", s.b.Name
		s.Create(pod)
		s.awaitProtected(s.b)
		s.Annotate(s.a, s.name, "yes")
		s.awaitExactly(s.b)
	},
	"someone else's mark stays": func(s *repairFixture) {
		s.Annotate(s.a, autoscalerMark, "true")
		s.Annotate(s.b, karpenterMark, "true")
		_, pod, _ := s.waitForRoomOnB()
		s.Delete(pod)
		s.awaitExactly(s.b, karpenterMark)
		s.expectExactly(s.a, autoscalerMark)
	},
}

var withoutPatchCases = map[string]func(*repairFixture){
	"an annotation rule becomes a list of hosts": func(s *repairFixture) {
		s.Annotate(s.b, s.name, "yes")
		pod := preferring(s.rulePod("app", s.name+"=yes"), s.a)
		s.Create(pod)
		s.expectPodOn(s.b, pod)
		s.Get(pod)
		s.Must(testenv.ContainsAll(fmt.Sprint(pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution), s.b.Name))
		s.expectExactly(s.b)
	},
	"a copy waits for its node, and is made there": func(s *repairFixture) {
		filler, claim, pod := s.fill(s.b), s.clone(nil), requestingCPU(s.pod("app", nil), "1")
		s.Create(pod)
		s.awaitEvent(pod, "Normal GateHeld")
		s.settle()
		s.expectExactly(s.b)
		s.Delete(filler)
		s.expectFirstTime(claim, pod)
	},
	"a pinned pod's claim gets its node": pinCases["a pinned pod's claim gets its node"],
}

// watchLabel returns a function that fails if the node's label has had another value at any time since.
func (s *repairFixture) watchLabel(node *corev1.Node, key string) (expectUnchanged func()) {
	s.Get(node)
	first := node.Labels[key]
	changes, err := s.Client.CoreV1().Nodes().Watch(s.T.Context(), metav1.SingleObject(node.ObjectMeta))
	s.Must(err)
	return func() {
		s.T.Helper()
		defer changes.Stop()
		const end = "example.com/end-of-watch"
		s.Annotate(node, end, "yes")
		for change := range changes.ResultChan() {
			seen, isNode := change.Object.(*corev1.Node)
			if !isNode {
				break
			}
			if seen.Labels[key] != first {
				s.T.Fatalf("%s on %s changed from %q to %q", key, node.Name, first, seen.Labels[key])
			}
			if seen.Annotations[end] != "" {
				return
			}
		}
		s.T.Fatal("the watch ended early")
	}
}

// checkIdleChanges counts the API server's patches of nodes, so no other case may run meanwhile. It counts requests, since a
// patch that changes nothing leaves no trace on the node.
func checkIdleChanges(s *repairFixture) {
	patches := func(ctx context.Context) float64 {
		metrics, err := s.Env.Metrics(ctx, s.Config.Host+"/metrics")
		s.Must(err)
		return metrics.Sum("apiserver_request_total", `resource="nodes"`, `verb="PATCH"`)
	}
	// The test's own changes are updates, to keep them out of that count.
	annotate := func(node *corev1.Node, key, value string) {
		s.Must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
			s.Get(node)
			_, err := s.Client.CoreV1().Nodes().Update(s.T.Context(), testenv.Annotated(node, key, value), metav1.UpdateOptions{})
			return err
		}))
	}
	annotate(s.a, s.name, "draining")
	s.fill(s.b)
	pod := s.rulePod("app", s.name+" notin (draining, drained)")
	s.Create(pod)
	label := s.awaitRuleLabel(pod)
	s.awaitLabel(s.a, label, "fails")
	s.WaitPending(pod, "Insufficient cpu")

	before := patches(s.T.Context())
	for i := range 10 {
		annotate(s.a, s.name, []string{"drained", "draining"}[i%2])
		annotate(s.b, s.name, fmt.Sprint("serving-", i))
		annotate(s.a, "example.com/heartbeat", fmt.Sprint(i))
	}
	// The controller sees the changes in order, so it has judged the others once it has answered this one.
	annotate(s.b, s.name, "draining")
	s.awaitLabel(s.b, label, "fails")
	s.settle()
	if count := patches(s.T.Context()) - before; count != 1 {
		s.T.Errorf("31 changes, of which one altered a verdict, cost %v patches", count)
	}
}

// runWithRule starts a pod on the node a, by a rule that only a passes, and returns the pod and the rule's label.
func (s *repairFixture) runWithRule(name string) (*corev1.Pod, string) {
	s.T.Helper()
	key := s.name + "-" + name
	s.Annotate(s.a, key, "yes")
	pod := s.rulePod(name, key+"=yes")
	s.Create(pod)
	s.expectPodOn(s.a, pod)
	return pod, s.awaitRuleLabel(pod, "passes")
}

func checkCleanUpAfterCrash(f *testenv.Fixture, release *gateRelease) {
	ending, lasting := newRepairFixture(f), newRepairFixture(f)
	ending.Annotate(ending.b, autoscalerMark, "true")
	ruled, _ := ending.runWithRule("ruled")
	_, label := lasting.runWithRule("ruled")
	_, waiting, _ := ending.waitForRoomOnB()
	lasting.waitForRoomOnB()
	expectUnchanged := lasting.watchLabel(lasting.a, label)

	release.killAll()
	f.Delete(ruled, waiting)
	release.restart()
	ending.awaitExactly(ending.a)
	ending.awaitExactly(ending.b, autoscalerMark)
	lasting.expectExactly(lasting.b, protectionRecord, autoscalerMark, karpenterMark)
	expectUnchanged()
}

func checkUninstallCleansNodes(f *testenv.Fixture, release *gateRelease) {
	s := newRepairFixture(f)
	s.Annotate(s.b, karpenterMark, "true")
	_, needed := s.runWithRule("running")
	finished, unneeded := s.runWithRule("finished")
	s.waitForRoomOnB()

	// No kubelet stops the controller. The pod finishes only afterwards, so that its label is left for the Job.
	release.killAll()
	s.Patch(finished, testenv.Fields{"status": testenv.Fields{"phase": corev1.PodSucceeded}}, "status")
	s.expectExactly(s.a, needed, unneeded)

	uninstallChart(f, jobChecks{
		cleanNodesJob: func(log string) {
			if err := testenv.ContainsAll(log, needed); err != nil {
				f.T.Errorf("the Job does not name the label that it left: %v", err)
			}
			// A replica that has yet to stop cannot put the marks back.
			awaitDenied(f, "berth-controller", "patch nodes")
			checkNodePolicy(f, cleanNodesJob)
		},
	})
	s.expectExactly(s.a, needed)
	s.expectExactly(s.b, karpenterMark)
	awaitDenied(f, cleanNodesJob, "patch nodes", "patch pods", "list pods")
}
