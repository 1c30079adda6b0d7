package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"berth.sched/e2e/testenv"
)

// measureRestores gives the controller's CPU for a mass restore, and for one of ten times the size.
func (c *cluster) measureRestores(ctx context.Context, report *report) error {
	controller, err := c.env.StartController(ctx, "--gate")
	if err != nil {
		return err
	}
	defer controller.Kill()
	report.section("restores, until their gates are lifted")
	var seconds []float64
	for _, count := range []int{c.stuck, 10 * c.stuck} {
		cpu, err := c.restore(ctx, controller, count)
		if err != nil {
			return err
		}
		seconds = append(seconds, cpu.Seconds())
		report.show(fmt.Sprintf("controller's CPU for %d, s", count), exactly(cpu.Seconds()))
	}
	report.judge("their ratio", exactly(seconds[1]/seconds[0]), 12)
	metrics, err := c.env.Metrics(ctx, controller.URL+"/metrics")
	report.show("Warnings in both", exactly(metrics.Sum("berth_controller_warnings_total")))
	return err
}

// restore makes ten copies of each snapshot, and each snapshot is on another node.
func (c *cluster) restore(ctx context.Context, controller *testenv.Controller, count int) (time.Duration, error) {
	log.Printf("restoring %d claims", count)
	home, sources := fmt.Sprint("restore-", count), 1+count/10
	if err := c.env.Create(ctx, testenv.Namespace(home)); err != nil {
		return 0, err
	}
	err := testenv.InParallel(ctx, sources, func(ctx context.Context, i int) error {
		volume := testenv.VolumeFor(testenv.Claim(home, fmt.Sprint("source-", i)), nodeName(i%c.nodes))
		content, snapshot := testenv.Snapshot(home, fmt.Sprint("source-", i), volume)
		// The controller would otherwise record this, which is no part of a restore.
		place := fmt.Sprintf(`{"nodeSelectorTerms":[{"matchExpressions":[{"key":%q,"operator":"In","values":[%q]}]}]}`, testenv.TopologyKey, nodeName(i%c.nodes))
		return c.env.Create(ctx, volume, testenv.Annotated(content, "berth.sched/source-affinity", place), snapshot)
	})
	lifted, watchErr := c.watchPods(ctx, home, count, lacksGate)
	before, usageErr := controller.Usage()
	if err := errors.Join(err, watchErr, usageErr); err != nil {
		return 0, err
	}
	createErr := testenv.InParallel(ctx, count, func(ctx context.Context, i int) error {
		name := fmt.Sprint("copy-", i)
		return c.env.Create(ctx, testenv.Restore(home, name, fmt.Sprint("source-", i%sources)), testenv.Gated(testenv.Pod(home, name, name)))
	})
	arrivals, err := lifted()
	after, usageErr := controller.Usage()
	for name, arrival := range arrivals {
		if arrival.pod.Spec.Affinity != nil {
			err = fmt.Errorf("%s got an affinity", name)
		}
	}
	return after.CPU - before.CPU, errors.Join(createErr, err, usageErr)
}

// measureFairness times one namespace's clones while another has many held pods, which node changes keep waking.
func (c *cluster) measureFairness(ctx context.Context, report *report) error {
	const crowded, trials = "crowded", 30
	log.Printf("creating %d held pods and %d Available volumes", c.parked, c.available)
	volume, source := testenv.BoundClaim(crowded, "source", nodeName(1))
	err := errors.Join(
		c.env.Create(ctx, testenv.Namespace(crowded), volume, source),
		c.env.Patch(ctx, testenv.Node(nodeName(1)), testenv.Fields{"spec": testenv.Fields{"unschedulable": true}}),
		testenv.InParallel(ctx, c.available, func(ctx context.Context, i int) error {
			return c.env.Create(ctx, testenv.Volume(fmt.Sprint("available-", i), nodeName(i%c.nodes)))
		}),
		testenv.InParallel(ctx, c.parked, func(ctx context.Context, i int) error {
			name := fmt.Sprint("held-", i)
			if i%2 == 0 {
				return c.env.Create(ctx, testenv.Clone(crowded, name, "source"), testenv.Gated(testenv.Pod(crowded, name, name)))
			}
			return c.env.Create(ctx, testenv.Gated(testenv.Annotated(testenv.Pod(crowded, name), testenv.AnnotationSelector, numberKey+"=none-"+name)))
		}),
	)
	if err != nil {
		return err
	}
	controller, err := c.env.StartGate(ctx)
	if err != nil {
		return err
	}
	defer controller.Kill()
	waits := make([]float64, trials)
	for i := range waits {
		name := fmt.Sprint("copy-", i)
		if err := errors.Join(c.env.Annotate(ctx, testenv.Node(nodeName(0)), "example.com/trial", name), c.env.Create(ctx, copyOf(name, 0))); err != nil {
			return err
		}
		waits[i], err = c.timePod(ctx, namespace, lacksGate, func() error { return c.env.Create(ctx, testenv.Pod(namespace, name, name)) })
		if err != nil {
			return err
		}
	}
	metrics, err := c.env.Metrics(ctx, controller.URL+"/metrics")
	if held := metrics.Sum("berth_controller_gated_pods"); err == nil && int(held) < c.parked {
		err = fmt.Errorf("only %v pods were held", held)
	}
	report.section("fairness, beside %d held pods and %d Available volumes", c.parked, c.available)
	report.show("another namespace's clone, to its lifted gate, s", mean(waits))
	report.judge(fmt.Sprintf("the slowest of %d, s", trials), exactly(slices.Max(waits)), 1)
	return err
}
