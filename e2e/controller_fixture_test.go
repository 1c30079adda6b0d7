package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/testenv"
)

const (
	repairHistory = "berth.sched/repair-history"
	siteLabel     = "example.com/site"
	// longAgo is past the controller's ten minutes of patience.
	longAgo = 11 * time.Minute
)

// repairFixture is a namespace with a class and two nodes of its own, so that cases can share a cluster. Each node is
// in a zone of its own.
type repairFixture struct {
	*testenv.Fixture
	name  string
	class *storagev1.StorageClass
	a, b  *corev1.Node
	// source is set by addSource.
	source *corev1.PersistentVolumeClaim
}

func newRepairFixture(f *testenv.Fixture) *repairFixture {
	s := &repairFixture{Fixture: f, name: f.NewNamespace(), class: testenv.Class()}
	s.class.Name = s.name
	if f.Storage != nil {
		s.class.Provisioner = f.Storage.Name
	}
	s.a, s.b = testenv.Node(s.name+"-a"), testenv.Node(s.name+"-b")
	for _, node := range []*corev1.Node{s.a, s.b} {
		node.Labels[siteLabel], node.Labels[corev1.LabelTopologyZone] = s.name, zoneOf(node)
	}
	f.Create(s.class)
	if f.Storage == nil {
		f.Create(s.a, s.b)
	} else {
		f.AddNodes(s.a, s.b)
	}
	f.T.Cleanup(func() {
		ctx, own := context.WithoutCancel(f.T.Context()), metav1.ListOptions{LabelSelector: siteLabel + "=" + s.name}
		f.Must(f.DeletePods(ctx, s.name))
		f.Must(f.Client.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, own))
	})
	return s
}

func zoneOf(node *corev1.Node) string {
	return node.Name + "-zone"
}

// add creates a claim of the fixture's class, with a selected node unless that is nil.
func (s *repairFixture) add(claim *corev1.PersistentVolumeClaim, selected *corev1.Node) *corev1.PersistentVolumeClaim {
	claim.Spec.StorageClassName = &s.name
	if selected != nil {
		testenv.Annotated(claim, testenv.SelectedNode, selected.Name)
	}
	s.Create(claim)
	return claim
}

func (s *repairFixture) claim(selected *corev1.Node) *corev1.PersistentVolumeClaim {
	return s.add(testenv.Claim(s.name, "data"), selected)
}

// clone is a claim whose source is on the node b.
func (s *repairFixture) clone(selected *corev1.Node) *corev1.PersistentVolumeClaim {
	s.addSource()
	return s.add(testenv.Clone(s.name, "data", "source"), selected)
}

func (s *repairFixture) addSource() {
	if s.Storage == nil {
		s.Create(testenv.BoundClaim(s.name, "source", s.b.Name))
		return
	}
	s.source = s.add(testenv.Claim(s.name, "source"), nil)
	s.Must(s.Storage.Import(s.T.Context(), s.source, s.b.Labels[s.Storage.TopologyKey]))
}

// pod is yet to be created. It mounts the claim "data", and is pinned unless the node is nil.
func (s *repairFixture) pod(name string, pinned *corev1.Node) *corev1.Pod {
	pod := testenv.Pod(s.name, name, "data")
	pod.Spec.NodeSelector = map[string]string{siteLabel: s.name}
	if pinned != nil {
		pod.Spec.NodeName = pinned.Name
	}
	return pod
}

func (s *repairFixture) availableVolume(suffix string, node *corev1.Node, size string) *corev1.PersistentVolume {
	volume := testenv.Volume(s.name+"-"+suffix, node.Name)
	volume.Spec.StorageClassName, volume.Spec.Capacity = s.name, testenv.Size(size)
	s.Create(volume)
	return volume
}

func (s *repairFixture) replaceClass(edit func(*storagev1.StorageClass)) {
	s.Delete(s.class)
	s.class.ObjectMeta = metav1.ObjectMeta{Name: s.name}
	edit(s.class)
	s.Create(s.class)
}

