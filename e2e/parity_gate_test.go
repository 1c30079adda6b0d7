package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

// checkGateParity creates each pod again with the gate, and compares the stock scheduler's nodes for it with want.
func checkGateParity(f *testenv.Fixture, clusters []*randomCluster, want map[string][]string) {
	var pods []*corev1.Pod
	for _, cluster := range clusters {
		// As they were written: the API server refuses the selectors that it has merged matchLabelKeys into.
		written := newRandomCluster(cluster.seed)
		for _, pod := range written.pending {
			if written.hasCopyBesideFreeVolume(pod) {
				f.Delete(pod)
			} else {
				pods = append(pods, pod)
			}
		}
	}
	f.Must(testenv.InParallel(f.T.Context(), len(pods), func(ctx context.Context, i int) error {
		if err := f.Env.Delete(ctx, pods[i].DeepCopy()); err != nil {
			return err
		}
		return f.Env.Create(ctx, testenv.Gated(pods[i]))
	}))
	controller := startController(f, "--gate", "--disable=pin,reject,release,retry,remember,wake,provision,redirect")
	events, lifted := map[string]corev1.Event{}, 0
	f.Eventually("an Event for each pod", func(ctx context.Context) error {
		list, err := f.Client.CoreV1().Events("").List(ctx,
			metav1.ListOptions{FieldSelector: "source=berth-controller,involvedObject.kind=Pod"})
		if err != nil {
			return err
		}
		for _, event := range list.Items {
			if strings.HasPrefix(event.Reason, "Gate") {
				events[event.Namespace+"/"+event.InvolvedObject.Name] = event
			}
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
		got := offers[pod]
		isWithin := !slices.ContainsFunc(got, func(node string) bool { return !slices.Contains(want[pod], node) })
		isSubset := len(got) < len(want[pod])
		switch {
		case event.Reason == "GateFailed" || !isWithin || isSubset && !strings.Contains(event.Message, "subset"):
			f.T.Errorf("%s\nberth-scheduler: %v\nthe gate:        %v %s", pod, want[pod], got, event.Message)
		case isSubset:
			outcomes["a subset"]++
		default:
			outcomes["equal, after "+event.Reason]++
		}
	}
	f.T.Log(outcomes)
}

// hasCopyBesideFreeVolume finds the pods whose gate stays until a copy is made, which nothing here would do.
// TestACopyIsAlwaysMade has those.
func (c *randomCluster) hasCopyBesideFreeVolume(pod *corev1.Pod) bool {
	hasFreeVolume := map[string]bool{}
	for _, object := range c.objects {
		volume, ok := object.(*corev1.PersistentVolume)
		if ok && volume.Spec.ClaimRef == nil && volume.Status.Phase == corev1.VolumeAvailable {
			hasFreeVolume[volume.Spec.StorageClassName] = true
		}
	}
	return slices.ContainsFunc(c.objects, func(object testenv.Object) bool {
		claim, ok := object.(*corev1.PersistentVolumeClaim)
		if !ok || claim.Spec.DataSource == nil && claim.Spec.DataSourceRef == nil {
			return false
		}
		isMounted := slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
			source := volume.PersistentVolumeClaim
			return source != nil && source.ClaimName == claim.Name || claim.Name == pod.Name+"-"+volume.Name
		})
		return isMounted && hasFreeVolume[*claim.Spec.StorageClassName]
	})
}
