package main

import (
	"context"
	"errors"
	"fmt"

	"berth.sched/e2e/testenv"
)

// A pool is the Available volumes of the copies' class, each on a node.
type pool struct {
	*cluster
	// fits is false if they are too small for any copy, which only reading each can tell.
	fits  bool
	added int
}

func (c *cluster) measureFree(ctx context.Context, report *report) error {
	report.section("free, Available volumes that fit no claim")
	return (&pool{cluster: c}).measure(ctx, report)
}

func (c *cluster) measureFitting(ctx context.Context, report *report) error {
	report.section("fitting, Available volumes that fit every claim")
	return (&pool{cluster: c, fits: true}).measure(ctx, report)
}

// measure times what the volumes cost: in hints when one is added, and in pre-filter.
func (p *pool) measure(ctx context.Context, report *report) error {
	parked := p.parked()
	_, parkErr := p.addWaitingRestores(ctx, parked, tooLarge)
	if err := errors.Join(parkErr, p.add(ctx, p.free)); err != nil {
		return err
	}
	scheduler, err := p.startScheduler(ctx, berth)
	if err != nil {
		return err
	}
	hints := make([]float64, p.rounds)
	for round := range hints {
		if _, err := waitGrouped(ctx, scheduler, parked); err != nil {
			return err
		}
		if hints[round], err = p.timeNewVolume(ctx, scheduler); err != nil {
			return err
		}
	}
	report.judge(fmt.Sprintf("hints for one more, with %d and %d parked, s", p.free, parked), mean(hints), 0.05)

	if err := errors.Join(p.env.DeletePods(ctx, namespace), p.add(ctx, 9*p.free)); err != nil {
		return err
	}
	feasible := 1
	if p.fits {
		feasible = p.nodes
	}
	attempts := make([]float64, p.rounds)
	for round := range attempts {
		seconds, err := p.resolve(ctx, scheduler, round, feasible)
		if err != nil {
			return err
		}
		attempts[round] = 1000 * seconds
	}
	report.judge(fmt.Sprintf("a copy's pre-filter with %d, ms", 10*p.free), mean(attempts), 5)

	scheduler.Stop()
	return p.measureStart(ctx, report)
}

// measureStart times the first copy's pre-filters, before and after the volumes are grouped. Every pod waits for those.
func (p *pool) measureStart(ctx context.Context, report *report) error {
	claim := copyOf("first", 0)
	// It gets as far as Berth's filter, which needs what is left of the attempt's time.
	pod := testenv.Annotated(testenv.Pod(namespace, claim.Name, claim.Name), testenv.AnnotationSelector, tierKey+"=none")
	require(pod, testenv.LabelIn(testenv.TopologyKey, p.sourceNode(0)))
	if err := errors.Join(p.env.DeletePods(ctx, namespace), p.env.Create(ctx, claim, pod)); err != nil {
		return err
	}
	seconds, failures := make([]float64, p.rounds), make([]float64, p.rounds)
	for round := range seconds {
		scheduler, err := p.startScheduler(ctx, berth)
		if err != nil {
			return err
		}
		metrics, err := waitGrouped(ctx, scheduler, 1)
		if scheduler.Stop(); err != nil {
			return err
		}
		if metrics.Sum("scheduler_berth_verdicts_total", `verdict="proceed"`) == 0 {
			return errors.New("the first copy is still held")
		}
		seconds[round] = metrics.Sum(hookDuration+"_sum", `hook="pre-filter"`)
		failures[round] = metrics.Sum("scheduler_berth_guest_failures_total")
	}
	report.judge("the first after a start, s", mean(seconds), 1)
	report.judge("its failures", mean(failures), 0)
	return nil
}

// waitGrouped waits until so many pods are parked, and not just for as long as the scheduler groups volumes.
func waitGrouped(ctx context.Context, scheduler *testenv.Scheduler, parked int) (testenv.Metrics, error) {
	if _, err := scheduler.WaitParked(ctx, parked); err != nil {
		return nil, err
	}
	if _, err := waitIdle(ctx, scheduler); err != nil {
		return nil, err
	}
	return scheduler.WaitParked(ctx, parked)
}

func (p *pool) parked() int {
	return max(1, p.free*2/5)
}

func (p *pool) add(ctx context.Context, count int) error {
	first := p.added
	p.added += count
	return testenv.InParallel(ctx, count, func(ctx context.Context, i int) error {
		volume := testenv.Volume(fmt.Sprint("free-", first+i), nodeName((first+i)%p.nodes))
		if !p.fits {
			volume.Spec.Capacity = testenv.Size("1Mi")
		}
		return p.env.Create(ctx, volume)
	})
}

// timeNewVolume returns the seconds that the guest's hints take in all.
func (p *pool) timeNewVolume(ctx context.Context, scheduler *testenv.Scheduler) (float64, error) {
	const hook = `hook="object-hint"`
	before, err := scheduler.Metrics(ctx)
	if err := errors.Join(err, p.add(ctx, 1)); err != nil {
		return 0, err
	}
	var growth testenv.Metrics
	err = testenv.Eventually(ctx, "a hint for each parked pod", func(ctx context.Context) error {
		if _, err := waitIdle(ctx, scheduler); err != nil {
			return err
		}
		after, err := scheduler.Metrics(ctx)
		if growth = after.Since(before); err == nil && growth.Sum(hookDuration+"_count", hook) < float64(p.parked()) {
			return errors.New("there are fewer")
		}
		return err
	})
	return growth.Sum(hookDuration+"_sum", hook), err
}
