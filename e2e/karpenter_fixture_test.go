package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berth.sched/e2e/testenv"
)

// Karpenter launches a node in cheapZone unless something tells it otherwise. Each of the empty zones is for one case alone.
const (
	cheapZone, dearZone              = "cheap", "dear"
	emptyZone, emptyZoneForBerthsPod = "empty-1", "empty-2"
	smallMachine, largeMachine       = "small", "large"
	generationLabel, firstGeneration = "example.com/generation", "first"
)

func instanceTypes() []testenv.InstanceType {
	prices := func(lowest float64) map[string]float64 {
		return map[string]float64{cheapZone: lowest, dearZone: lowest + 1, emptyZone: lowest + 1, emptyZoneForBerthsPod: lowest + 1}
	}
	return []testenv.InstanceType{{Name: smallMachine, CPUs: 2, Prices: prices(1)}, {Name: largeMachine, CPUs: 8, Prices: prices(4)}}
}

// poolFixture is a namespace with a class and a NodePool of its own, so that cases can share a cluster. It starts with no node,
// and Karpenter removes none before consolidate is called. A case sets b to its source's node.
type poolFixture struct {
	*repairFixture
	pool *unstructured.Unstructured
}

func newPoolFixture(f *testenv.Fixture) *poolFixture {
	s := &poolFixture{repairFixture: &repairFixture{Fixture: f, name: f.NewNamespace(), class: testenv.Class()}}
	s.class.Name, s.class.Provisioner = s.name, f.Storage.Name
	s.pool = testenv.NodePools.New("", s.name, testenv.Fields{"spec": testenv.Fields{
		"disruption": testenv.Fields{"consolidateAfter": "Never", "budgets": []testenv.Fields{{"nodes": "100%"}}},
		"template": testenv.Fields{
			"metadata": testenv.Fields{"labels": testenv.Fields{siteLabel: s.name, generationLabel: firstGeneration}},
			"spec": testenv.Fields{
				"nodeClassRef": testenv.NodeClassRef, "startupTaints": []corev1.Taint{bootTaint},
				"requirements": []corev1.NodeSelectorRequirement{testenv.OnDemand},
			},
		},
	}})
	f.Create(s.class, s.pool)
	return s
}

// launch has Karpenter add an empty node to the pool, for a pod that is deleted once it has the node.
func (s *poolFixture) launch(zone, instanceType string) *corev1.Node {
	s.T.Helper()
	pod := testenv.Pod(s.name, "seed-"+strings.ToLower(rand.Text()))
	pod.Spec.NodeSelector = map[string]string{siteLabel: s.name, corev1.LabelTopologyZone: zone, corev1.LabelInstanceTypeStable: instanceType}
	s.Create(pod)
	node := s.awaitNodeOf(pod)
	s.Delete(pod)
	return node
}

// launchDraining adds a node with room that a pod must keep off. Its owner's mark keeps Karpenter from removing it.
func (s *poolFixture) launchDraining() *corev1.Node {
	s.T.Helper()
	node := s.launch(dearZone, smallMachine)
	s.Annotate(node, karpenterMark, "true")
	s.Annotate(node, s.name, "yes")
	// The controller has seen the annotation once it has let a pod go there by it.
	witness := selecting(s.name, "witness", s.name+"=yes")
	s.Create(witness)
	s.expectPodOn(node, witness)
	return node
}

func (s *poolFixture) awaitNodeOf(pod *corev1.Pod) *corev1.Node {
	s.T.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.WaitScheduled(pod)}}
	s.Get(node)
	return node
}

// cloneFrom creates the claim "data", whose source is in a place that need have no node.
func (s *poolFixture) cloneFrom(place string) *corev1.PersistentVolumeClaim {
	s.source = s.add(testenv.Claim(s.name, "source"), nil)
	s.Must(s.Storage.Import(s.T.Context(), s.source, place))
	return s.add(testenv.Clone(s.name, "data", "source"), nil)
}

