package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
)

func TestAReleasedClaimsPodWakes(t *testing.T) {
	f := testenv.New(t, testenv.Options{})
	f.StartStorage(testenv.StorageOptions{})

	// Whether the scheduler misses a release is a race. Any new volume would wake the pod too, so they go one by one.
	t.Run("after each of many single releases", func(t *testing.T) {
		f := f.For(t)
		f.StartScheduler(testenv.SchedulerOptions{Flags: []string{testenv.NoFlush}})
		controller := startController(f)
		const releases = 20
		for range releases {
			s := newRepairFixture(f)
			claim, pod := s.clone(s.a), s.startPod()
			s.expectCopyOn(s.b, claim, pod)
		}
		t.Logf("%v touches for %d releases", controller.metric(f, "writes_total", `"wake"`, `"done"`), releases)
	})

	t.Run("when the controller that released it is gone", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		claim, pod := s.clone(s.a), s.pod("app", nil)
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse,
			Message: "0/2 nodes are available: 2 node(s) didn't find available persistent volumes to bind.",
		}}
		s.Create(pod)
		first := startController(s.Fixture, "--disable=wake")
		s.awaitReleased(claim)
		first.Kill()
		startController(s.Fixture)
		s.awaitEvent(claim, "Normal SchedulingRetried", pod.Name)
	})
}
