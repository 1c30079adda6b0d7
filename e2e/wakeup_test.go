package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/driver"
	"berth.sched/e2e/testenv"
)

func TestWakeUps(t *testing.T) {
	f := testenv.New(t, testenv.Options{APIServerFlags: []string{crossNamespaceSources}})
	checkWakeUps(t, f, f.StartScheduler(testenv.SchedulerOptions{}))
}

// A parkedCase is a parked pod, the one change that frees it, and where it must then go.
type parkedCase struct {
	pod  *corev1.Pod
	wake func()
	node string
}

// Each of these parks a pod in a namespace of its own, on a cluster with the nodes n1 to n3.
var parkedCases = []struct {
	change string
	park   func(f *testenv.Fixture, namespace string) parkedCase
}{
	{"a node is annotated", awaitingAnnotation},
	{"a snapshot turns ready", awaitingSnapshot},
	{"a source is created", awaitingSource},
	{"a source gets bound", func(f *testenv.Fixture, namespace string) parkedCase {
		source := testenv.Claim(namespace, "original")
		f.Create(source)
		pod := parkCopy(f, testenv.Clone(namespace, "copy", "original"), "original")
		return parkedCase{pod, func() { f.Must(f.Storage.Import(f.T.Context(), source, "n3")) }, "n3"}
	}},
	{"a malformed pod annotation is corrected", func(f *testenv.Fixture, namespace string) parkedCase {
		f.Annotate(testenv.Node("n1"), namespace, "yes")
		pod := park(f, selecting(namespace, "app", namespace+" in (yes"), testenv.AnnotationSelector)
		return parkedCase{pod, func() { f.Annotate(pod, testenv.AnnotationSelector, namespace+" in (yes)") }, "n1"}
	}},
	{"a pod's selector is changed to one that matches", func(f *testenv.Fixture, namespace string) parkedCase {
		f.Annotate(testenv.Node("n3"), namespace, "yes")
		pod := park(f, selecting(namespace, "app", namespace+"=yse"), namespace)
		return parkedCase{pod, func() { f.Annotate(pod, testenv.AnnotationSelector, namespace+"=yes") }, "n3"}
	}},
	{"a new node with the annotation loses its not-ready taint", func(f *testenv.Fixture, namespace string) parkedCase {
		pod := park(f, selecting(namespace, "app", namespace+"=yes"), namespace)
		return awaitingReadiness(f, pod, testenv.Annotated(testenv.Node(namespace), namespace, "yes"))
	}},
	{"the source's node returns and loses its not-ready taint", func(f *testenv.Fixture, namespace string) parkedCase {
		f.Source(namespace, "original", namespace)
		pod := parkCopy(f, testenv.Clone(namespace, "copy", "original"), "original")
		return awaitingReadiness(f, pod, testenv.Node(namespace))
	}},
	{"the source's node gets the driver's label", func(f *testenv.Fixture, namespace string) parkedCase {
		node := testenv.Node(namespace)
		delete(node.Labels, testenv.TopologyKey)
		f.AddNodes(node)
		f.Source(namespace, "original", node.Name)
		pod := parkCopy(f, testenv.Clone(namespace, "copy", "original"), "original")
		label := testenv.Fields{"metadata": testenv.Fields{"labels": testenv.Fields{testenv.TopologyKey: node.Name}}}
		return parkedCase{pod, func() { f.Patch(node, label) }, node.Name}
	}},
	{"a ReferenceGrant is created", func(f *testenv.Fixture, namespace string) parkedCase {
		other := f.NewNamespace()
		f.Source(other, "original", "n2")
		pod := parkCopy(f, from(other, testenv.Clone(namespace, "copy", "original")), "ReferenceGrant")
		return parkedCase{pod, func() { f.Create(testenv.ReferenceGrant(other, namespace)) }, "n2"}
	}},
	{"a rejected node is allowed again", func(f *testenv.Fixture, namespace string) parkedCase {
		f.Source(namespace, "original", "n1")
		claim := testenv.Annotated(testenv.Clone(namespace, "copy", "original"), testenv.RejectedNodes, `["n1"]`)
		pod := parkCopy(f, claim, "original")
		return parkedCase{pod, func() { f.Annotate(claim, testenv.RejectedNodes, nil) }, "n1"}
	}},
}

func awaitingAnnotation(f *testenv.Fixture, namespace string) parkedCase {
	pod := park(f, selecting(namespace, "app", namespace+"=yes"), namespace)
	return parkedCase{pod, func() { f.Annotate(testenv.Node("n2"), namespace, "yes") }, "n2"}
}

// awaitingSnapshot has a node of its own, whose snapshots turn ready when it says.
func awaitingSnapshot(f *testenv.Fixture, namespace string) parkedCase {
	f.AddNodes(testenv.Node(namespace))
	f.Storage.SetFault(namespace, driver.Fault{SlowSnapshots: true})
	f.TakeSnapshot(f.Source(namespace, "original", namespace), "nightly")
	pod := parkCopy(f, testenv.Restore(namespace, "copy", "nightly"), "not ready")
	return parkedCase{pod, func() { f.Storage.SetFault(namespace, driver.Fault{}) }, namespace}
}

