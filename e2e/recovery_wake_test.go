package e2e

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
)

// parked is what the scheduler leaves on a pod that it tried before it knew of the release.
var parked = []corev1.PodCondition{{
	Type: corev1.PodScheduled, Status: corev1.ConditionFalse,
	Message: "0/2 nodes are available: 2 node(s) didn't find available persistent volumes to bind.",
}}

func TestAReleasedClaimsPodWakes(t *testing.T) {
	t.Parallel()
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

	t.Run("after a burst, without waiting for the rate limit", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		claims := make([]*corev1.PersistentVolumeClaim, 30)
		s.Must(testenv.InParallel(t.Context(), len(claims), func(ctx context.Context, i int) error {
			claims[i] = testenv.Claim(s.name, fmt.Sprint("data-", i))
			claims[i].Spec.StorageClassName = &s.name
			pod := s.podOn(false, claims[i].Name, claims[i].Name)
			pod.Status.Conditions = parked
			if err := s.Env.Create(ctx, claims[i], pod); err != nil {
				return err
			}
			released := fmt.Sprintf(`{"version":1,"uid":%q,"freedAt":"2020-01-01T00:00:00Z","releases":1}`, claims[i].UID)
			return s.Env.Annotate(ctx, claims[i], repairHistory, released)
		}))
		startController(s.Fixture, "--writes-per-second=0.01")
		for _, claim := range claims {
			s.awaitEvent(claim, "Normal SchedulingRetried")
		}
	})

	t.Run("when the controller that released it is gone", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		claim, pod := s.clone(s.a), s.pod("app", nil)
		pod.Status.Conditions = parked
		s.Create(pod)
		first := startController(s.Fixture, "--disable=wake")
		s.awaitReleased(claim)
		first.Kill()
		startController(s.Fixture)
		s.awaitEvent(claim, "Normal SchedulingRetried", pod.Name)
	})
}
