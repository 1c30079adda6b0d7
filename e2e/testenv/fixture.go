package testenv

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// Fixture is an Env for a test. Its methods take no context, and fail the test in place of returning an error.
// The originals are on the field Env.
type Fixture struct {
	*Env
	T testing.TB
	// Storage is set by StartStorage.
	Storage *Storage
}

// New starts a control plane that stops with the test, and shows the logs if the test fails.
func New(t testing.TB, options Options) *Fixture {
	t.Helper()
	env, err := Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the end of each log:\n" + env.Logs())
		}
		env.Stop()
	})
	return &Fixture{Env: env, T: t}
}

// For shares the control plane and the storage with a subtest.
func (f *Fixture) For(t testing.TB) *Fixture {
	return &Fixture{Env: f.Env, T: t, Storage: f.Storage}
}

// Must fails the test on an error.
func (f *Fixture) Must(err error) {
	f.T.Helper()
	if err != nil {
		f.T.Fatal(err)
	}
}

// Path unwraps the result of Dist, Guest, WriteFile and their like.
func (f *Fixture) Path(path string, err error) string {
	f.T.Helper()
	f.Must(err)
	return path
}

var namespaces atomic.Int64

// NewNamespace creates a namespace and returns its name, which also suits as a prefix for cluster-scoped objects.
func (f *Fixture) NewNamespace() string {
	f.T.Helper()
	name := fmt.Sprintf("ns%d", namespaces.Add(1))
	f.Create(Namespace(name))
	return name
}

// Create is Env.Create.
func (f *Fixture) Create(objects ...Object) {
	f.T.Helper()
	f.Must(f.Env.Create(f.T.Context(), objects...))
}

// Get is Env.Get.
func (f *Fixture) Get(object Object) {
	f.T.Helper()
	f.Must(f.Env.Get(f.T.Context(), object))
}

// Patch is Env.Patch.
func (f *Fixture) Patch(object Object, patch Fields, subresource ...string) {
	f.T.Helper()
	f.Must(f.Env.Patch(f.T.Context(), object, patch, subresource...))
}

// Annotate is Env.Annotate.
func (f *Fixture) Annotate(object Object, key string, value any) {
	f.T.Helper()
	f.Must(f.Env.Annotate(f.T.Context(), object, key, value))
}

// Delete is Env.Delete. It also works in a clean-up function.
func (f *Fixture) Delete(objects ...Object) {
	f.T.Helper()
	f.Must(f.Env.Delete(context.WithoutCancel(f.T.Context()), objects...))
}

// Eventually is the function of that name. Let check return its errors, not fail the test.
func (f *Fixture) Eventually(what string, check func(context.Context) error) {
	f.T.Helper()
	f.Must(Eventually(f.T.Context(), what, check))
}

// WaitScheduled is Env.WaitScheduled.
func (f *Fixture) WaitScheduled(pod *corev1.Pod) string {
	f.T.Helper()
	node, err := f.Env.WaitScheduled(f.T.Context(), pod)
	f.Must(err)
	return node
}

// WaitPending is Env.WaitPending.
func (f *Fixture) WaitPending(pod *corev1.Pod, texts ...string) string {
	f.T.Helper()
	message, err := f.Env.WaitPending(f.T.Context(), pod, texts...)
	f.Must(err)
	return message
}

// StartScheduler is Env.StartScheduler. The scheduler ends with this test or subtest.
func (f *Fixture) StartScheduler(options SchedulerOptions) *Scheduler {
	f.T.Helper()
	scheduler, err := f.Env.StartScheduler(f.T.Context(), options)
	f.Must(err)
	f.T.Cleanup(scheduler.Kill)
	return scheduler
}

// Metrics is Scheduler.Metrics.
func (f *Fixture) Metrics(scheduler *Scheduler) Metrics {
	f.T.Helper()
	metrics, err := scheduler.Metrics(f.T.Context())
	f.Must(err)
	return metrics
}

// Run is Env.Run. The process ends with this test or subtest.
func (f *Fixture) Run(command Command) *Process {
	f.T.Helper()
	process, err := f.Env.Run(command)
	f.Must(err)
	f.T.Cleanup(process.Kill)
	return process
}

// Exec is Env.Exec.
func (f *Fixture) Exec(command Command) Result {
	f.T.Helper()
	result, err := f.Env.Exec(f.T.Context(), command)
	f.Must(err)
	return result
}

// Berth runs the built berth command to its end.
func (f *Fixture) Berth(args ...string) Result {
	f.T.Helper()
	return f.Exec(Command{Program: f.Path(Dist("berth")), Args: args})
}

// Kubectl runs kubectl as the administrator, and returns what it printed. It must succeed.
func (f *Fixture) Kubectl(args ...string) string {
	f.T.Helper()
	result := f.Exec(Command{Program: "kubectl", Args: args})
	if result.ExitCode != 0 {
		f.T.Fatalf("kubectl %v: %s", args, result.Stderr)
	}
	return result.Stdout
}
