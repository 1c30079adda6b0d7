package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

const (
	podsPerSecond = 100
	webhookTime   = "apiserver_admission_webhook_admission_duration_seconds"
)

// measureGate runs no scheduler: what it does with a pod comes after all that is measured here.
func (c *cluster) measureGate(ctx context.Context, report *report) error {
	if err := c.addSnapshots(ctx, c.snapshots, false); err != nil {
		return err
	}
	claims, copies, plain := make([]*corev1.PersistentVolumeClaim, c.plain), make([]*corev1.Pod, c.plain), make([]*corev1.Pod, c.plain)
	for i := range claims {
		claims[i] = copyOf(fmt.Sprint("copy-", i), i)
		copies[i], plain[i] = testenv.Pod(namespace, claims[i].Name, claims[i].Name), testenv.Pod(namespace, fmt.Sprint("plain-", i))
	}
	if err := c.createClaims(ctx, claims); err != nil {
		return err
	}
	controller, err := c.env.StartGate(ctx)
	if err != nil {
		return err
	}
	defer controller.Kill()
	report.section("gate, %d pods of each kind at %d a second", c.plain, podsPerSecond)

	before, beforeErr := c.env.Metrics(ctx, c.env.Config.Host+"/metrics")
	_, createErr := c.createAtPace(ctx, plain)
	after, err := c.env.Metrics(ctx, c.env.Config.Host+"/metrics")
	if err := errors.Join(beforeErr, createErr, err); err != nil {
		return err
	}
	calls := after.Since(before)
	count := calls.Sum(webhookTime + "_count")
	if int(count) != len(plain) {
		return fmt.Errorf("the webhook was called %v times for %d pods", count, len(plain))
	}
	report.judge("plain pod, mean time in the webhook, ms", exactly(1000*calls.Sum(webhookTime+"_sum")/count), 5)
	report.judge("plain pods that it took over 5 ms, %", exactly(100*(1-calls.Sum(webhookTime+"_bucket", `le="0.005"`)/count)), 1)

	waits, creations, err := c.timeToLift(ctx, copies)
	if err != nil {
		return err
	}
	report.judge("copy, creation to lifted gate, median, ms", exactly(waits[len(waits)/2].Seconds()*1000), 100)
	report.judge("the same, 99th percentile, ms", exactly(waits[len(waits)*99/100].Seconds()*1000), 100)
	report.note("  of which the request that creates the pod: median %d ms, 99th percentile %d ms",
		creations[len(creations)/2].Milliseconds(), creations[len(creations)*99/100].Milliseconds())
	usage, err := controller.Usage()
	report.judge("controller's peak memory, MB", exactly(float64(usage.PeakResident)/megabyte), 200)
	return err
}

type request struct {
	sent time.Time
	took time.Duration
}

func (c *cluster) createAtPace(ctx context.Context, pods []*corev1.Pod) ([]request, error) {
	requests, failures, start := make([]request, len(pods)), make([]error, len(pods)), time.Now()
	var group sync.WaitGroup
	for i, pod := range pods {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / podsPerSecond)))
		requests[i].sent = time.Now()
		group.Add(1)
		go func() {
			defer group.Done()
			created, err := c.env.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
			requests[i].took = time.Since(requests[i].sent)
			if failures[i] = err; err == nil && testenv.HasGate(created) != (len(pod.Spec.Volumes) > 0) {
				failures[i] = fmt.Errorf("the webhook was wrong about %s", pod.Name)
			}
		}()
	}
	group.Wait()
	return requests, errors.Join(failures...)
}

// timeToLift returns, in order, the times from a pod's request to the watch event that shows it without its gate,
// and to the request's own answer.
func (c *cluster) timeToLift(ctx context.Context, pods []*corev1.Pod) (waits, creations []time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, testenv.Timeout+time.Duration(len(pods))*time.Second/podsPerSecond)
	defer cancel()
	client := c.env.Client.CoreV1().Pods(namespace)
	now, err := client.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, nil, err
	}
	watch, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: now.ResourceVersion})
	if err != nil {
		return nil, nil, err
	}
	defer watch.Stop()
	lifted, done := map[string]time.Time{}, make(chan struct{})
	go func() {
		defer close(done)
		for event := range watch.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok && !testenv.HasGate(pod) && pod.Spec.Affinity != nil {
				if lifted[pod.Name] = time.Now(); len(lifted) == len(pods) {
					return
				}
			}
		}
	}()
	requests, err := c.createAtPace(ctx, pods)
	if <-done; len(lifted) < len(pods) {
		return nil, nil, errors.Join(err, fmt.Errorf("only %d of %d pods were ungated with a node affinity", len(lifted), len(pods)))
	}
	for i, request := range requests {
		waits, creations = append(waits, lifted[pods[i].Name].Sub(request.sent)), append(creations, request.took)
	}
	slices.Sort(waits)
	slices.Sort(creations)
	return waits, creations, err
}
