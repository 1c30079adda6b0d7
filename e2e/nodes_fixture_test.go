package e2e

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth.sched/e2e/testenv"
)

// What the controller writes on nodes.
const (
	ruleLabelPrefix  = "rule.berth.sched/"
	protectionRecord = "berth.sched/protected"
	autoscalerMark   = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	karpenterMark    = "karpenter.sh/do-not-disrupt"
)

// cluster-autoscaler must be given each label to ignore by name, so the names come from a fixed set.
var ruleLabelName = regexp.MustCompile(`^rule\.berth\.sched/([12]?[0-9]|3[01])$`)

func requestingCPU(pod *corev1.Pod, amount string) *corev1.Pod {
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	return pod
}

// fill takes all of a node's CPU with a pod, which it returns.
func (s *repairFixture) fill(node *corev1.Node) *corev1.Pod {
	filler := requestingCPU(testenv.Pod(s.name, "filler-"+string(node.UID)), node.Status.Allocatable.Cpu().String())
	filler.Spec.NodeName = node.Name
	s.Create(filler)
	return filler
}

// rulePod is yet to be created. It has a selector over node annotations, needs some CPU, and keeps to the fixture's nodes.
func (s *repairFixture) rulePod(name, selector string) *corev1.Pod {
	pod := requestingCPU(selecting(s.name, name, selector), "1")
	pod.Spec.NodeSelector = map[string]string{siteLabel: s.name}
	return pod
}

// waitForRoomOnB fills the node b, and starts a pod whose clone only b can make. It returns once b is protected.
func (s *repairFixture) waitForRoomOnB() (claim *corev1.PersistentVolumeClaim, pod, filler *corev1.Pod) {
	s.T.Helper()
	filler, claim, pod = s.fill(s.b), s.clone(nil), requestingCPU(s.pod("app", nil), "1")
	s.Create(pod)
	s.awaitProtected(s.b)
	return claim, pod, filler
}

// awaitRequirements returns what the pod's required node affinity asks of labels, once its gate is lifted.
func (s *repairFixture) awaitRequirements(pod *corev1.Pod) (requirements []corev1.NodeSelectorRequirement) {
	s.T.Helper()
	s.Eventually("the gate of "+pod.Name+" to be lifted", func(ctx context.Context) error {
		if err := s.Env.Get(ctx, pod); err != nil || !testenv.HasGate(pod) {
			return err
		}
		events, err := s.controllerEvents(ctx, pod)
		var said []string
		for _, event := range events {
			said = append(said, event.Reason+": "+event.Message)
		}
		return fmt.Errorf("it is not, and its Events are %q (%v)", said, err)
	})
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		if len(term.MatchFields) > 0 {
			s.T.Fatalf("%s requires %v, for which Karpenter would ignore it", pod.Name, term.MatchFields)
		}
		requirements = append(requirements, term.MatchExpressions...)
	}
	return requirements
}

// awaitRuleLabel returns the name of a rule label, which must be all that the pod requires. The node must have that label
// with one of the values, or lack it if there are none.
func (s *repairFixture) awaitRuleLabel(pod *corev1.Pod, values ...string) string {
	s.T.Helper()
	operator := corev1.NodeSelectorOpIn
	if len(values) == 0 {
		operator = corev1.NodeSelectorOpDoesNotExist
	}
	got := s.awaitRequirements(pod)
	if len(got) != 1 || !ruleLabelName.MatchString(got[0].Key) || got[0].Operator != operator || !slices.Equal(got[0].Values, values) {
		s.T.Fatalf("%s requires %v, not a rule label with %s %v", pod.Name, got, operator, values)
	}
	return got[0].Key
}

// awaitLabel waits for a node's label to have the value, or to be absent if that is empty.
func (s *repairFixture) awaitLabel(node *corev1.Node, key, value string) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("%s to have %s=%q", node.Name, key, value), func(ctx context.Context) error {
		if err := s.Env.Get(ctx, node); err != nil || node.Labels[key] == value {
			return err
		}
		return fmt.Errorf("its labels are %v", node.Labels)
	})
}

// hasExactly tells whether these are all the rule labels, marks and records on the node.
func hasExactly(node *corev1.Node, keys ...string) error {
	got := slices.DeleteFunc(slices.Collect(maps.Keys(node.Labels)), func(key string) bool {
		return !strings.HasPrefix(key, ruleLabelPrefix)
	})
	for _, key := range []string{protectionRecord, autoscalerMark, karpenterMark} {
		if _, has := node.Annotations[key]; has {
			got = append(got, key)
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(keys))) {
		return fmt.Errorf("%s has %v, not %v", node.Name, got, keys)
	}
	return nil
}

func (s *repairFixture) expectExactly(node *corev1.Node, keys ...string) {
	s.T.Helper()
	s.Get(node)
	s.Must(hasExactly(node, keys...))
}

func (s *repairFixture) awaitExactly(node *corev1.Node, keys ...string) {
	s.T.Helper()
	s.Eventually("Berth's labels and marks on "+node.Name, func(ctx context.Context) error {
		if err := s.Env.Get(ctx, node); err != nil {
			return err
		}
		return hasExactly(node, keys...)
	})
}

func (s *repairFixture) awaitProtected(node *corev1.Node) {
	s.T.Helper()
	s.Eventually(node.Name+" to be protected", func(ctx context.Context) error {
		err := s.Env.Get(ctx, node)
		if has := node.Annotations; err == nil && (has[autoscalerMark] != "true" || has[karpenterMark] != "true" || has[protectionRecord] == "") {
			return fmt.Errorf("its annotations are %v", has)
		}
		return err
	})
}

// expectStillGated checks that the pod is held, and so is no reason for an autoscaler to add a node.
func (s *repairFixture) expectStillGated(pod *corev1.Pod) {
	s.T.Helper()
	if s.Get(pod); !testenv.HasGate(pod) {
		s.T.Fatalf("%s has lost its gate, and has the affinity %v", pod.Name, pod.Spec.Affinity)
	}
}

func (s *repairFixture) expectNoVolumeFor(claim *corev1.PersistentVolumeClaim) {
	s.T.Helper()
	s.expectAnnotation(claim, testenv.SelectedNode, "")
	if calls := s.Storage.Calls(testenv.VolumeName(claim)); len(calls) > 0 {
		s.T.Fatalf("the driver was asked for a volume: %v", calls)
	}
}
