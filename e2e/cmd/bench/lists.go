package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"berth.sched/e2e/testenv"
)

const (
	listKey        = "example.com/datasets"
	listBytes      = 200_000
	listConditions = 8
)

// measureLists times one pod that looks for the last items of a long list, which differs on every node.
func (c *cluster) measureLists(ctx context.Context, report *report) error {
	report.section("lists, for %d Contains conditions on %d nodes with %d KB each", listConditions, c.nodes, listBytes/1000)
	for _, form := range []struct{ name, open, separator, close string }{
		{"commas", "", ",", ""}, {"JSON", `["`, `","`, `"]`},
	} {
		items := make([]string, listBytes/len(listItem(0)+form.separator))
		for i := range items {
			items[i] = listItem(i)
		}
		list := form.separator + strings.Join(items, form.separator) + form.close
		err := testenv.InParallel(ctx, c.nodes, func(ctx context.Context, i int) error {
			return c.env.Annotate(ctx, testenv.Node(nodeName(i)), listKey, form.open+nodeName(i)+list)
		})
		if err != nil {
			return err
		}
		scheduler, err := c.startScheduler(ctx, berth)
		if err != nil {
			return err
		}
		seconds := make([]float64, c.rounds)
		for round := range seconds {
			// No two pods ask alike, so that no answer can be reused.
			if seconds[round], err = c.placeWanting(ctx, scheduler, items[len(items)-listConditions-round:]); err != nil {
				return err
			}
		}
		scheduler.Stop()
		report.judge(form.name+": CPU for one pod, s", mean(seconds), 0.5)
	}
	return nil
}

func listItem(i int) string {
	return fmt.Sprintf("set-%05d", i)
}

// placeWanting returns the scheduler's seconds of CPU for a pod that wants the first of these items.
func (c *cluster) placeWanting(ctx context.Context, scheduler *testenv.Scheduler, items []string) (float64, error) {
	var conditions []testenv.Fields
	for _, item := range items[:listConditions] {
		conditions = append(conditions, testenv.Fields{"key": listKey, "operator": "Contains", "values": []string{item}})
	}
	terms := testenv.Fields{"nodeSelectorTerms": []testenv.Fields{{"matchExpressions": conditions}}}
	affinity, err := json.Marshal(testenv.Fields{"requiredDuringSchedulingIgnoredDuringExecution": terms})
	if err != nil {
		return 0, err
	}
	before, err := waitIdle(ctx, scheduler)
	if err != nil {
		return 0, err
	}
	if err := c.placeAnnotated(ctx, testenv.AnnotationAffinity, string(affinity)); err != nil {
		return 0, err
	}
	after, err := waitIdle(ctx, scheduler)
	return (after.CPU - before.CPU).Seconds(), err
}
