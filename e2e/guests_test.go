package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
)

func TestTheExampleGuestRunsFromARegistry(t *testing.T) {
	const maintenance, exempt = "example.com/maintenance", "example.com/maintenance-exempt"
	f := testenv.New(t, testenv.Options{})
	furnish(f, 3)
	registry := startRegistry(f)
	pinned, digest := registry.push(f, f.Path(testenv.Guest("maintenance")), "v1")
	scheduler := f.StartScheduler(testenv.SchedulerOptions{
		Env:   registry.env,
		Flags: []string{testenv.NoFlush},
		Args:  testenv.Fields{"guestURL": pinned, "guestCAFile": registry.caFile, "guestCacheDir": t.TempDir()},
	})
	awaitGuest(f, scheduler, digest)

	n2 := testenv.Node("n2")
	f.Annotate(n2, maintenance, "a new disk")
	waitingClone := func() (*corev1.Pod, func()) {
		namespace := f.NewNamespace()
		source, clone := f.Source(namespace, "original", "n2"), testenv.Clone(namespace, "copy", "original")
		pod := testenv.Pod(namespace, "app", "copy")
		f.Create(clone, pod)
		f.WaitPending(pod, "under maintenance")
		return pod, func() {
			if node := f.WaitScheduled(pod); node != "n2" {
				t.Errorf("the clone's pod is on %s, not with its source on n2", node)
			}
			f.CheckCopy(clone, source)
		}
	}
	first, firstRuns := waitingClone()
	_, secondRuns := waitingClone()

	f.Patch(testenv.Namespace(first.Namespace), testenv.Fields{"metadata": testenv.Fields{"labels": testenv.Fields{exempt: "true"}}})
	firstRuns()
	f.Annotate(n2, maintenance, nil)
	secondRuns()
}
