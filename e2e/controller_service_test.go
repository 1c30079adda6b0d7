package e2e

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"berth.sched/e2e/testenv"
)

// needingRepair gives, for each repair, an object that only that repair writes to.
func needingRepair(f *testenv.Fixture) map[string]testenv.Object {
	pin, reject, release, retry := newRepairFixture(f), newRepairFixture(f), newRepairFixture(f), newRepairFixture(f)
	content, _ := testenv.Snapshot(retry.name, "nightly", retry.availableVolume("source", retry.b, "1Mi"))
	f.Create(content, pin.pod("app", pin.a))
	// The controller was away when this claim came back, and the scheduler has chosen the same node again.
	rejected := reject.claim(reject.a)
	reject.report(rejected, "ResourceExhausted", time.Minute)
	// It was also away when this class was replaced. Creation times count whole seconds.
	touched := retry.claim(nil)
	time.Sleep(time.Second)
	retry.replaceClass(func(*storagev1.StorageClass) {})
	return map[string]testenv.Object{
		"pin": pin.claim(nil), "reject": rejected, "release": release.stranded("Internal", 0), "retry": touched,
		"remember": content,
	}
}

func awaitWrite(f *testenv.Fixture, object testenv.Object) {
	f.T.Helper()
	before := object.GetResourceVersion()
	f.Eventually("a write to "+object.GetName(), func(ctx context.Context) error {
		if err := f.Env.Get(ctx, object); err != nil || object.GetResourceVersion() != before {
			return err
		}
		return fmt.Errorf("it still has the resourceVersion %s", before)
	})
}

func expectNoWrite(f *testenv.Fixture, object testenv.Object) {
	f.T.Helper()
	before := object.GetResourceVersion()
	if f.Get(object); object.GetResourceVersion() != before {
		f.T.Errorf("%s was written to: %v", object.GetName(), object.GetAnnotations())
	}
}