func awaitingSource(f *testenv.Fixture, namespace string) parkedCase {
	pod := parkCopy(f, testenv.Clone(namespace, "copy", "original"), "original")
	return parkedCase{pod, func() { f.Source(namespace, "original", "n1") }, "n1"}
}

func awaitingReadiness(f *testenv.Fixture, pod *corev1.Pod, node *corev1.Node) parkedCase {
	node.Spec.Taints = []corev1.Taint{notReadyTaint}
	f.AddNodes(node)
	f.WaitPending(pod, "untolerated taint")
	return parkedCase{pod, func() { f.Patch(node, liftTaints) }, node.Name}
}

func park(f *testenv.Fixture, pod *corev1.Pod, cause string) *corev1.Pod {
	f.T.Helper()
	f.Create(pod)
	f.WaitPending(pod, cause)
	return pod
}

func parkCopy(f *testenv.Fixture, claim *corev1.PersistentVolumeClaim, cause string) *corev1.Pod {
	f.T.Helper()
	f.Create(claim)
	return park(f, testenv.Pod(claim.Namespace, "app", claim.Name), cause)
}

func wakeAll(f *testenv.Fixture, parkedCases ...parkedCase) {
	f.T.Helper()
	for _, each := range parkedCases {
		each.wake()
	}
	for _, each := range parkedCases {
		if node := f.WaitScheduled(each.pod); node != each.node {
			f.T.Errorf("the pod in %s is on %s, not %s", each.pod.Namespace, node, each.node)
		}
	}
}

// checkWakeUps needs a running scheduler, and a control plane with crossNamespaceSources and no nodes.
func checkWakeUps(t *testing.T, f *testenv.Fixture, scheduler *testenv.Scheduler) {
	f = f.For(t)
	f.StartStorage(testenv.StorageOptions{CrossNamespace: true})
	for _, test := range parkedCases {
		t.Run(test.change, func(t *testing.T) {
			f := f.For(t)
			furnish(f, 3)
			parked := test.park(f, f.NewNamespace())
			waitParked(f, scheduler, 1)
			start := time.Now()
			wakeAll(f, parked)
			t.Logf("bound %v after the change", time.Since(start).Round(time.Millisecond))
		})
	}
	t.Run("unrelated changes cause no attempt", func(t *testing.T) { checkNoAttempt(f.For(t), scheduler) })
}

func checkNoAttempt(f *testenv.Fixture, scheduler *testenv.Scheduler) {
	furnish(f, 3)
	// A watch delivers in order. So once pods that wait for a node, a snapshot and a claim have woken, the scheduler
	// has seen every earlier change to those, and the test need not guess how long to wait for nothing to happen.
	sentinels := func() []parkedCase {
		return []parkedCase{
			awaitingAnnotation(f, f.NewNamespace()),
			awaitingSnapshot(f, f.NewNamespace()),
			awaitingSource(f, f.NewNamespace()),
		}
	}
	var bystanders []parkedCase
	for _, test := range parkedCases {
		bystanders = append(bystanders, test.park(f, f.NewNamespace()))
	}
	first, last := sentinels(), sentinels()
	wakeAll(f, first...)
	before := waitParked(f, scheduler, len(bystanders)+len(last)).FailedAttempts()

	for _, each := range bystanders {
		makeUnrelatedChanges(f, each.pod)
	}
	wakeAll(f, last...)
	if extra := waitParked(f, scheduler, len(bystanders)).FailedAttempts() - before; extra != 0 {
		f.T.Errorf("the %d parked pods were tried %d more times", len(bystanders), extra)
	}
	// They were asleep, not lost.
	wakeAll(f, bystanders...)
}

// makeUnrelatedChanges stays as close to what the pod waits for as it can without helping it.
func makeUnrelatedChanges(f *testenv.Fixture, pod *corev1.Pod) {
	namespace := pod.Namespace
	f.Annotate(testenv.Node("n2"), "example.com/heartbeat", namespace)
	f.Annotate(testenv.Node("n2"), namespace, "no")
	f.Patch(testenv.Node("n1"), testenv.Fields{"metadata": testenv.Fields{"labels": testenv.Fields{"team": namespace}}})

	volume, claim := testenv.BoundClaim(namespace, "other", "n2")
	volume.Spec.StorageClassName, claim.Spec.StorageClassName = "other", &volume.Spec.StorageClassName
	content, snapshot := testenv.Snapshot(namespace, "other", volume)
	f.Create(volume, claim, content, testenv.NotReady(snapshot), testenv.ReferenceGrant(namespace, "default"))
	f.Patch(snapshot, turnReady, "status")
	f.Delete(snapshot, content)

	awaited := []testenv.Object{testenv.Claim(namespace, "original"), testenv.Snapshots.New(namespace, "nightly", nil)}
	for _, source := range awaited {
		if f.Env.Get(f.T.Context(), source) == nil {
			f.Annotate(source, "example.com/note", "still not usable")
		}
	}
	f.Annotate(pod, "example.com/note", "still waiting")
}
