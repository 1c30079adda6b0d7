package main

import (
	"context"
	"errors"
	"fmt"

	"berth.sched/e2e/testenv"
)

const parkedRestores = 200

// measureFree times what Available volumes in the copies' class cost: in hints when one is added, and in pre-filter.
func (c *cluster) measureFree(ctx context.Context, report *report) error {
	_, parkErr := c.addWaitingRestores(ctx, parkedRestores)
	if err := errors.Join(parkErr, c.addTooSmall(ctx, "first", c.free)); err != nil {
		return err
	}
	scheduler, err := c.startScheduler(ctx, berth)
	if err != nil {
		return err
	}
	if _, err := scheduler.WaitParked(ctx, parkedRestores); err != nil {
		return err
	}
	hints := make([]float64, c.rounds)
	for round := range hints {
		if hints[round], err = c.timeNewVolume(ctx, scheduler, round); err != nil {
			return err
		}
	}
	report.section("free, Available volumes that fit no claim")
	report.judge(fmt.Sprintf("hints for one more, with %d and %d parked, s", c.free, parkedRestores), mean(hints), 0.05)

	if err := errors.Join(c.env.DeletePods(ctx, namespace), c.addTooSmall(ctx, "more", 9*c.free)); err != nil {
		return err
	}
	attempts := make([]float64, c.rounds)
	for round := range attempts {
		seconds, err := c.resolve(ctx, scheduler, round)
		if err != nil {
			return err
		}
		attempts[round] = 1000 * seconds
	}
	report.judge(fmt.Sprintf("a copy's pre-filter with %d, ms", 10*c.free), mean(attempts), 5)
	return nil
}

// addTooSmall adds Available volumes that fit no copy, which only reading each can tell.
func (c *cluster) addTooSmall(ctx context.Context, prefix string, count int) error {
	return testenv.InParallel(ctx, count, func(ctx context.Context, i int) error {
		volume := testenv.Volume(fmt.Sprintf("%s-%d", prefix, i), nodeName(i%c.nodes))
		volume.Spec.Capacity = testenv.Size("1Mi")
		return c.env.Create(ctx, volume)
	})
}

// timeNewVolume returns the seconds that the guest's hints take in all.
func (c *cluster) timeNewVolume(ctx context.Context, scheduler *testenv.Scheduler, round int) (float64, error) {
	const duration, hook = "scheduler_berth_hook_duration_seconds", `hook="object-hint"`
	before, err := scheduler.Metrics(ctx)
	if err := errors.Join(err, c.addTooSmall(ctx, fmt.Sprint("round", round), 1)); err != nil {
		return 0, err
	}
	var growth testenv.Metrics
	err = testenv.Eventually(ctx, "a hint for each parked pod", func(ctx context.Context) error {
		if _, err := waitIdle(ctx, scheduler); err != nil {
			return err
		}
		after, err := scheduler.Metrics(ctx)
		if growth = after.Since(before); err == nil && growth.Sum(duration+"_count", hook) < parkedRestores {
			return errors.New("there are fewer")
		}
		return err
	})
	return growth.Sum(duration+"_sum", hook), err
}
