package main

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth.sched/scheduler/internal/testenv"
)

// measureSources times the guest's pre-filter, look-ups included, among few and many volumes and snapshots.
// The scheduler's whole CPU time would not do: its own VolumeBinding scans every volume of a class.
func (c *cluster) measureSources(ctx context.Context, report *report) error {
	few := max(c.volumes, sourceCount)
	steps := []struct {
		among    string
		from, to int
		add      func(ctx context.Context, name, node string) error
	}{
		{fmt.Sprintf("among %d volumes and snapshots", few), sourceCount, few, c.addSnapshot},
		{fmt.Sprintf("among %d volumes and snapshots", 10*few), few, 10 * few, c.addSnapshot},
		// Whether any of them fits can be told only by reading each.
		{fmt.Sprintf("with %d Available volumes too", few), 10 * few, 11 * few, c.addMisfit},
	}
	report.section("sources, resolved in pre-filter")
	var times [][]float64
	for _, step := range steps {
		log.Printf("resolving sources %s", step.among)
		err := testenv.InParallel(ctx, step.to-step.from, func(ctx context.Context, i int) error {
			return step.add(ctx, fmt.Sprintf("other-%d", step.from+i), nodeName(i%c.nodes))
		})
		if err != nil {
			return err
		}
		rounds, err := c.timeResolving(ctx)
		if err != nil {
			return err
		}
		report.show("µs a pod, "+step.among, mean(rounds))
		times = append(times, rounds)
	}
	// A scan would give nearly 10.
	report.judge("growth with volumes and snapshots", paired(times[1], times[0], ratio), 1.25)
	return nil
}

func (c *cluster) addSnapshot(ctx context.Context, name, node string) error {
	volume := testenv.VolumeFor(testenv.Claim(namespace, name), node)
	volume.Labels = map[string]string{keepLabel: ""}
	content, snapshot := testenv.Snapshot(namespace, name, volume)
	// Nothing restores from these, and a status costs a second request.
	delete(content.Object, "status")
	delete(snapshot.Object, "status")
	return c.env.Create(ctx, volume, content, snapshot)
}

// addMisfit adds an Available volume of the copies' class that is too small for them.
func (c *cluster) addMisfit(ctx context.Context, name, node string) error {
	volume := testenv.Volume(name, node)
	volume.Spec.Capacity = testenv.Storage("1Mi")
	return c.env.Create(ctx, volume)
}

// timeResolving returns pre-filter's average microseconds in each round.
func (c *cluster) timeResolving(ctx context.Context) (rounds []float64, err error) {
	err = c.withBerth(ctx, func(scheduler *testenv.Scheduler) error {
		// The first batch warms up.
		for batch := range c.rounds + 1 {
			seconds, err := c.resolve(ctx, scheduler, batch)
			if err != nil {
				return err
			}
			if batch > 0 {
				rounds = append(rounds, 1e6*seconds)
			}
		}
		return nil
	})
	return rounds, err
}

// resolve returns pre-filter's average seconds for pods with a copy. They go one at a time, so that nothing competes
// for a core, and are too large for any node, so that no volume is added.
func (c *cluster) resolve(ctx context.Context, scheduler *testenv.Scheduler, batch int) (float64, error) {
	claims := make([]*corev1.PersistentVolumeClaim, (c.copies+c.rounds-1)/c.rounds)
	for i := range claims {
		claims[i] = copyOf(fmt.Sprintf("resolved-%d-%d", batch, i), i)
	}
	if err := c.createClaims(ctx, claims); err != nil {
		return 0, err
	}
	before, err := scheduler.Metrics(ctx)
	if err != nil {
		return 0, err
	}
	for _, claim := range claims {
		pod := testenv.Pod(namespace, claim.Name, claim.Name)
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("999")}
		if err := c.env.Create(ctx, pod); err != nil {
			return 0, err
		}
		if _, err := c.env.WaitPending(ctx, pod, " 1 Insufficient cpu"); err != nil {
			return 0, err
		}
	}
	after, err := scheduler.Metrics(ctx)
	if err != nil {
		return 0, err
	}
	return average(after.Since(before), "scheduler_berth_hook_duration_seconds", `hook="pre-filter"`)
}
