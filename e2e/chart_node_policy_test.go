package e2e

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth.sched/e2e/testenv"
)

// checkNodePolicy patches two nodes of its own as one of the chart's accounts. One node has no field that could be absent,
// and the other has every one. The patches are dry runs, so that a running controller has nothing to undo.
func checkNodePolicy(f *testenv.Fixture, account string) {
	client := chartClient(f, account)
	patch := func(ctx context.Context, node *corev1.Node, change testenv.Fields, subresource ...string) error {
		body, err := json.Marshal(change)
		f.Must(err)
		dryRun := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
		_, err = client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, body, dryRun, subresource...)
		return err
	}

	const foreign, ruleLabel = "example.com/team", ruleLabelPrefix + "31"
	owner := func(name string) []metav1.OwnerReference {
		return []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Machine", Name: name, UID: types.UID(name)}}
	}
	bare := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: account + "-bare"}}
	dressed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: account + "-dressed", Finalizers: []string{foreign}, OwnerReferences: owner("first"),
			Labels: map[string]string{foreign: "a"}, Annotations: map[string]string{foreign: "a", karpenterMark: "true"},
		},
		Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: foreign, Effect: corev1.TaintEffectNoSchedule}}},
	}
	f.Create(bare, dressed)
	defer func() {
		f.Patch(dressed, testenv.Fields{"metadata": testenv.Fields{"finalizers": nil}})
		f.Delete(bare, dressed)
	}()

	metadata := func(field string, value any) testenv.Fields {
		return testenv.Fields{"metadata": testenv.Fields{field: value}}
	}
	spec := func(field string, value any) testenv.Fields {
		return testenv.Fields{"spec": testenv.Fields{field: value}}
	}
	// An expression that fails to evaluate also denies the request, so the message must be the rule's own.
	denied := func(ctx context.Context, node *corev1.Node, change testenv.Fields, message string) error {
		err := patch(ctx, node, change)
		if !apierrors.IsForbidden(err) {
			return fmt.Errorf("%v on %s is not forbidden: %v", change, node.Name, err)
		}
		return testenv.ContainsAll(err.Error(), "ValidatingAdmissionPolicy '"+account+"'", "Berth may", message)
	}
	f.Eventually("the policy to take effect", func(ctx context.Context) error {
		return denied(ctx, bare, spec("unschedulable", true), "spec")
	})

	for _, c := range []struct {
		change  testenv.Fields
		message string
		// isRemoval marks a change that does nothing to the bare node.
		isRemoval bool
	}{
		{spec("unschedulable", true), "spec", false},
		{spec("taints", []corev1.Taint{{Key: foreign, Effect: corev1.TaintEffectNoExecute}}), "spec", false},
		{spec("taints", nil), "spec", true},
		{spec("providerID", "example://other"), "spec", false},
		{metadata("labels", testenv.Fields{foreign: "b"}), "labels", false},
		{metadata("labels", testenv.Fields{foreign: nil}), "labels", true},
		{metadata("labels", nil), "labels", true},
		{metadata("labels", testenv.Fields{ruleLabel: "fails", corev1.LabelTopologyZone: ""}), "labels", false},
		{metadata("labels", testenv.Fields{"rule.berth.sched.example.com/0": "fails"}), "labels", false},
		{metadata("labels", testenv.Fields{karpenterMark: "true"}), "labels", false},
		{metadata("annotations", testenv.Fields{foreign: "b"}), "annotations", false},
		{metadata("annotations", testenv.Fields{foreign: nil}), "annotations", true},
		{metadata("annotations", nil), "annotations", true},
		{metadata("annotations", testenv.Fields{protectionRecord: "{}", "berth.sched/other": ""}), "annotations", false},
		{metadata("annotations", testenv.Fields{ruleLabel: "fails"}), "annotations", false},
		{metadata("finalizers", []string{"example.com/other"}), "finalizers", false},
		{metadata("finalizers", nil), "finalizers", true},
		{metadata("ownerReferences", owner("second")), "owners", false},
		{metadata("ownerReferences", nil), "owners", true},
		{metadata("generateName", "other-"), "generateName", false},
	} {
		for _, node := range []*corev1.Node{bare, dressed} {
			if c.isRemoval && node == bare {
				continue
			}
			if err := denied(f.T.Context(), node, c.change, c.message); err != nil {
				f.T.Error(err)
			}
		}
	}

	for _, node := range []*corev1.Node{bare, dressed} {
		for _, change := range []testenv.Fields{
			metadata("labels", testenv.Fields{ruleLabel: "fails"}),
			metadata("annotations", testenv.Fields{protectionRecord: "{}", autoscalerMark: "true", karpenterMark: "true"}),
			metadata("annotations", testenv.Fields{karpenterMark: nil}),
		} {
			if err := patch(f.T.Context(), node, change); err != nil {
				f.T.Errorf("%v on %s is refused: %v", change, node.Name, err)
			}
		}
	}
	// A node's labels can also be changed through its status, which the policy does not match.
	if err := patch(f.T.Context(), bare, metadata("labels", testenv.Fields{foreign: "b"}), "status"); !apierrors.IsForbidden(err) {
		f.T.Errorf("a patch of the status is not forbidden: %v", err)
	}
	awaitDenied(f, account, "create nodes", "update nodes", "delete nodes")
	// The policy leaves other users alone.
	f.Patch(bare, spec("unschedulable", true))
}
