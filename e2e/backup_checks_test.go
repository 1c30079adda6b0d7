package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/diff"

	"berth.sched/e2e/driver"
	"berth.sched/e2e/testenv"
)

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

// awaitBerthEvent waits for one of Berth's Events that has these fields, and this text in its message.
func (c *backupCase) awaitBerthEvent(fields, text string) {
	c.T.Helper()
	c.Eventually("an Event with "+fields, func(ctx context.Context) error {
		events, err := c.berthEvents(ctx, fields)
		if err == nil && !slices.ContainsFunc(events, func(event corev1.Event) bool { return strings.Contains(event.Message, text) }) {
			return fmt.Errorf("none of %d says %q", len(events), text)
		}
		return err
	})
}

// awaitHeld waits until the gate holds the application's pod, and says that it waits for this.
func (c *backupCase) awaitHeld(app application, what string) {
	c.T.Helper()
	c.awaitBerthEvent("reason=GateHeld,involvedObject.name="+app.name, what)
}

// awaitNotFound waits until the driver has refused a claim of this name, since its source is on another node.
func (c *backupCase) awaitNotFound(name string) {
	c.T.Helper()
	claim := testenv.Claim(c.namespace, name)
	c.Eventually("the driver to refuse "+name, func(ctx context.Context) error {
		if err := c.Env.Get(ctx, claim); err != nil {
			return err
		}
		calls := c.Storage.Calls(testenv.VolumeName(claim))
		if !slices.ContainsFunc(calls, func(call driver.Call) bool { return call.Code == codes.NotFound }) {
			return fmt.Errorf("its calls are %v", calls)
		}
		return nil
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
