package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"berth.sched/e2e/testenv"
)

func TestPluginReload(t *testing.T) {
	shared := pluginCluster(t, testenv.Options{})
	path := filepath.Join(t.TempDir(), "berth.wasm")
	put := func(f *testenv.Fixture, component []byte) {
		f.Must(testenv.ReplaceFile(path, component))
	}
	start := func(f *testenv.Fixture, component []byte) *testenv.Scheduler {
		put(f, component)
		return f.StartScheduler(testenv.SchedulerOptions{
			Args: testenv.Fields{"guestURL": "file://" + path, "guestReloadInterval": "1s"},
		})
	}
	await := func(f *testenv.Fixture, s *testenv.Scheduler, result string, count float64) {
		f.T.Helper()
		f.Eventually(result, pluginMetricReaches(s, count, "scheduler_berth_reloads_total", `result="`+result+`"`))
	}
	serves := func(f *testenv.Fixture, s *testenv.Scheduler, digest string) {
		f.T.Helper()
		const info = "scheduler_berth_guest_info"
		if metrics := f.Metrics(s); metrics.Sum(info) != 1 || metrics.Sum(info, digest) != 1 {
			f.T.Errorf("%s is not the one guest that serves", digest)
		}
	}
	berth, berthDigest := pluginGuest(shared, "berth")

	t.Run("a good guest takes over and wakes the parked pods", func(t *testing.T) {
		f := shared.For(t)
		s := start(f, berth)
		held, rejected := pluginPod(f, "", "(("), pluginPod(f, "", "tier=none")
		f.WaitPending(held, testenv.AnnotationSelector)
		f.WaitPending(rejected, "annotation selector")

		idle, idleDigest := pluginGuest(f, "idle")
		put(f, idle)
		f.WaitScheduled(held)
		f.WaitScheduled(rejected)
		await(f, s, "replaced", 1)
		serves(f, s, idleDigest)

		// The way back brings watches and hints with it.
		put(f, berth)
		await(f, s, "replaced", 2)
		serves(f, s, berthDigest)
		ns := f.NewNamespace()
		source := f.Source(ns, "source", "n3")
		restore, selector := testenv.Pod(ns, "app", "copy"), pluginPod(f, "", "late=yes")
		f.Create(testenv.Restore(ns, "copy", "nightly"), restore)
		f.WaitPending(restore, "nightly")
		f.WaitPending(selector, "annotation selector")
		f.TakeSnapshot(source, "nightly")
		f.Annotate(testenv.Node("n1"), "late", "yes")
		expectScheduledOn(f, restore, "n3")
		expectScheduledOn(f, selector, "n1")
	})

	t.Run("a bad guest is reported and the old one keeps serving", func(t *testing.T) {
		f := shared.For(t)
		s := start(f, berth)
		trapping, _ := pluginGuest(f, "trap-in-filter")
		for i, component := range [][]byte{berth[:len(berth)/2], trapping} {
			put(f, component)
			await(f, s, "refused", float64(i+1))
		}
		f.Must(os.Remove(path))
		await(f, s, "fetch-failed", 3)
		serves(f, s, berthDigest)
		expectScheduledOn(f, pluginPod(f, "", "tier=gold"), "n2")

		f.Must(testenv.ContainsAll(s.Log(), "not a valid WebAssembly component", "in a trial", "trapped"))
		refusals, outages := strings.Count(s.Log(), "Refused the new"), strings.Count(s.Log(), "Cannot fetch")
		if refusals != 2 || outages != 1 {
			t.Errorf("the log has %d refusals and %d outages", refusals, outages)
		}
	})

	t.Run("a guest with a new node event needs a restart", func(t *testing.T) {
		f := shared.For(t)
		old, oldDigest := pluginGuest(f, "no-annotation-event")
		s := start(f, old)
		put(f, berth)
		await(f, s, "needs-restart", 1)
		serves(f, s, oldDigest)
		expectScheduledOn(f, pluginPod(f, "", "tier=gold"), "n2")
		f.Must(testenv.ContainsAll(s.Log(), "needs a restart", "nodes/update-annotation"))
	})
}
