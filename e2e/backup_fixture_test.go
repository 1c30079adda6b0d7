package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// startBackupGate runs the gate and its webhook until this test or subtest ends.
func startBackupGate(f *testenv.Fixture, flags ...string) {
	f.T.Helper()
	gate, err := f.StartGate(f.T.Context(), flags...)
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

func playBackupCases(t *testing.T, f *testenv.Fixture, cases map[string]func(*backupCase)) {
	var running subtests
	for name, play := range cases {
		running.start(t, name, func(t *testing.T) {
			c := newBackupCase(f.For(t))
			defer c.describeIfFailed()
			play(c)
		})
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

// preferWrongNode has the stock scheduler select a node that does not have the source.
func (app application) preferWrongNode() {
	next := (slices.Index(sourceNodes, app.node) + 1) % len(sourceNodes)
	preferring(app.pod, testenv.Node(sourceNodes[next]))
}

// populatedClaim is the application's claim. Its source is the populator's object of the same name.
func (c *backupCase) populatedClaim(app application, class string, populator testenv.CRD) *corev1.PersistentVolumeClaim {
	claim := testenv.Claim(c.namespace, app.name)
	claim.Spec.StorageClassName = &class
	claim.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: &populator.Group, Kind: populator.Kind, Name: app.name}
	return claim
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
