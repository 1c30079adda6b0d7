package e2e

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
)

func TestPluginWithoutCRDsOrRights(t *testing.T) {
	shared := pluginCluster(t, testenv.Options{NoCRDs: true})

	// restoring creates a pod that restores the snapshot "nightly", and returns the claim on n3 to take it of.
	restoring := func(f *testenv.Fixture) (*corev1.Pod, *corev1.PersistentVolumeClaim) {
		ns := f.NewNamespace()
		source, pod := f.Source(ns, "source", "n3"), testenv.Pod(ns, "app", "copy")
		f.Create(testenv.Restore(ns, "copy", "nightly"), pod)
		return pod, source
	}
	othersSchedule := func(f *testenv.Fixture) {
		ns := f.NewNamespace()
		clone := testenv.Pod(ns, "clone", "copy")
		f.Create(testenv.Clone(ns, "copy", f.Source(ns, "source", "n1").Name), clone)
		expectScheduledOn(f, clone, "n1")
		f.WaitScheduled(pluginPod(f, "", ""))
	}
	// The scheduler tries twice more before the log is read.
	saidOnce := func(f *testenv.Fixture, s *testenv.Scheduler, message, label string, resources float64) {
		f.Eventually("three tries", pluginMetricReaches(s, 3*resources, "rest_client_requests_total", label))
		said := 0
		for line := range strings.Lines(s.Log()) {
			if testenv.ContainsAll(line, message, `resource="volumesnapshots.`) == nil {
				said++
			}
		}
		if said != 1 {
			f.T.Errorf("%q was said %d times", message, said)
		}
	}

	t.Run("missing CRDs", func(t *testing.T) {
		f := shared.For(t)
		s := f.StartScheduler(testenv.SchedulerOptions{})
		pod, source := restoring(f)
		f.WaitPending(pod, "VolumeSnapshot "+pod.Namespace+"/nightly")
		othersSchedule(f)
		saidOnce(f, s, "does not serve", `code="404"`, 13)

		f.Must(f.InstallCRDs(t.Context()))
		f.ReadySnapshot(source, "nightly")
		arrived := time.Now()
		expectScheduledOn(f, pod, "n3")
		t.Logf("placed %v after the CRDs arrived", time.Since(arrived))
	})

	t.Run("missing rights", func(t *testing.T) {
		f, ctx := shared.For(t), t.Context()
		kubeconfig := f.Path(f.UserKubeconfig(ctx, "limited", "system:kube-scheduler", "system:volume-scheduler"))
		s := f.StartScheduler(testenv.SchedulerOptions{Kubeconfig: kubeconfig})
		pod, source := restoring(f)
		f.ReadySnapshot(source, "nightly")
		f.WaitPending(pod, "needs list and watch on volumesnapshots.snapshot.storage.k8s.io")
		othersSchedule(f)
		saidOnce(f, s, "Cannot read", `code="403"`, 4)

		// The rights to ReferenceGrants and VolumeSnapshotClasses stay missing: this pod does not need them.
		rule := testenv.Rule("snapshot.storage.k8s.io", "volumesnapshots volumesnapshotcontents", "list watch")
		f.Must(f.Grant(ctx, "limited", rule))
		arrived := time.Now()
		expectScheduledOn(f, pod, "n3")
		t.Logf("placed %v after the rights arrived", time.Since(arrived))
	})
}
