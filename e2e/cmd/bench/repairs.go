package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/lightweight"
	"berth.sched/e2e/testenv"
)

// The controller looks at a stuck claim again this often.
const poll = 30 * time.Second

// stuckOn marks a claim as having this node, and as one that the provisioner leaves alone.
func stuckOn(claim *corev1.PersistentVolumeClaim, node string) *corev1.PersistentVolumeClaim {
	claim.Labels = map[string]string{lightweight.Unprovisioned: ""}
	return testenv.Annotated(claim, testenv.SelectedNode, node)
}

// measureReleases watches the start of a mass release, and extrapolates.
func (c *cluster) measureReleases(ctx context.Context, report *report) error {
	volumes := 5 * c.stuck
	log.Printf("creating %d volumes and %d claims", volumes, c.stuck)
	err := testenv.InParallel(ctx, volumes, func(ctx context.Context, i int) error {
		objects := []testenv.Object{testenv.VolumeFor(testenv.Claim(namespace, fmt.Sprint("other-", i)), nodeName(i%c.nodes))}
		if i < c.stuck {
			objects = append(objects, stuckOn(testenv.Claim(namespace, fmt.Sprint("lost-", i)), fmt.Sprint("gone-", i)))
		}
		return c.env.Create(ctx, objects...)
	})
	if err != nil {
		return err
	}
	controller, err := c.env.StartController(ctx, "--grace=1s")
	if err != nil {
		return err
	}
	defer controller.Kill()
	// Among more volumes the batches are further apart, and the period must hold several.
	period := poll * time.Duration(1+volumes/20_000)
	before, beforeErr := c.env.CPU()
	slowest, pinErr := c.slowestPin(ctx, period)
	after, afterErr := c.env.CPU()
	metrics, err := c.env.Metrics(ctx, controller.URL+"/metrics")
	if err := errors.Join(beforeErr, pinErr, afterErr, err); err != nil {
		return err
	}
	released := metrics.Sum("berth_controller_writes_total", `repair="release"`, `result="done"`)
	report.section("releases, of %d claims on deleted nodes among %d volumes, for %s", c.stuck, volumes, period)
	report.judge("the slowest pin meanwhile, s", exactly(slowest.Seconds()), 2)
	report.show("releases a second", exactly(released/period.Seconds()))
	report.judge("CPU with the control plane's, for 2,000, s", exactly((after-before).Seconds()/released*2000), 150)
	return nil
}

// measureFailing has copies that have failed for an hour on the one node that reaches their source.
func (c *cluster) measureFailing(ctx context.Context, report *report) error {
	log.Printf("creating %d failing claims", c.stuck)
	err := testenv.InParallel(ctx, c.stuck, func(ctx context.Context, i int) error {
		claim := stuckOn(copyOf(fmt.Sprint("copy-", i), i), c.sourceNode(i))
		if err := c.env.Create(ctx, claim, testenv.Pod(namespace, claim.Name, claim.Name)); err != nil {
			return err
		}
		event := testenv.ClaimEvent(claim, "ProvisioningFailed", time.Now())
		event.Type, event.Count, event.FirstTimestamp = corev1.EventTypeWarning, 20, metav1.NewTime(time.Now().Add(-time.Hour))
		event.Message = "failed to provision volume: rpc error: code = Internal desc = the disk is broken"
		return c.env.Create(ctx, event)
	})
	if err != nil {
		return err
	}
	if err := c.checkNoOtherNodeIsFeasible(ctx); err != nil {
		return err
	}
	controller, err := c.env.StartController(ctx, "--grace=1s")
	if err != nil {
		return err
	}
	defer controller.Kill()
	before, beforeErr := controller.Usage()
	slowest, pinErr := c.slowestPin(ctx, poll)
	after, err := controller.Usage()
	if err := errors.Join(beforeErr, pinErr, err); err != nil {
		return err
	}
	report.section("failing, %d copies on their only node of %d", c.stuck, c.nodes)
	report.judge("the controller's CPU in 30 s, s", exactly((after.CPU - before.CPU).Seconds()), 3)
	report.judge("the slowest pin meanwhile, s", exactly(slowest.Seconds()), 2)
	return nil
}

// checkNoOtherNodeIsFeasible makes sure that the controller searches for another node, which is the cost to measure.
func (c *cluster) checkNoOtherNodeIsFeasible(ctx context.Context) error {
	program, err := testenv.Dist("berth")
	if err != nil {
		return err
	}
	result, err := c.env.Exec(ctx, testenv.Command{Program: program, Args: []string{"explain", "pvc/copy-0", "-o", "json"}})
	return errors.Join(err, testenv.ContainsAll(result.Stdout, "no other node is feasible"))
}

// slowestPin adds a pod with nodeName every three seconds, and times each from its creation to its claim's node.
func (c *cluster) slowestPin(ctx context.Context, period time.Duration) (time.Duration, error) {
	const pause = 3 * time.Second
	var waits []time.Duration
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(min(pause, time.Until(end))) {
		name := fmt.Sprint("pinned-", len(waits))
		claim, pod := testenv.Claim(namespace, name), testenv.Pod(namespace, name, name)
		pod.Spec.NodeName = nodeName(1)
		began := time.Now()
		if err := c.env.Create(ctx, claim, pod); err != nil {
			return 0, err
		}
		if _, err := c.env.WaitSelected(ctx, claim); err != nil {
			return 0, err
		}
		waits = append(waits, time.Since(began))
	}
	return slices.Max(waits), nil
}
