package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"berth.sched/e2e/lightweight"
	"berth.sched/e2e/testenv"
)

// A runner is a scheduler with a cluster to itself, so that it hears nothing of the others' pods.
type runner struct {
	name      string
	cluster   *cluster
	scheduler *testenv.Scheduler
}

// A sample is what one runner spent on one workload.
type sample struct {
	// cpu runs from the first claim until the scheduler is idle after the last pod. elapsed sums the runner's own turns.
	cpu, elapsed time.Duration
}

// race has each runner place the workload's pods, a few at a time. A shared machine's speed changes from one second to
// the next, and short turns in changing order give every runner the same share of its slow spells. Between its turns
// a scheduler is frozen, or a quick one would pay for idling through a slow one's. The clusters are cleared at the end.
func race(ctx context.Context, runners []runner, w workload, turn int) (map[string]sample, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lanes := make([]*lane, len(runners))
	for i, r := range runners {
		lanes[i] = &lane{runner: r, workload: w, placed: r.cluster.watchPlacements(ctx, w)}
	}
	for _, l := range lanes {
		before, err := waitIdle(ctx, l.scheduler)
		if err != nil {
			return nil, err
		}
		l.cpu = -before.CPU
		l.scheduler.Signal(syscall.SIGSTOP)
	}
	for from := 0; from < w.count; from += turn {
		for _, l := range lanes {
			l.scheduler.Signal(syscall.SIGCONT)
			if err := l.place(ctx, from, min(from+turn, w.count)); err != nil {
				return nil, fmt.Errorf("%s: %w", l.name, err)
			}
			l.scheduler.Signal(syscall.SIGSTOP)
		}
		slices.Reverse(lanes)
	}
	samples := map[string]sample{}
	for _, l := range lanes {
		l.scheduler.Signal(syscall.SIGCONT)
		after, err := waitIdle(ctx, l.scheduler)
		if err != nil {
			return nil, err
		}
		samples[l.name] = sample{cpu: l.cpu + after.CPU, elapsed: l.elapsed}
	}
	return samples, testenv.InParallel(ctx, len(runners), func(ctx context.Context, i int) error {
		return runners[i].cluster.clear(ctx)
	})
}

// A lane is one runner's way through one workload.
type lane struct {
	runner
	sample
	workload workload
	placed   <-chan placement
}

// place creates some of the workload's pods, waits until they are placed, and checks where each is.
func (l *lane) place(ctx context.Context, from, to int) error {
	w, unplaced := l.workload, map[string]int{}
	var pods []*corev1.Pod
	var claims []*corev1.PersistentVolumeClaim
	for i := from; i < to; i++ {
		pod := testenv.Pod(namespace, fmt.Sprintf("%s-%d", w.name, i))
		pod.Labels = map[string]string{workloadLabel: w.name}
		if w.unprovisioned {
			pod.Labels[lightweight.Unprovisioned] = ""
		}
		if claim := w.shape(pod, i, l.name == berth); claim != nil {
			claim.Labels = pod.Labels
			claims = append(claims, claim)
		}
		pods, unplaced[pod.Name] = append(pods, pod), i
	}
	if err := l.cluster.createClaims(ctx, claims); err != nil {
		return err
	}
	start := time.Now()
	if err := l.cluster.createPods(ctx, pods); err != nil {
		return err
	}
	for len(unplaced) > 0 {
		select {
		case pod := <-l.placed:
			if !w.fits(unplaced[pod.name], pod.node) {
				return fmt.Errorf("pod %s was misplaced on %s", pod.name, pod.node)
			}
			delete(unplaced, pod.name)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(testenv.Timeout):
			return fmt.Errorf("%d of the %s pods are not being scheduled", len(unplaced), w.name)
		}
	}
	l.elapsed += time.Since(start)
	return nil
}

type placement struct {
	name, node string
}

// watchPlacements delivers each of the workload's pods when it gets a node, or else its claim, which has its name.
func (c *cluster) watchPlacements(ctx context.Context, w workload) <-chan placement {
	placed := make(chan placement, w.count)
	resource, kind := "pods", runtime.Object(&corev1.Pod{})
	nodeOf := func(object any) string { return object.(*corev1.Pod).Spec.NodeName }
	if w.unprovisioned {
		resource, kind = "persistentvolumeclaims", &corev1.PersistentVolumeClaim{}
		nodeOf = func(object any) string { return object.(metav1.Object).GetAnnotations()[testenv.SelectedNode] }
	}
	filter := func(options *metav1.ListOptions) { options.LabelSelector = workloadLabel + "=" + w.name }
	client := c.env.Client.CoreV1().RESTClient()
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(client, resource, namespace, filter),
		ObjectType:    kind,
		Handler: cache.FilteringResourceEventHandler{
			FilterFunc: func(object any) bool { return nodeOf(object) != "" },
			Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
				placed <- placement{object.(metav1.Object).GetName(), nodeOf(object)}
			}},
		},
	})
	go informer.RunWithContext(ctx)
	return placed
}

// waitIdle lets work that trails a binding, such as writing Events, count for the pods that caused it.
func waitIdle(ctx context.Context, scheduler *testenv.Scheduler) (usage testenv.Usage, err error) {
	err = testenv.Eventually(ctx, "the scheduler to be idle", func(context.Context) error {
		earlier, err := scheduler.Usage()
		if err != nil {
			return testenv.GiveUp(err)
		}
		time.Sleep(60 * time.Millisecond)
		if usage, err = scheduler.Usage(); err == nil && usage.CPU != earlier.CPU {
			return errors.New("it is busy")
		}
		return err
	})
	return usage, err
}
