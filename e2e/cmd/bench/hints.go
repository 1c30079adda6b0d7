package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
)

// The scheduler publishes the timings of hints once a second. It drops any beyond 1,000, so a total has to come from
// their average.
const hintsPublished = 1200 * time.Millisecond

const hookDuration = "scheduler_berth_hook_duration_seconds"

// average is the mean of a histogram's observations, in seconds.
func average(metrics testenv.Metrics, histogram string, labels ...string) (float64, error) {
	count := metrics.Sum(histogram+"_count", labels...)
	if count == 0 {
		return 0, fmt.Errorf("%s%v has no new observation", histogram, labels)
	}
	return metrics.Sum(histogram+"_sum", labels...) / count, nil
}

// measureHints times a change to a node annotation that no parked pod reads.
func (c *cluster) measureHints(ctx context.Context, report *report) error {
	log.Printf("parking %d pods", c.parked)
	scheduler, err := c.startScheduler(ctx, berth)
	if err != nil {
		return err
	}
	pods := make([]*corev1.Pod, c.parked)
	for i := range pods {
		// No two selectors are alike, so that no answer can be reused.
		selector := fmt.Sprintf("%s=wanted-%d", tierKey, i)
		pods[i] = testenv.Pod(namespace, fmt.Sprintf("parked-%d", i))
		testenv.Annotated(pods[i], testenv.AnnotationSelector, selector)
	}
	if err := c.createPods(ctx, pods); err != nil {
		return err
	}
	// Each of these pods is tried on every node.
	patient, cancel := context.WithTimeout(ctx, 5*testenv.Timeout)
	defer cancel()
	first, err := scheduler.WaitParked(patient, c.parked)
	if err != nil {
		return err
	}
	// Parking the pods filled the buffer of timings.
	time.Sleep(2 * hintsPublished)
	var hints, events []float64
	for round := range c.rounds {
		hint, event, err := c.changeAnnotation(ctx, scheduler, round)
		if err != nil {
			return err
		}
		hints, events = append(hints, 1000*hint*float64(c.parked)), append(events, 1000*event)
	}
	last, err := scheduler.WaitParked(ctx, c.parked)
	if err != nil {
		return err
	}
	report.section("hints, for an unrelated node annotation with %d pods parked", c.parked)
	report.judge("attempts", exactly(float64(last.Since(first).Attempts())), 0)
	report.judge("Berth's hints in all, ms", mean(hints), 5)
	report.show("the queue's whole work on the change, ms", mean(events))
	return nil
}

// changeAnnotation returns the seconds that one hint took on average, and that the whole event took.
func (c *cluster) changeAnnotation(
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
	if err := c.env.Annotate(ctx, testenv.Node(nodeName(0)), "example.com/heartbeat", strconv.Itoa(round)); err != nil {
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
