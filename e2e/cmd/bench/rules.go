package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"berth.sched/e2e/testenv"
)

// measureRules times annotation rules behind the gate, under the stock scheduler.
func (c *cluster) measureRules(ctx context.Context, report *report) error {
	const trials = 10
	controller, err := c.env.StartGate(ctx)
	if err != nil {
		return err
	}
	defer controller.Kill()
	scheduler, err := c.startScheduler(ctx, stock)
	if err != nil {
		return err
	}
	defer scheduler.Kill()
	selecting := func(home, rule string) error {
		return c.env.Create(ctx, testenv.Annotated(testenv.Pod(home, "app"), testenv.AnnotationSelector, rule))
	}
	labelWrites := func() (float64, error) {
		// Any write that was due has been made by then.
		time.Sleep(2 * time.Second)
		metrics, err := c.env.Metrics(ctx, controller.URL+"/metrics")
		return metrics.Sum("berth_controller_label_updates_total"), err
	}

	waits := make([]float64, trials)
	for i := range waits {
		key := fmt.Sprint("example.com/wanted-", i)
		if err := selecting(namespace, key); err != nil {
			return err
		}
		time.Sleep(time.Second)
		waits[i], err = c.timePod(ctx, namespace, hasNode, func() error { return c.env.Annotate(ctx, testenv.Node(nodeName(i%c.nodes)), key, "") })
		if err != nil {
			return err
		}
	}
	report.section("rules, behind the gate")
	report.show("an annotation's change to its pod's node, s", mean(waits))
	report.judge(fmt.Sprintf("the slowest of %d, s", trials), exactly(slices.Max(waits)), 1)

	// Every other node has a number below fastFrom, so this matches a fifth of them. The gate waits for every label.
	const home = "labelled"
	before, beforeErr := labelWrites()
	homeErr := c.env.Create(ctx, testenv.Namespace(home))
	lifted, err := c.watchPods(ctx, home, 1, lacksGate)
	start := time.Now()
	if err := errors.Join(beforeErr, homeErr, err, selecting(home, fmt.Sprint(numberKey, "<", 1+2*c.nodes/5))); err != nil {
		return err
	}
	arrivals, liftErr := lifted()
	labelled, err := labelWrites()
	if err := errors.Join(liftErr, err); err != nil {
		return err
	}
	report.judge(fmt.Sprintf("a new rule, labelled on %v nodes, s", labelled-before), exactly(arrivals["app"].at.Sub(start).Seconds()), 30)

	changeErr := testenv.InParallel(ctx, c.nodes/25, func(ctx context.Context, i int) error {
		// Each node stays on its side of the rule.
		return c.env.Annotate(ctx, testenv.Node(nodeName(i)), numberKey, []string{fmt.Sprint(2 * fastFrom), "0"}[i%2])
	})
	after, err := labelWrites()
	report.judge(fmt.Sprintf("writes for %d changes that alter no verdict", c.nodes/25), exactly(after-labelled), 0)
	return errors.Join(changeErr, err)
}
