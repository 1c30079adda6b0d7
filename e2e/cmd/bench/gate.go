package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

const (
	podsPerSecond = 100
	// The stock scheduler takes about 20 ms for a pod that is pinned by hand among 5,000 nodes.
	copiesPerSecond = 10
	webhookTime     = "apiserver_admission_webhook_admission_duration_seconds"
)

func (c *cluster) measureGate(ctx context.Context, report *report) error {
	if err := c.addSnapshots(ctx, c.snapshots, false); err != nil {
		return err
	}
	plain := make([]*corev1.Pod, c.plain)
	for i := range plain {
		plain[i] = testenv.Pod(namespace, fmt.Sprint("plain-", i))
	}
	controller, err := c.env.StartGate(ctx)
	if err != nil {
		return err
	}
	defer controller.Kill()
	report.section("gate, %d plain pods at %d a second, and %d copies of each kind at %d", c.plain, podsPerSecond, c.copies, copiesPerSecond)

	before, beforeErr := c.env.Metrics(ctx, c.env.Config.Host+"/metrics")
	_, createErr := c.createAtPace(ctx, plain, podsPerSecond)
	after, err := c.env.Metrics(ctx, c.env.Config.Host+"/metrics")
	if err := errors.Join(beforeErr, createErr, err); err != nil {
		return err
	}
	calls := after.Since(before)
	count := calls.Sum(webhookTime + "_count")
	if int(count) < len(plain) {
		return fmt.Errorf("the webhook was called %v times for %d pods", count, len(plain))
	}
	report.judge("plain pod, mean time in the webhook, ms", exactly(1000*calls.Sum(webhookTime+"_sum")/count), 5)
	report.judge("plain pods that it took over 5 ms, %", exactly(100*(1-calls.Sum(webhookTime+"_bucket", `le="0.005"`)/count)), 1)

	if err := c.env.DeletePods(ctx, namespace); err != nil {
		return err
	}
	if err := c.compareWithHand(ctx, report); err != nil {
		return err
	}
	usage, err := controller.Usage()
	report.judge("controller's peak memory, MB", exactly(float64(usage.PeakResident)/megabyte), 256)
	return err
}

// compareWithHand sends the stock scheduler, by turns, a pod through the gate and one that is pinned by hand.
func (c *cluster) compareWithHand(ctx context.Context, report *report) error {
	claims, pods := make([]*corev1.PersistentVolumeClaim, 2*c.copies), make([]*corev1.Pod, 2*c.copies)
	for i := range claims {
		claims[i] = copyOf(fmt.Sprint("copy-", i), i/2)
		if pods[i] = testenv.Pod(namespace, claims[i].Name, claims[i].Name); i%2 == 1 {
			// The webhook leaves a pod with this label alone.
			pods[i].Labels = map[string]string{"app.kubernetes.io/name": "berth"}
			require(pods[i], testenv.LabelIn(testenv.TopologyKey, c.sourceNode(i/2)))
		}
	}
	if err := c.createClaims(ctx, claims); err != nil {
		return err
	}
	scheduler, err := c.startScheduler(ctx, stock)
	if err != nil {
		return err
	}
	defer scheduler.Kill()
	placed, err := c.watchPods(ctx, namespace, len(pods), hasNode)
	if err != nil {
		return err
	}
	sent, createErr := c.createAtPace(ctx, pods, copiesPerSecond)
	arrivals, err := placed()
	if err := errors.Join(createErr, err); err != nil {
		return err
	}
	var waits [2][]float64
	for i, pod := range pods {
		arrival := arrivals[pod.Name]
		if arrival.pod.Spec.NodeName != c.sourceNode(i/2) || i%2 == 0 && arrival.pod.Spec.Affinity != nil {
			return fmt.Errorf("%s is on %s with the affinity %v", pod.Name, arrival.pod.Spec.NodeName, arrival.pod.Spec.Affinity)
		}
		waits[i%2] = append(waits[i%2], arrival.at.Sub(sent[i]).Seconds()*1000)
	}
	report.show("copy, creation to node, through the gate, ms", mean(waits[0]))
	report.show("the same, pinned by hand, ms", mean(waits[1]))
	report.judge("their ratio", paired(waits[0], waits[1], ratio), 1.1)
	return nil
}

// createAtPace returns when each pod's request was sent.
func (c *cluster) createAtPace(ctx context.Context, pods []*corev1.Pod, perSecond time.Duration) ([]time.Time, error) {
	sent, failures, start := make([]time.Time, len(pods)), make([]error, len(pods)), time.Now()
	var group sync.WaitGroup
	for i, pod := range pods {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / perSecond)))
		sent[i] = time.Now()
		group.Add(1)
		go func() {
			defer group.Done()
			_, failures[i] = c.env.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
		}()
	}
	group.Wait()
	return sent, errors.Join(failures...)
}
