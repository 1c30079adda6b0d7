package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"berth.sched/e2e/testenv"
)

// An arrival is a pod as it was when it first met a condition.
type arrival struct {
	pod *corev1.Pod
	at  time.Time
}

func hasNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != ""
}

func lacksGate(pod *corev1.Pod) bool {
	return !testenv.HasGate(pod)
}

// watchPods returns a function that waits until count pods of the namespace have met the condition, and gives them by
// name. That gives up once none has for testenv.Timeout.
func (c *cluster) watchPods(
	ctx context.Context, namespace string, count int, meets func(*corev1.Pod) bool,
) (func() (map[string]arrival, error), error) {
	ctx, stop := context.WithCancel(ctx)
	factory := informers.NewSharedInformerFactoryWithOptions(c.env.Client, 0, informers.WithNamespace(namespace))
	arrived, seen := make(chan arrival, count), map[string]bool{}
	note := func(object any) {
		if pod := object.(*corev1.Pod); meets(pod) && !seen[pod.Name] && len(seen) < count {
			seen[pod.Name] = true
			arrived <- arrival{pod, time.Now()}
		}
	}
	handler := cache.ResourceEventHandlerFuncs{AddFunc: note, UpdateFunc: func(_, object any) { note(object) }}
	if _, err := factory.Core().V1().Pods().Informer().AddEventHandler(handler); err != nil {
		stop()
		return nil, err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return func() (map[string]arrival, error) {
		defer stop()
		arrivals := map[string]arrival{}
		for len(arrivals) < count {
			select {
			case next := <-arrived:
				arrivals[next.pod.Name] = next
			case <-time.After(testenv.Timeout):
				return nil, fmt.Errorf("only %d of %d pods got there", len(arrivals), count)
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		return arrivals, nil
	}, nil
}

// timePod gives the seconds from the start of an action until the one pod of a namespace meets the condition, and then
// removes that pod.
func (c *cluster) timePod(ctx context.Context, namespace string, meets func(*corev1.Pod) bool, act func() error) (float64, error) {
	wait, err := c.watchPods(ctx, namespace, 1, meets)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if err := act(); err != nil {
		return 0, err
	}
	arrivals, err := wait()
	for _, arrival := range arrivals {
		return arrival.at.Sub(start).Seconds(), c.env.DeletePods(ctx, namespace)
	}
	return 0, err
}
