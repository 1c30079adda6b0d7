package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/testenv"
)

// immediateClassName is the class that a backup cluster has beside testenv.ClassName, on the same driver.
const immediateClassName = "immediate"

// sourceNodes each hold one source of a case, so that chance alone places a case rightly once in 27 times.
var sourceNodes = []string{"n1", "n2", "n3"}

// startBackupCluster starts what a backup tool needs, with the stock scheduler and node-local storage, but without
// Berth. It installs the CRDs of the tool's API group.
func startBackupCluster(t testing.TB, group string, nodes ...string) *testenv.Fixture {
	f := testenv.New(t, testenv.Options{InUseProtection: true, Controllers: []string{"job", "garbagecollector"}})
	// The garbage collector is slow to notice a CRD that comes after it has started.
	f.Must(f.InstallReleasedCRDs(t.Context(), group))
	f.StartStorage(testenv.StorageOptions{})
	f.Must(f.Storage.StartSnapshots(t.Context()))
	for _, name := range nodes {
		node := testenv.Node(name)
		node.Labels[corev1.LabelOSStable] = "linux"
		f.AddNodes(node)
	}
	class := testenv.Class()
	class.Name, class.VolumeBindingMode = immediateClassName, ptr.To(storagev1.VolumeBindingImmediate)
	f.Create(testenv.Class(), class)
	f.StartScheduler(testenv.SchedulerOptions{Stock: true, Flags: []string{testenv.NoFlush}})
	return f
}

// healthyGrace is short enough for a false Warning to come within a case. With a much shorter one, Berth would rightly
// warn of a provisioner that is slow to report on a busy machine.
const healthyGrace = "10s"

// startBackupGate runs the gate and its webhook until this test or subtest ends.
func startBackupGate(f *testenv.Fixture, grace string) {
	f.T.Helper()
	gate, err := f.StartGate(f.T.Context(), "--grace="+grace)
	f.Must(err)
	f.T.Cleanup(func() {
		gate.Kill()
		f.Delete(&admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: testenv.WebhookName}})
	})
}

// backupCase is a subtest with a namespace of its own in a backup cluster.
type backupCase struct {
	*testenv.Fixture
	namespace string
}

func newBackupCase(f *testenv.Fixture) *backupCase {
	return &backupCase{f, f.NewNamespace()}
}

// playBackupCases runs all the cases at once. They mostly wait, and t.Parallel would run only one for each core.
func playBackupCases(t *testing.T, f *testenv.Fixture, cases map[string]func(*backupCase)) {
	var running sync.WaitGroup
	for name, play := range cases {
		running.Add(1)
		go func() {
			defer running.Done()
			t.Run(name, func(t *testing.T) {
				c := newBackupCase(f.For(t))
				defer c.describeIfFailed()
				play(c)
			})
		}()
	}
	running.Wait()
}

func (c *backupCase) describeIfFailed() {
	if c.T.Failed() {
		c.T.Log("\n" + c.Kubectl("get", "pods,pvc,volumesnapshots", "--output=wide", "--namespace", c.namespace) +
			c.Kubectl("events", "--namespace", c.namespace))
	}
}

// application is a pod and its claim, which share a name.
type application struct {
	name string
	// node has the source of the claim's data.
	node string
	// data is what the claim must hold.
	data string
	// pod is as its owner wrote it. Create a copy, which the API server's answer may overwrite.
	pod *corev1.Pod
}

func (c *backupCase) newApplication(node, data string) application {
	name := "app-" + node
	return application{name: name, node: node, data: data, pod: testenv.Pod(c.namespace, name, name)}
}

// importSource creates a claim in the class, with data of its own on the node. Unlike Fixture.Source it creates the
// volume first, since an Immediate class would otherwise provision an empty one.
func (c *backupCase) importSource(name, class, node string) *corev1.PersistentVolumeClaim {
	c.T.Helper()
	claim := testenv.Claim(c.namespace, name)
	claim.Spec.StorageClassName = &class
	volume := testenv.VolumeFor(claim, node)
	c.Create(volume)
	c.Eventually("the volume controller to see "+volume.Name, func(ctx context.Context) error {
		if err := c.Env.Get(ctx, volume); err != nil || volume.Status.Phase == corev1.VolumeAvailable {
			return err
		}
		return fmt.Errorf("it is %s", volume.Status.Phase)
	})
	c.Create(claim)
	c.Must(c.Storage.Write(c.WaitBound(claim).Spec.CSI.VolumeHandle, []byte(testenv.DataOf(claim))))
	return claim
}

// expectRunning waits for the application to run with its data and with the spec that its owner wrote. It returns the
// pod's node.
func (c *backupCase) expectRunning(app application) string {
	c.T.Helper()
	pod := app.pod.DeepCopy()
	c.WaitRunning(pod)
	volume := c.WaitBound(testenv.Claim(c.namespace, app.name))
	if data, err := c.Storage.Read(volume.Spec.CSI.VolumeHandle); err != nil || string(data) != app.data {
		c.T.Errorf("%s holds %q, not %q: %v", app.name, data, app.data, err)
	}
	c.expectUntouched(pod, app.pod)
	return pod.Spec.NodeName
}

// expectAtSource is expectRunning on the source's node.
func (c *backupCase) expectAtSource(app application) {
	c.T.Helper()
	if node := c.expectRunning(app); node != app.node {
		c.T.Errorf("%s runs on %s, not %s", app.name, node, app.node)
	}
}

