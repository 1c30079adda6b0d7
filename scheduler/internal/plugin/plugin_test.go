package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr/funcr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/events"

	"berth.sched/e2e/testenv"
	"berth.sched/scheduler/internal/guest"
)

var cacheDir string

func TestMain(m *testing.M) {
	var err error
	if cacheDir, err = os.MkdirTemp("", "berth-plugin"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(cacheDir)
	m.Run()
}

// driven is a plugin whose scheduler is the test.
type driven struct {
	*Plugin
	f         *testenv.Fixture
	activated sync.Map
}

// drive starts the plugin with a test guest, or with the embedded one.
func drive(f *testenv.Fixture, name string, policy failurePolicy) *driven {
	ctx, d := f.T.Context(), &driven{f: f}
	a := args{FailurePolicy: policy, GuestCacheDir: cacheDir}
	if name != "" {
		a.GuestURL = "file://" + f.Path(testenv.Guest(name))
	}
	factory := informers.NewSharedInformerFactory(f.Client, 0)
	var err error
	d.Plugin, err = start(ctx, a, scheduler{
		profile: f.T.Name(), config: f.Config, informers: factory, recorder: &events.FakeRecorder{},
		activate: func(pods map[string]*v1.Pod) {
			for _, pod := range pods {
				d.activated.Store(pod.UID, true)
			}
		},
	})
	f.Must(err)
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return d
}

func (d *driven) mustBegin(pod *v1.Pod) *cycle {
	d.f.T.Helper()
	c, err := d.begin(pod)
	d.f.Must(err)
	return c
}

func (d *driven) await(what string, holds func() bool) {
	d.f.T.Helper()
	d.f.Eventually(what, func(context.Context) error {
		if !holds() {
			return errors.New("not yet")
		}
		return nil
	})
}

func (d *driven) wasActivated(pod *v1.Pod) bool {
	_, activated := d.activated.Load(pod.UID)
	return activated
}

func wantingGold(namespace, name string) *v1.Pod {
	return testenv.Annotated(testenv.Pod(namespace, name), testenv.AnnotationSelector, "tier=gold")
}

func TestWithTheTestAsScheduler(t *testing.T) {
	shared := testenv.New(t, testenv.Options{})
	shared.Create(testenv.Class(), testenv.Node("n1"))
	plain := testenv.Node("n1")
	gold := testenv.Annotated(testenv.Node("n1"), "tier", "gold")

	t.Run("a change between a look-up and the end of pre-filter wakes the pod", func(t *testing.T) {
		f := shared.For(t)
		ns := f.NewNamespace()
		content, snapshot := testenv.Snapshot(ns, "nightly", testenv.Volume("gone", "n1"))
		claim := testenv.Annotated(testenv.Restore(ns, "copy", "nightly"), testenv.SourceTopology, "bad")
		pod := testenv.Pod(ns, "app", "copy")
		f.Create(content, testenv.NotReady(snapshot), claim, pod)
		d := drive(f, "", fail)

		// The warning about the claim is logged in just that gap.
		d.podLog.logger = funcr.New(func(_, _ string) {
			f.Patch(snapshot, testenv.Fields{"status": testenv.Fields{"readyToUse": true}}, "status")
			d.await("the cache to change", func() bool {
				seen, _ := d.current.Load().cluster.Get("volumesnapshots.snapshot.storage.k8s.io", ns, "nightly")
				return strings.Contains(string(seen), `"readyToUse":true`)
			})
		}, funcr.Options{})
		if c := d.mustBegin(pod); c == nil || c.Hold == "" || len(c.Warnings) == 0 {
			t.Fatalf("got %+v, want a hold and a warning", c)
		}
		d.await("the wake-up", func() bool { return d.wasActivated(pod) })
	})

	t.Run("a pod that is woken gets no more hints until its next attempt", func(t *testing.T) {
		f := shared.For(t)
		ns := f.NewNamespace()
		content, snapshot := testenv.Snapshot(ns, "hourly", testenv.Volume("gone", "n1"))
		pod := testenv.Annotated(testenv.Pod(ns, "app", "copy"), testenv.AnnotationSelector, "tier=gold")
		f.Create(content, testenv.NotReady(snapshot), testenv.Restore(ns, "copy", "hourly"), pod)
		d := drive(f, "", fail)
		isRead := func(c *cycle) bool { return len(d.waiting.readers.of(c.LookUps())) > 0 }
		held := d.mustBegin(pod)
		f.Patch(snapshot, testenv.Fields{"status": testenv.Fields{"readyToUse": true}}, "status")
		d.await("the wake-up", func() bool { return d.wasActivated(pod) })
		d.await("changes to pass it by", func() bool { return !isRead(held) })
		if !isRead(d.mustBegin(pod)) {
			t.Error("changes do not find the pod after its next attempt")
		}
	})

	t.Run("an attempt is dropped when its pod is bound or deleted, even during the cycle", func(t *testing.T) {
		f := shared.For(t)
		ns := f.NewNamespace()
		bound, deleted := wantingGold(ns, "bound"), wantingGold(ns, "deleted")
		f.Create(bound, deleted)
		d := drive(f, "", fail)
		d.mustBegin(bound)
		d.mustBegin(deleted)
		if got := len(d.waiting.all()); got != 2 {
			t.Fatalf("%d pods wait", got)
		}
		binding := &v1.Binding{ObjectMeta: bound.ObjectMeta, Target: v1.ObjectReference{Name: "n1"}}
		f.Must(f.Client.CoreV1().Pods(ns).Bind(t.Context(), binding, metav1.CreateOptions{}))
		f.Delete(deleted)
		d.await("both to be dropped", func() bool { return len(d.waiting.all()) == 0 })
		d.mustBegin(bound)
		d.mustBegin(deleted)
		if got := len(d.waiting.all()); got != 0 {
			t.Errorf("%d attempts leaked", got)
		}
	})

	t.Run("hints queue a pod that is unknown or helped", func(t *testing.T) {
		f := shared.For(t)
		pod := wantingGold(f.NewNamespace(), "app")
		f.Create(pod)
		d := drive(f, "", fail)
		noisy := testenv.Annotated(testenv.Node("n1"), "noise", "1")
		if !d.nodeChanged(pod, guest.UpdateAnnotation, plain, noisy) || !d.podChanged(pod) {
			t.Error("a pod with no attempt was not queued")
		}
		d.mustBegin(pod)
		if d.nodeChanged(pod, guest.UpdateAnnotation, plain, noisy) || d.podChanged(pod) {
			t.Error("queued for no reason")
		}
		if !d.nodeChanged(pod, guest.UpdateAnnotation, plain, gold) || !d.podChanged(unannotated(pod)) {
			t.Error("not queued by a change that helps")
		}
		unrelated := func() { d.nodeChanged(pod, guest.UpdateAnnotation, plain, noisy) }
		if got := testing.AllocsPerRun(100, unrelated); got != 0 {
			t.Errorf("an unrelated change cost %v allocations", got)
		}
	})

	t.Run("a hint that fails queues, and one that spins is not asked again", func(t *testing.T) {
		f := shared.For(t)
		pod := wantingGold(f.NewNamespace(), "app")
		f.Create(pod)
		for name, wantCalls := range map[string]int{"trap-in-node-hint": 3, "spin-in-node-hint": 1} {
			d, calls := drive(f, name, fail), 0
			d.podLog.logger = funcr.New(func(_, _ string) { calls++ }, funcr.Options{Verbosity: 5})
			d.mustBegin(pod)
			for range 3 {
				if !d.nodeChanged(pod, guest.Add, nil, gold) {
					t.Errorf("%s: not queued", name)
				}
			}
			if calls != wantCalls {
				t.Errorf("%s: failed %d times, want %d", name, calls, wantCalls)
			}
		}
	})

	t.Run("pods with one plan share the answers for nodes that have not changed", func(t *testing.T) {
		f := shared.For(t)
		d := drive(f, "", fail)
		silver := testenv.Annotated(testenv.Pod("ns", "other"), testenv.AnnotationSelector, "tier=silver")
		calls := &observations{}
		d.metrics.filter.duration = calls
		for i, step := range []struct {
			pod       *v1.Pod
			node      *v1.Node
			fits      bool
			wantCalls int
		}{
			{wantingGold("ns", "first"), gold, true, 1},
			{wantingGold("ns", "replica"), gold, true, 1},
			{silver, gold, false, 2},
			{wantingGold("ns", "after-a-change"), plain, false, 3},
			{wantingGold("ns", "last"), plain, false, 3},
		} {
			reasons, err := d.mustBegin(step.pod).filter(step.node)
			if err != nil || (reasons == nil) != step.fits || calls.count != step.wantCalls {
				t.Errorf("step %d: got %v, %v after %d calls", i, reasons, err, calls.count)
			}
		}
	})

	t.Run("a failure is no answer for the next pod", func(t *testing.T) {
		d := drive(shared.For(t), "trap-in-filter", fail)
		for _, name := range []string{"first", "replica"} {
			if _, err := d.mustBegin(wantingGold("ns", name)).filter(gold); guest.FaultOf(err) != guest.Trap {
				t.Errorf("%s: got %v", name, err)
			}
		}
	})

	t.Run("after an ignored failure in filter the next attempt is without Berth", func(t *testing.T) {
		f := shared.For(t)
		pod := wantingGold(f.NewNamespace(), "app")
		f.Create(pod)
		d := drive(f, "trap-in-filter", ignore)
		if reasons, err := d.mustBegin(pod).filter(plain); reasons != nil || err != nil || !d.wasActivated(pod) {
			t.Errorf("got %v, %v; activated: %v", reasons, err, d.wasActivated(pod))
		}
		if d.mustBegin(pod) != nil || d.mustBegin(pod) == nil {
			t.Error("Berth should be left out of exactly one attempt")
		}
	})
}

type observations struct{ count int }

func (o *observations) Observe(float64) { o.count++ }

func unannotated(pod *v1.Pod) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Annotations = nil
	return pod
}

func TestTheLogIsNotFlooded(t *testing.T) {
	lines := 0
	n := newThrottledLog(funcr.New(func(_, _ string) { lines++ }, funcr.Options{}))
	for i := range 1000 {
		n.say("Warning", testenv.Pod("ns", fmt.Sprint("pod", i)), "the same")
	}
	if lines != 1 {
		t.Errorf("one cause took %d lines", lines)
	}
	for i := range 1000 {
		n.say("Warning", testenv.Pod("ns", "app"), fmt.Sprint(i))
	}
	if lines < logBurst || lines > 500 {
		t.Errorf("1,000 causes took %d lines", lines)
	}
}
