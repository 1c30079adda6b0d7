package e2e

import (
	"context"
	"errors"
	"strings"
	"testing"

	"berth.sched/e2e/testenv"
)

func TestSchedulerRunsAGuestFromARegistry(t *testing.T) {
	f := testenv.New(t, testenv.Options{})
	furnish(f, 3)
	registry, cache := startRegistry(f), t.TempDir()
	tag := registry.repository + ":stable"
	serving := func(url string) testenv.SchedulerOptions {
		return testenv.SchedulerOptions{Env: registry.env, Flags: []string{"-v=5"}, Args: testenv.Fields{
			"guestURL": url, "guestCAFile": registry.caFile, "guestCacheDir": cache, "guestReloadInterval": "1s",
		}}
	}

	pinned, berth := registry.push(f, f.Path(testenv.Dist("berth.wasm")), "stable")
	scheduler := f.StartScheduler(serving(tag))
	awaitGuest(f, scheduler, berth)

	t.Log("a moved tag is picked up")
	held := selecting(f.NewNamespace(), "held", "example.com/absent")
	f.Create(held)
	f.WaitPending(held, "annotation")
	_, idle := registry.push(f, f.Path(testenv.Guest("idle")), "stable")
	awaitGuest(f, scheduler, idle)
	f.WaitScheduled(held)

	t.Log("a running scheduler outlives the registry")
	registry.Kill()
	f.Eventually("a poll to fail", func(ctx context.Context) error {
		metrics, err := scheduler.Metrics(ctx)
		if err == nil && metrics.Sum("scheduler_berth_reloads_total", `result="fetch-failed"`) == 0 {
			return errors.New("none has")
		}
		return err
	})
	awaitGuest(f, scheduler, idle)
	scheduler.Kill()
	if strings.Contains(scheduler.Log(), registryPassword) {
		t.Error("the scheduler logged the registry's password")
	}

	t.Log("only a pinned scheduler starts without the registry")
	_, err := f.Env.StartScheduler(t.Context(), serving(tag))
	if err == nil || !strings.Contains(err.Error(), "cannot fetch "+tag) {
		t.Errorf("a scheduler with a tag should fail to start, got %v", err)
	}
	awaitGuest(f, f.StartScheduler(serving(pinned)), berth)
	checkCloneLandsWithItsSource(f)
}

// checkCloneLandsWithItsSource tells Berth from a stock scheduler, which would choose among n1 and n3 as well.
func checkCloneLandsWithItsSource(f *testenv.Fixture) {
	f.T.Helper()
	namespace := f.NewNamespace()
	pod := testenv.Pod(namespace, "app", "copy")
	f.Create(testenv.Clone(namespace, "copy", "original"), pod)
	f.WaitPending(pod, "original")
	f.Source(namespace, "original", "n2")
	if node := f.WaitScheduled(pod); node != "n2" {
		f.T.Errorf("the clone's pod is on %s, not with its source on n2", node)
	}
}