// report leaves a provisioner's Event: the start of an attempt, or its failure with a gRPC code.
func (s *repairFixture) report(claim *corev1.PersistentVolumeClaim, code string, age time.Duration) {
	s.Create(s.provisionerEvent(claim, code, age))
}

func (s *repairFixture) provisionerEvent(claim *corev1.PersistentVolumeClaim, code string, age time.Duration) *corev1.Event {
	event := testenv.ClaimEvent(claim, "Provisioning", time.Now().Add(-age))
	if code != attemptStarted {
		event.Type, event.Reason = corev1.EventTypeWarning, "ProvisioningFailed"
		event.Message = "failed to provision volume: rpc error: code = " + code + " desc = it did not work"
	}
	return event
}

const attemptStarted = ""

func (s *repairFixture) controllerEvents(ctx context.Context, object testenv.Object) ([]corev1.Event, error) {
	fields := "source=berth-controller,involvedObject.uid=" + string(object.GetUID())
	list, err := s.Client.CoreV1().Events("").List(ctx, metav1.ListOptions{FieldSelector: fields})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// awaitEvent waits for one of the controller's Events, given as in "Warning PinRefused", and returns its message.
func (s *repairFixture) awaitEvent(object testenv.Object, typeAndReason string, texts ...string) (message string) {
	s.T.Helper()
	s.Eventually("the Event "+typeAndReason+" on "+object.GetName(), func(ctx context.Context) error {
		events, err := s.controllerEvents(ctx, object)
		var others []string
		for _, event := range events {
			if event.Type+" "+event.Reason == typeAndReason && testenv.ContainsAll(event.Message, texts...) == nil {
				message = event.Message
				return nil
			}
			others = append(others, event.Reason+": "+event.Message)
		}
		return errors.Join(err, fmt.Errorf("there are only %q", others))
	})
	return message
}

func (s *repairFixture) annotation(object testenv.Object, key string) string {
	s.Get(object)
	return object.GetAnnotations()[key]
}

func (s *repairFixture) expectAnnotation(object testenv.Object, key, want string) {
	s.T.Helper()
	if got := s.annotation(object, key); got != want {
		s.T.Fatalf("%s has %s=%q, not %q", object.GetName(), key, got, want)
	}
}

func (s *repairFixture) awaitPinned(claim *corev1.PersistentVolumeClaim, node *corev1.Node) {
	s.T.Helper()
	s.Eventually("the claim to get the node "+node.Name, func(ctx context.Context) error {
		return errors.Join(s.Env.Get(ctx, claim),
			testenv.ContainsAll(claim.Annotations[testenv.SelectedNode], node.Name))
	})
	s.awaitEvent(claim, "Normal NodeSelected", node.Name)
}

// awaitReleased waits for the node a to be released. A scheduler may have chosen another since.
func (s *repairFixture) awaitReleased(claim *corev1.PersistentVolumeClaim, why ...string) {
	s.T.Helper()
	s.awaitEvent(claim, "Normal NodeReleased", append(why, s.a.Name)...)
	if s.annotation(claim, testenv.SelectedNode) == s.a.Name {
		s.T.Fatal("the claim still has its node")
	}
}

// settle returns once the controller has released a claim that became stuck only now,
// and so has had the time to release any other.
func (s *repairFixture) settle() {
	s.T.Helper()
	witness := testenv.Claim(s.name, "witness-"+strings.ToLower(rand.Text()))
	// A provisioner would hand it back first.
	witness.Spec.StorageClassName = ptr.To("unserved")
	s.Create(testenv.Annotated(witness, testenv.SelectedNode, "never-there"))
	s.awaitEvent(witness, "Normal NodeReleased")
}

// expectKept checks that the claim keeps the node a.
func (s *repairFixture) expectKept(claim *corev1.PersistentVolumeClaim) {
	s.T.Helper()
	s.settle()
	s.expectAnnotation(claim, testenv.SelectedNode, s.a.Name)
	if history := claim.Annotations[repairHistory]; strings.Contains(history, "releases") {
		s.T.Fatalf("the claim was released: %s", history)
	}
}
