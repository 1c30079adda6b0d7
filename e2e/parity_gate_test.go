package e2e

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

var (
	madeOn = regexp.MustCompile(`is being made on (\S+)`)
	// overlooked matches what the gate checks and the scheduler does not.
	overlooked = regexp.MustCompile(`does not have the driver|claims together|matchFields`)
)

// checkGateParity creates one pod of each cluster again with the gate, and compares what becomes of it with want. More
// pods would get in each other's way, since the gate counts its earlier choices.
func checkGateParity(f *testenv.Fixture, clusters []*randomCluster, want map[string][]string) {
	pods := make([]*corev1.Pod, len(clusters))
	f.Must(testenv.InParallel(f.T.Context(), len(clusters), func(ctx context.Context, i int) error {
		// As they were written: the API server refuses the selectors that it has merged matchLabelKeys into.
		written := newRandomCluster(clusters[i].seed).pending
		isPlaceable := func(pod *corev1.Pod) bool { return len(want[pod.Namespace+"/"+pod.Name]) > 0 }
		pods[i] = written[max(0, slices.IndexFunc(written, func(pod *corev1.Pod) bool {
			return len(pod.Spec.Volumes) > 0 && isPlaceable(pod) == (i%4 > 0)
		}))]
		for _, pod := range written {
			if err := f.Env.Delete(ctx, pod.DeepCopy()); err != nil {
				return err
			}
		}
		return f.Env.Create(ctx, testenv.Gated(pods[i]))
	}))
	// Without the right to patch nodes, the gate lists them. A label would go on the nodes of every cluster.
	kubeconfig := controllerRights(f, "gate")
	f.Must(f.Grant(f.T.Context(), "gate", testenv.Rule("", "pods", "patch"), testenv.Rule("", "persistentvolumeclaims", "get")))
	controller := startController(f, "--gate", "--kubeconfig="+kubeconfig, "--disable=pin,reject,release,retry,remember,wake,provision,redirect")
	events, selecting, lifted := map[string]corev1.Event{}, map[string]bool{}, 0
	f.Eventually("an Event for each pod", func(ctx context.Context) error {
		list, err := f.Client.CoreV1().Events("").List(ctx, metav1.ListOptions{FieldSelector: "source=berth-controller"})
		if err != nil {
			return err
		}
		for _, event := range list.Items {
			if strings.HasPrefix(event.Reason, "Gate") {
				events[event.Namespace+"/"+event.InvolvedObject.Name] = event
			}
			selecting[event.Namespace] = selecting[event.Namespace] || event.Reason == "NodeSelected"
		}
		if len(events) < len(pods) {
			return fmt.Errorf("%d of %d have one", len(events), len(pods))
		}
		return nil
	})
	controller.Kill()
	for _, event := range events {
		if event.Reason == "GateLifted" {
			lifted++
		}
	}

	offers, outcomes := recordOffers(f, true, lifted), map[string]int{}
	for pod, event := range events {
		got, node := offers[pod], madeOn.FindStringSubmatch(event.Message)
		isWithin := !slices.ContainsFunc(got, func(node string) bool { return !slices.Contains(want[pod], node) })
		switch {
		case node != nil && !selecting[event.Namespace]:
			outcomes["its copy had a node already"]++
		case node != nil && (slices.Contains(want[pod], node[1]) || len(want[pod]) == 0):
			outcomes["a node was selected"]++
		case node == nil && event.Reason != "GateFailed" && slices.Equal(got, want[pod]):
			outcomes["equal, after "+event.Reason]++
		case isWithin && strings.Contains(event.Message, "subset"):
			outcomes["a subset"]++
		case event.Reason == "GateHeld" && overlooked.MatchString(event.Message):
			outcomes["held for what the scheduler overlooks"]++
		default:
			f.T.Errorf("%s\nberth-scheduler: %v\nthe gate:        %v %s", pod, want[pod], got, event.Message)
		}
	}
	if f.T.Log(outcomes); len(clusters) >= 200 && min(outcomes["a node was selected"], outcomes["equal, after GateLifted"]) < 10 {
		f.T.Error("the clusters are too alike")
	}
}
