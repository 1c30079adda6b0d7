package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth.sched/scheduler/internal/testenv"
)

// The scheduler publishes the timings of hints once a second. It drops any beyond 1,000, so a total has to come from
// their average.
const hintsPublished = 1200 * time.Millisecond

// average is the mean of a histogram's observations, in seconds.
func average(metrics testenv.Metrics, histogram string, labels ...string) (float64, error) {
	count := metrics.Sum(histogram+"_count", labels...)
	if count == 0 {
		return 0, fmt.Errorf("%s%v has no new observation", histogram, labels)
	}
	return metrics.Sum(histogram+"_sum", labels...) / count, nil
}

// measureHints times a change to a node annotation that no parked pod reads.
func (b *bench) measureHints(ctx context.Context) error {
	log.Printf("parking %d pods", b.parked)
	return b.withScheduler(ctx, berth, func(scheduler *testenv.Scheduler) error {
		pods := make([]*corev1.Pod, b.parked)
		for i := range pods {
			// No two selectors are alike, so that no answer can be reused.
			selector := fmt.Sprintf("%s=wanted-%d", tierKey, i)
			pods[i] = testenv.Pod(namespace, fmt.Sprintf("parked-%d", i))
			testenv.Annotated(pods[i], testenv.AnnotationSelector, selector)
		}
		if err := b.createPods(ctx, pods); err != nil {
			return err
		}
		// Each of these pods is tried on every node.
		patient, cancel := context.WithTimeout(ctx, 5*testenv.Timeout)
		defer cancel()
		first, err := scheduler.WaitParked(patient, b.parked)
		if err != nil {
			return err
		}
		// Parking the pods filled the buffer of timings.
		time.Sleep(2 * hintsPublished)
		var hints, events []float64
		for round := range b.rounds {
			hint, event, err := b.changeAnnotation(ctx, scheduler, round)
			if err != nil {
				return err
			}
			hints, events = append(hints, 1000*hint*float64(b.parked)), append(events, 1000*event)
		}
		last, err := scheduler.WaitParked(ctx, b.parked)
		if err != nil {
			return err
		}
		b.report.section("hints, for an unrelated node annotation with %d pods parked", b.parked)
		b.report.judge("attempts", exactly(float64(last.Since(first).Attempts())), 0)
		b.report.judge("Berth's hints in all, ms", mean(hints), 5)
		b.report.show("the queue's whole work on the change, ms", mean(events))
		return nil
	})
}

// changeAnnotation returns the seconds that one hint took on average, and that the whole event took.
func (b *bench) changeAnnotation(
	ctx context.Context, scheduler *testenv.Scheduler, round int,
) (hint, event float64, err error) {
	const label = `event="NodeUpdateNodeAnnotation"`
	before, err := scheduler.Metrics(ctx)
	if err != nil {
		return 0, 0, err
	}
	if _, err := waitIdle(ctx, scheduler); err != nil {
		return 0, 0, err
	}
	if err := b.env.Annotate(ctx, testenv.Node(nodeName(0)), "example.com/heartbeat", strconv.Itoa(round)); err != nil {
		return 0, 0, err
	}
	err = testenv.Eventually(ctx, "the hints to be counted", func(ctx context.Context) error {
		// Asking sooner would disturb the hints.
		time.Sleep(hintsPublished)
		after, err := scheduler.Metrics(ctx)
		if err != nil {
			return err
		}
		growth := after.Since(before)
		var hintErr, eventErr error
		hint, hintErr = average(growth, "scheduler_queueing_hint_execution_duration_seconds", label, `plugin="Berth"`)
		event, eventErr = average(growth, "scheduler_event_handling_duration_seconds", label)
		return errors.Join(hintErr, eventErr)
	})
	return hint, event, err
}

// measureSources times the guest's pre-filter, look-ups included, among few and many volumes and snapshots.
// The scheduler's whole CPU time would not do: its own VolumeBinding scans every volume of a class.
func (b *bench) measureSources(ctx context.Context) error {
	var times [2][]float64
	var totals [2]int
	have := sourceCount
	for i, total := range []int{b.volumes, 10 * b.volumes} {
		totals[i] = max(total, have)
		log.Printf("resolving sources among %d volumes and snapshots", totals[i])
		if err := b.addVolumes(ctx, have, totals[i]); err != nil {
			return err
		}
		have = totals[i]
		err := b.withScheduler(ctx, berth, func(scheduler *testenv.Scheduler) error {
			// The first batch warms up.
			for batch := range b.rounds + 1 {
				seconds, err := b.resolve(ctx, scheduler, batch)
				if err != nil {
					return err
				}
				if batch > 0 {
					times[i] = append(times[i], 1e6*seconds)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	b.report.section("sources, resolved in pre-filter")
	for i, total := range totals {
		b.report.show(fmt.Sprintf("µs a pod, among %d volumes and snapshots", total), mean(times[i]))
	}
	// A scan would give nearly 10.
	b.report.judge("growth", paired(times[1], times[0], ratio), 1.25)
	return nil
}

func (b *bench) addVolumes(ctx context.Context, from, to int) error {
	return testenv.InParallel(ctx, to-from, func(ctx context.Context, i int) error {
		name := fmt.Sprintf("other-%d", from+i)
		volume := testenv.VolumeFor(testenv.Claim(namespace, name), nodeName(i%b.nodes))
		volume.Labels = map[string]string{keepLabel: ""}
		content, snapshot := testenv.Snapshot(namespace, name, volume)
		// Nothing restores from these, and a status costs a second request.
		delete(content.Object, "status")
		delete(snapshot.Object, "status")
		return b.env.Create(ctx, volume, content, snapshot)
	})
}

// resolve returns pre-filter's average seconds for pods with a copy. They go one at a time, so that nothing competes
// for a core, and are too large for any node, so that no volume is added.
func (b *bench) resolve(ctx context.Context, scheduler *testenv.Scheduler, batch int) (float64, error) {
	claims := make([]*corev1.PersistentVolumeClaim, (b.copies+b.rounds-1)/b.rounds)
	for i := range claims {
		claims[i] = copyOf(fmt.Sprintf("resolved-%d-%d", batch, i), i)
	}
	if err := b.createClaims(ctx, claims); err != nil {
		return 0, err
	}
	before, err := scheduler.Metrics(ctx)
	if err != nil {
		return 0, err
	}
	for _, claim := range claims {
		pod := testenv.Pod(namespace, claim.Name, claim.Name)
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("999")}
		if err := b.env.Create(ctx, pod); err != nil {
			return 0, err
		}
		if _, err := b.env.WaitPending(ctx, pod, " 1 Insufficient cpu"); err != nil {
			return 0, err
		}
	}
	after, err := scheduler.Metrics(ctx)
	if err != nil {
		return 0, err
	}
	return average(after.Since(before), "scheduler_berth_hook_duration_seconds", `hook="pre-filter"`)
}
