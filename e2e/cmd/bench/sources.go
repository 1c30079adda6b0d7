package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth.sched/e2e/testenv"
)

const (
	// sourceClusters is how many measureSources takes.
	sourceClusters = 2
	resolvedPods   = 30
)

// measureSources times the guest's pre-filter, look-ups included, among few and many volumes and snapshots.
// The scheduler's whole CPU time would not do: its own VolumeBinding scans every volume of a class.
func measureSources(ctx context.Context, clusters []*cluster, report *report) error {
	few, many := clusters[0], clusters[1]
	count := max(few.volumes, sourceCount)
	err := errors.Join(
		few.addSnapshots(ctx, count-sourceCount, true),
		many.addSnapshots(ctx, 10*count-sourceCount, true),
	)
	if err != nil {
		return err
	}
	schedulers, times := make([]*testenv.Scheduler, len(clusters)), make([][]float64, len(clusters))
	for i, c := range clusters {
		if schedulers[i], err = c.startScheduler(ctx, berth); err != nil {
			return err
		}
	}
	// The first round warms up.
	for round := range few.rounds + 1 {
		for i, c := range clusters {
			seconds, err := c.resolve(ctx, schedulers[i], round, 1)
			if err != nil {
				return err
			}
			if round > 0 {
				times[i] = append(times[i], 1e6*seconds)
			}
		}
	}
	report.section("sources, resolved in pre-filter, %d pods a round", resolvedPods)
	report.show(fmt.Sprintf("µs a pod, among %d volumes and snapshots", count), mean(times[0]))
	report.show(fmt.Sprintf("µs a pod, among %d volumes and snapshots", 10*count), mean(times[1]))
	// A scan would give nearly 10.
	report.judge("growth", paired(times[1], times[0], ratio), 1.25)
	return nil
}

// resolve returns pre-filter's average seconds for pods with a copy. They go one at a time, so that nothing competes
// for a core, and are too large for any node, so that no volume is added. The scheduler must try so many nodes.
func (c *cluster) resolve(ctx context.Context, scheduler *testenv.Scheduler, round, nodes int) (float64, error) {
	claims := make([]*corev1.PersistentVolumeClaim, resolvedPods)
	for i := range claims {
		claims[i] = copyOf(fmt.Sprintf("resolved-%d-%d", round, i), i)
	}
	if err := c.createClaims(ctx, claims); err != nil {
		return 0, err
	}
	before, err := scheduler.Metrics(ctx)
	if err != nil {
		return 0, err
	}
	for _, claim := range claims {
		pod := tooLarge(testenv.Pod(namespace, claim.Name, claim.Name))
		if err := c.env.Create(ctx, pod); err != nil {
			return 0, err
		}
		if _, err := c.env.WaitPending(ctx, pod, fmt.Sprintf(" %d Insufficient cpu", nodes)); err != nil {
			return 0, err
		}
	}
	after, err := scheduler.Metrics(ctx)
	if err != nil {
		return 0, err
	}
	return average(after.Since(before), hookDuration, `hook="pre-filter"`)
}

func tooLarge(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("999")}
	return pod
}