func TestControllerService(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	objects := needingRepair(f)

	t.Run("a dry run only reads", func(t *testing.T) {
		f := f.For(t)
		s, proxy := newRepairFixture(f), startLaggingProxy(f)
		s.clone(nil)
		s.Create(s.pod("refused", s.a))
		controller := launchController(f, "--dry-run", "--kubeconfig="+proxy.kubeconfig)
		controller.awaitLog(f, "would select", "would reject", "would release", "would touch", "would record",
			"cannot reach")
		controller.Stop()
		for _, request := range proxy.seen() {
			if !strings.HasPrefix(request, "GET ") {
				t.Errorf("it sent %s", request)
			}
		}
	})

	t.Run("each repair has its switch, and catches up after downtime", func(t *testing.T) {
		f := f.For(t)
		off := []string{"pin", "reject", "retry", "remember", "release"}
		for len(off) > 0 {
			on := off[0]
			off = off[1:]
			flags := []string{"--grace=0s"}
			for _, repair := range off {
				flags = append(flags, "--disable="+repair)
			}
			controller := startController(f, flags...)
			awaitWrite(f, objects[on])
			if status := controller.Stop(); status != 0 {
				t.Errorf("SIGTERM gave the status %d", status)
			}
			for _, repair := range off {
				expectNoWrite(f, objects[repair])
			}
		}
		controller := startController(f, "--disable=pin")
		s := newRepairFixture(f)
		claim := s.claim(nil)
		s.Create(s.pod("app", s.a))
		s.settle()
		expectNoWrite(f, claim)
		controller.Stop()
	})

	t.Run("writes are rate-limited", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		var claims []*corev1.PersistentVolumeClaim
		for i := range 6 {
			claims = append(claims, s.add(testenv.Claim(s.name, fmt.Sprint("data", i)), testenv.Node("never-there")))
		}
		began := time.Now()
		startController(s.Fixture, "--writes-per-second=1", "--grace=0s")
		for _, claim := range claims {
			s.awaitEvent(claim, "Normal NodeReleased")
		}
		if took := time.Since(began); took < 5*time.Second {
			t.Errorf("six releases took only %v", took)
		}
	})

	t.Run("one replica acts, and hands over on SIGTERM", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		// The Lease outlasts the test, so only a handover lets the second one lead.
		flags := []string{"--leader-elect-namespace=" + s.name, "--leader-elect-lease-duration=10m"}
		first := launchController(s.Fixture, flags...)
		first.awaitLog(s.Fixture, "leading as")
		second := launchController(s.Fixture, flags[0])
		second.awaitLog(s.Fixture, "standing by")
		s.Must(second.WaitForURL(t.Context(), second.URL+"/readyz"))
		s.settle()
		for replica, want := range map[*controllerReplica]float64{first: 1, second: 0} {
			leader, writes := replica.metric(s.Fixture, "leader"), replica.metric(s.Fixture, "writes_total")
			if leader != want || min(writes, 1) != want {
				t.Errorf("leader is %v and writes are %v, where %v is expected", leader, writes, want)
			}
		}
		first.Stop()
		second.awaitLog(s.Fixture, "leading as")
		s.settle()
	})

	t.Run("a leader that was frozen stands by when it wakes", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		flags := []string{"--leader-elect-namespace=" + s.name, "--leader-elect-lease-duration=6s"}
		first := launchController(s.Fixture, flags...)
		first.awaitLog(s.Fixture, "leading as")
		first.Signal(syscall.SIGSTOP)
		launchController(s.Fixture, flags[0]).awaitLog(s.Fixture, "leading as")
		first.Signal(syscall.SIGCONT)
		first.awaitLog(s.Fixture, "standing by")
	})

	t.Run("a standby that takes over has already waited out the grace", func(t *testing.T) {
		const grace = 12 * time.Second
		s := newRepairFixture(f.For(t))
		flags := []string{"--leader-elect-namespace=" + s.name, "--leader-elect-lease-duration=6s"}
		first := launchController(s.Fixture, append(flags, "--grace=1h")...)
		first.awaitLog(s.Fixture, "leading as")
		claim := s.claim(testenv.Node("never-there"))
		second := launchController(s.Fixture, flags[0], "--grace="+grace.String())
		second.awaitLog(s.Fixture, "standing by")
		time.Sleep(grace)
		frozen := time.Now()
		first.Signal(syscall.SIGSTOP)
		defer first.Kill()
		s.awaitEvent(claim, "Normal NodeReleased")
		if took := time.Since(frozen); took >= grace {
			t.Errorf("the release came %v after the leader froze, as if the grace had begun again", took)
		}
	})

	t.Run("a missing permission is named, and is not a missing node", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		claim := s.claim(s.a)
		controller := launchController(s.Fixture, "--leader-elect=false", "--grace=0s",
			"--kubeconfig="+readerRights(s.Fixture, "blind", "*", "nodes"))
		controller.awaitLog(s.Fixture, "missing permission to list nodes")
		s.Must(controller.WaitForURL(t.Context(), controller.URL+"/healthz"))
		_, err := s.Fetch(t.Context(), controller.URL+"/readyz")
		s.Must(testenv.ContainsAll(fmt.Sprint(err), "503"))
		if readable := controller.metric(s.Fixture, "resource_readable", `resource="nodes"`); readable != 0 {
			t.Errorf("resource_readable is %v", readable)
		}
		s.Must(s.Grant(t.Context(), "blind", testenv.Rule("", "nodes", "list watch")))
		s.Must(controller.WaitForURL(t.Context(), controller.URL+"/readyz"))
		s.expectKept(claim)
	})

	t.Run("an error from before a move during downtime does not count", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		claim := s.clone(s.b)
		s.report(claim, "Internal", longAgo)
		// The API server's times count whole seconds.
		time.Sleep(time.Second)
		s.Annotate(claim, testenv.SelectedNode, s.a.Name)
		startController(s.Fixture)
		s.expectLeftToAPerson(claim, "no attempt")
	})

	t.Run("a guest that fails never makes a node unreachable", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		claim := s.clone(s.a)
		s.report(claim, "NotFound", longAgo)
		startController(s.Fixture, "--plugin="+s.Path(testenv.Guest("trap-in-pre-filter")))
		s.expectKept(claim)
	})

	t.Run("bad flags are refused", func(t *testing.T) {
		for flag, want := range map[string]string{
			"--disable=all": "possible values", "--grace=soon": "--grace", "--writes-per-second=0": "0.01",
			"--listen=8080": "HOST:PORT", "--context=nowhere": `no context "nowhere"`,
			"--leader-elect-name=a/b": "lower-case",
		} {
			result := f.For(t).Berth("controller", "--kubeconfig="+f.Kubeconfig, flag)
			if result.ExitCode != 2 || !strings.Contains(result.Stderr, want) {
				t.Errorf("%s: status %d, %s", flag, result.ExitCode, result.Stderr)
			}
		}
	})
}

func TestControllerWithoutTheSnapshotCRDs(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{NoCRDs: true})
	controller := startController(f)
	s := newRepairFixture(f)
	s.settle()

	f.Must(f.InstallCRDs(t.Context()))
	content, _ := testenv.Snapshot(s.name, "nightly", s.availableVolume("source", s.b, "1Gi"))
	f.Create(content)
	s.awaitEvent(content, "Normal SourceAffinityRecorded")

	f.Must(f.RemoveCRDs(t.Context()))
	s.settle()
	f.Must(controller.WaitForURL(t.Context(), controller.URL+"/readyz"))
}