// expectRightFirstTime is expectAtSource, and fails if a repair had to make up for an attempt on another node.
func (c *backupCase) expectRightFirstTime(app application) {
	c.T.Helper()
	c.expectAtSource(app)
	c.expectMadeOnlyOn(app.node, c.WaitBound(testenv.Claim(c.namespace, app.name)).Name)
}

// expectHealthyCopies is expectRightFirstTime for each application, with no Warning from Berth.
func (c *backupCase) expectHealthyCopies(apps []application) {
	c.T.Helper()
	for _, app := range apps {
		c.expectRightFirstTime(app)
	}
	c.expectNoWarnings()
}

// expectImmediateCopies is expectHealthyCopies for an Immediate class. Its provisioner waits for nobody, so it may have
// tried once before Berth saw the source.
func (c *backupCase) expectImmediateCopies(apps []application) {
	c.T.Helper()
	for _, app := range apps {
		c.expectAtSource(app)
	}
	c.expectNoWarnings()
}

// expectMadeOnlyOn takes a volume's name, not its claim, since a populator makes the volume for another claim.
func (c *backupCase) expectMadeOnlyOn(node, volume string) {
	c.T.Helper()
	calls := c.Storage.Calls(volume)
	if len(calls) == 0 {
		c.T.Errorf("the driver was never asked for %s", volume)
	}
	for _, call := range calls {
		if call.Place != node {
			c.T.Errorf("the driver was asked for %s on %s, not %s", volume, call.Place, node)
		}
	}
}

func (c *backupCase) expectUntouched(pod, written *corev1.Pod) {
	c.T.Helper()
	// A dry run fills in the API server's defaults. Berth's webhook leaves alone a pod that has a node.
	want := written.DeepCopy()
	want.Name, want.Spec.NodeName = "defaults", pod.Spec.NodeName
	want, err := c.DryRun(c.T.Context(), want)
	c.Must(err)
	if want.Spec.Affinity = written.Spec.Affinity; !equality.Semantic.DeepEqual(pod.Spec, want.Spec) {
		c.T.Errorf("the spec of %s is not its owner's:\n%s", pod.Name, diff.Diff(want.Spec, pod.Spec))
	}
	for key, value := range pod.Annotations {
		if strings.Contains(key, "berth.sched/") {
			c.T.Errorf("%s has the annotation %s=%s", pod.Name, key, value)
		}
	}
}

func (c *backupCase) berthEvents(ctx context.Context, fields string) ([]corev1.Event, error) {
	options := metav1.ListOptions{FieldSelector: "source=berth-controller," + fields}
	events, err := c.Client.CoreV1().Events(c.namespace).List(ctx, options)
	return events.Items, err
}

// awaitHeld waits until the gate has judged the application's pod, and holds it.
func (c *backupCase) awaitHeld(app application) {
	c.T.Helper()
	c.Eventually("the gate to hold "+app.name, func(ctx context.Context) error {
		events, err := c.berthEvents(ctx, "reason=GateHeld,involvedObject.name="+app.name)
		if err == nil && len(events) == 0 {
			return fmt.Errorf("%s has no Event GateHeld", app.name)
		}
		return err
	})
}

func (c *backupCase) expectNoWarnings() {
	c.T.Helper()
	warnings, err := c.berthEvents(c.T.Context(), "type=Warning")
	c.Must(err)
	for _, warning := range warnings {
		about := warning.InvolvedObject
		c.T.Errorf("Berth warned of %s %s: %s: %s", about.Kind, about.Name, warning.Reason, warning.Message)
	}
}

// awaitStatus refreshes a tool's object until a field of its status has this value.
func (c *backupCase) awaitStatus(object *unstructured.Unstructured, field, want string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%s %s to have the %s %s", object.GetKind(), object.GetName(), field, want), func(ctx context.Context) error {
		if err := c.Env.Get(ctx, object); err != nil || statusOf(object, field) == want {
			return err
		}
		err := fmt.Errorf("its status is %v", object.Object["status"])
		if strings.Contains(statusOf(object, "phase"), "Failed") {
			return testenv.GiveUp(err)
		}
		return err
	})
}

func statusOf(object *unstructured.Unstructured, field string) string {
	value, _, _ := unstructured.NestedString(object.Object, "status", field)
	return value
}

// expectOnlyLoopback fails unless the tool runs, and listens at this address and no other.
func expectOnlyLoopback(f *testenv.Fixture, tool *testenv.Process, address string) {
	f.T.Helper()
	listeners, err := tool.Listeners()
	f.Must(err)
	if len(listeners) != 1 || listeners[0].String() != address || !listeners[0].Addr().IsLoopback() {
		f.T.Fatalf("%s listens at %v, not only at %s", tool.Name, listeners, address)
	}
}

// startTool runs a backup tool until the test ends, and gives it a loopback address for the flag. It checks where the
// tool listens once it serves the path there, and again at the end, when the tool has long started all its servers.
func startTool(f *testenv.Fixture, command testenv.Command, addressFlag, path string) {
	f.T.Helper()
	ports, err := testenv.FreePorts(1)
	f.Must(err)
	address := testenv.Address(ports[0])
	command.Args = append(command.Args, addressFlag+"="+address)
	// The tools would otherwise read the user's settings, and leave files behind.
	command.Env = append(command.Env, "HOME="+f.Dir, "TMPDIR="+f.Dir)
	tool := f.Run(command)
	f.Must(tool.WaitForURL(f.T.Context(), "http://"+address+path))
	expectOnlyLoopback(f, tool, address)
	f.T.Cleanup(func() { expectOnlyLoopback(f, tool, address) })
}