// expectCopyIn waits for the pod to get a node in the place, and checks that its copy was tried nowhere else.
func (s *poolFixture) expectCopyIn(place string, claim *corev1.PersistentVolumeClaim, pod *corev1.Pod) {
	s.T.Helper()
	if node := s.awaitNodeOf(pod); node.Labels[s.Storage.TopologyKey] != place {
		s.T.Fatalf("%s is on %s, which is not in %s", pod.Name, node.Name, place)
	}
	s.CheckCopy(claim, s.source)
	expectCallsOnlyIn(s.Fixture, claim, place)
}

// expectNodeCount counts the pool's NodeClaims, once Karpenter has served a pod that is newer than any of the case's.
func (s *poolFixture) expectNodeCount(want int) {
	s.T.Helper()
	newPoolFixture(s.Fixture).launch(cheapZone, smallMachine)
	own := metav1.ListOptions{LabelSelector: "karpenter.sh/nodepool=" + s.name}
	claims, err := s.Dynamic.Resource(testenv.NodeClaims.Resource()).List(s.T.Context(), own)
	s.Must(err)
	if len(claims.Items) != want {
		s.T.Fatalf("the pool has %d nodes, not %d", len(claims.Items), want)
	}
}

func (s *poolFixture) consolidate() {
	s.Patch(s.pool, testenv.Fields{"spec": testenv.Fields{"disruption": testenv.Fields{"consolidateAfter": "0s"}}})
}

// drift changes the pool's template, so that Karpenter replaces its nodes.
func (s *poolFixture) drift() {
	labels := testenv.Fields{"labels": testenv.Fields{generationLabel: "second"}}
	s.Patch(s.pool, testenv.Fields{"spec": testenv.Fields{"template": testenv.Fields{"metadata": labels}}})
}

// awaitRemoved waits for Karpenter to remove a node. The error has its Events, in which Karpenter says why it does not.
func (s *poolFixture) awaitRemoved(node *corev1.Node) {
	s.T.Helper()
	var stirred time.Time
	s.Eventually("Karpenter to remove "+node.Name, func(ctx context.Context) error {
		// Once Karpenter has found nothing to consolidate, it looks again only when a pod, node or pool changes, or after five
		// minutes. A change to the pool's weight stands in for a real cluster's comings and goings.
		if time.Since(stirred) > 5*time.Second {
			stirred = time.Now()
			if err := s.Env.Patch(ctx, s.pool, testenv.Fields{"spec": testenv.Fields{"weight": s.pool.GetGeneration()%100 + 1}}); err != nil {
				return err
			}
		}
		err := s.Env.Get(ctx, node)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("it is still there, with the Events: %s", s.eventsOf(ctx, node)))
	})
}

func (s *poolFixture) eventsOf(ctx context.Context, node *corev1.Node) string {
	events, err := s.Client.CoreV1().Events("default").List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + node.Name})
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, event := range events.Items {
		fmt.Fprintf(&text, "\n%s: %s", event.Reason, event.Message)
	}
	return text.String()
}

// replicate keeps one pod like this one running, so that an eviction is followed by a new pod.
func (s *poolFixture) replicate(pod *corev1.Pod) {
	labels := map[string]string{"app": pod.Name}
	s.Create(&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: pod.Name}, Spec: appsv1.ReplicaSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: pod.Annotations}, Spec: pod.Spec},
	}})
}

// awaitReplica returns the one pod that replicate keeps, once it is the only one.
func (s *poolFixture) awaitReplica() (pod *corev1.Pod) {
	s.T.Helper()
	s.Eventually("one replica", func(ctx context.Context) error {
		pods, err := s.Client.CoreV1().Pods(s.name).List(ctx, metav1.ListOptions{LabelSelector: "app"})
		if err != nil {
			return err
		}
		if len(pods.Items) != 1 || pods.Items[0].DeletionTimestamp != nil {
			return fmt.Errorf("there are %d, counting any that is being deleted", len(pods.Items))
		}
		pod = &pods.Items[0]
		return nil
	})
	return pod
}
