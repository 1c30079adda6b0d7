package e2e

import (
	"testing"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/driver"
	"berth.sched/e2e/testenv"
)

// immediate must come after a case has placed its sources, or the provisioner may place them first.
func immediate(class *storagev1.StorageClass) {
	class.VolumeBindingMode = ptr.To(storagev1.VolumeBindingImmediate)
}

func TestRedirectAloneMendsWhatTheStockSchedulerMisplaces(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{InUseProtection: true})
	f.StartScheduler(testenv.SchedulerOptions{Stock: true, Flags: []string{testenv.NoFlush}})
	installChart(f, testenv.Fields{
		"scheduler":  testenv.Fields{"enabled": false},
		"controller": testenv.Fields{"redirect": true, "grace": "1s", "extraArgs": []string{"--writes-per-second=50"}},
	})
	controller := startChartPod(f, "berth-controller")

	t.Run("50 copies, a third of them Immediate", func(t *testing.T) {
		f := f.For(t)
		copies, class := prepareCopies(f), testenv.Class()
		class.Name = "immediate"
		immediate(class)
		f.Create(class)
		for i, each := range copies {
			if i%3 == 0 {
				each.claim.Spec.StorageClassName = &class.Name
			}
			f.Create(each.claim, each.pod)
		}
		for _, each := range copies {
			each.check(f)
		}
		metrics, err := f.Env.Metrics(t.Context(), controller.url+"/metrics")
		f.Must(err)
		redirects := metrics.Sum("berth_controller_writes_total", `"redirect"`, `"done"`)
		if t.Logf("%v redirects", redirects); redirects == 0 {
			t.Error("so nothing was misplaced, and this shows nothing")
		}
	})
	t.Run("central", func(t *testing.T) {
		f := f.For(t)
		f.StartStorage(testenv.StorageOptions{})
		playAtOnce(t, f, redirectCases)
	})
}

var redirectCases = map[string]func(*repairFixture){
	"a claim with no pod": func(s *repairFixture) {
		claim := s.clone(s.a)
		s.awaitEvent(claim, "Normal NodeRedirected", s.a.Name, s.b.Name)
		s.CheckCopy(claim, s.source)
	},
	"an Immediate claim that was tried with no node": func(s *repairFixture) {
		s.addSource()
		s.replaceClass(immediate)
		s.CheckCopy(s.add(testenv.Clone(s.name, "data", "source"), nil), s.source)
	},
	"a claim that was handed back": func(s *repairFixture) {
		s.Storage.SetFault(s.a.Name, full)
		s.CheckCopy(s.clone(s.a), s.source)
	},
	"nothing changes until the pod fits where the source is": func(s *repairFixture) {
		s.Patch(s.b, testenv.Fields{"spec": testenv.Fields{"taints": []corev1.Taint{notReadyTaint}}})
		claim, pod := s.clone(s.a), s.startPod()
		s.awaitEvent(claim, "Warning RedirectRefused", "cannot take the pod", "taint")
		s.expectKept(claim)
		s.Patch(s.b, liftTaints)
		s.expectCopyOn(s.b, claim, pod)
	},
	"never while a call may be running": func(s *repairFixture) {
		s.Storage.SetFault(s.a.Name, driver.Fault{Code: codes.Unavailable})
		claim := s.clone(s.a)
		s.awaitEvent(claim, "Warning ReleaseRefused", "may have left it running")
		s.expectKept(claim)
	},
}
