package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"berth.sched/scheduler/internal/testenv"
)

// A workload is one placement job, put to Berth in its own terms and to a baseline as people do it by hand.
type workload struct {
	name  string
	count int
	// target is the most CPU that Berth may use, as a share of a baseline's, or 0 for none.
	target float64
	// shape adds the pod's needs, and returns its claim if it has one.
	shape func(pod *corev1.Pod, i int, plugin bool) *corev1.PersistentVolumeClaim
	fits  func(i int, node string) bool
}

func plain(name string, count int) workload {
	return workload{
		name: name, count: count, target: 1.05,
		shape: func(*corev1.Pod, int, bool) *corev1.PersistentVolumeClaim { return nil },
		fits:  func(int, string) bool { return true },
	}
}

func (b *bench) workloads() []workload {
	fast := map[string]bool{}
	for i := range b.nodes {
		fast[nodeName(i)] = tier(i) == "fast"
	}
	annotations := workload{
		name: "annotations", count: b.pods, target: 1.15,
		shape: func(pod *corev1.Pod, _ int, plugin bool) *corev1.PersistentVolumeClaim {
			if plugin {
				testenv.Annotated(pod, testenv.AnnotationSelector, tierKey+" in (fast)")
			} else {
				require(pod, testenv.LabelIn(tierKey, "fast"))
			}
			return nil
		},
		fits: func(_ int, node string) bool { return fast[node] },
	}
	byLabel := func(node string) *corev1.NodeSelector { return testenv.LabelIn(testenv.TopologyKey, node) }
	// A baseline narrows these pods to one node in pre-filter, so no plugin can do better.
	byName := func(node string) *corev1.NodeSelector {
		name := testenv.LabelIn(metav1.ObjectNameField, node).NodeSelectorTerms[0].MatchExpressions
		return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: name}}}
	}
	return []workload{
		plain("plain", b.pods), b.copying("copies", 0.2, byLabel), b.copying("by-name", 0, byName), annotations,
	}
}

func (b *bench) copying(name string, target float64, byHand func(node string) *corev1.NodeSelector) workload {
	return workload{
		name: name, count: b.copies, target: target,
		shape: func(pod *corev1.Pod, i int, plugin bool) *corev1.PersistentVolumeClaim {
			pod.Spec.Volumes = testenv.Pod(namespace, pod.Name, pod.Name).Spec.Volumes
			if !plugin {
				require(pod, byHand(b.sourceNode(i)))
			}
			return copyOf(pod.Name, i)
		},
		fits: func(i int, node string) bool { return node == b.sourceNode(i) },
	}
}

func require(pod *corev1.Pod, nodes *corev1.NodeSelector) {
	pod.Spec.Affinity = &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nodes},
	}
}

type sample struct {
	cpu, elapsed time.Duration
}

// play schedules a workload's pods, and checks where each lands. The CPU time runs from the first claim until the
// scheduler is idle again; the elapsed time, from the first pod until the last is bound.
func (b *bench) play(ctx context.Context, scheduler *testenv.Scheduler, w workload, plugin bool) (sample, error) {
	pods, unbound := make([]*corev1.Pod, w.count), map[string]int{}
	var claims []*corev1.PersistentVolumeClaim
	for i := range pods {
		pods[i] = testenv.Pod(namespace, fmt.Sprintf("%s-%d", w.name, i))
		pods[i].Labels = map[string]string{"workload": w.name}
		unbound[pods[i].Name] = i
		if claim := w.shape(pods[i], i, plugin); claim != nil {
			claims = append(claims, claim)
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	bound := b.watchBound(ctx, w)
	before, err := waitIdle(ctx, scheduler)
	if err != nil {
		return sample{}, err
	}
	if err := b.createClaims(ctx, claims); err != nil {
		return sample{}, err
	}
	start := time.Now()
	go func() {
		if err := b.createPods(ctx, pods); err != nil {
			cancel(err)
		}
	}()
	if err := awaitBindings(ctx, bound, w, unbound); err != nil {
		return sample{}, err
	}
	elapsed := time.Since(start)
	after, err := waitIdle(ctx, scheduler)
	return sample{cpu: after.CPU - before.CPU, elapsed: elapsed}, err
}

// watchBound delivers each of the workload's pods when it gets a node.
func (b *bench) watchBound(ctx context.Context, w workload) <-chan *corev1.Pod {
	bound := make(chan *corev1.Pod, w.count)
	filter := func(options *metav1.ListOptions) {
		options.LabelSelector, options.FieldSelector = "workload="+w.name, "spec.nodeName!="
	}
	client := b.env.Client.CoreV1().RESTClient()
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(client, "pods", namespace, filter),
		ObjectType:    &corev1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: func(pod any) { bound <- pod.(*corev1.Pod) }},
	})
	go informer.RunWithContext(ctx)
	return bound
}

func awaitBindings(ctx context.Context, bound <-chan *corev1.Pod, w workload, unbound map[string]int) error {
	for len(unbound) > 0 {
		select {
		case pod := <-bound:
			if !w.fits(unbound[pod.Name], pod.Spec.NodeName) {
				return fmt.Errorf("pod %s was misplaced on %s", pod.Name, pod.Spec.NodeName)
			}
			delete(unbound, pod.Name)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(testenv.Timeout):
			return fmt.Errorf("%d of the %s pods are not being scheduled", len(unbound), w.name)
		}
	}
	return nil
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
