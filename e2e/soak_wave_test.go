package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

// A wave is a namespace of pods, with sources of its own. Some pods arrive before what they need.
type wave struct {
	*soak
	namespace string
	random    *rand.Rand
	// early is created before the pods, and late after them.
	early, late []testenv.Object
	pods        []*corev1.Pod
	// allowed has the nodes that each pod may go to, by its name.
	allowed map[string][]string

	slowSnapshot  testenv.Object
	annotatedNode string
	// pool has the nodes that the wave loses, if any.
	pool []testenv.Object
}

func newWave(s *soak, number int) *wave {
	w := &wave{
		soak:      s,
		namespace: fmt.Sprintf("wave%d", number),
		random:    rand.New(rand.NewPCG(*soakSeed, uint64(number))),
		allowed:   map[string][]string{},
	}
	w.early = append(w.early, testenv.Namespace(w.namespace))
	nodes := map[string]string{}
	for _, name := range []string{"ready", "slow", "late"} {
		volume := s.volumes[w.random.IntN(soakNodes)]
		content, snapshot := testenv.Snapshot(w.namespace, name+"-snapshot", volume)
		nodes[snapshot.GetName()] = testenv.DataNode(volume)
		if name == "slow" {
			w.slowSnapshot = testenv.NotReady(snapshot)
		}
		w.addSource(name == "late", content, snapshot)
	}
	for _, name := range []string{"ready", "late"} {
		nodes[name+"-claim"] = w.anyNode()
		volume, claim := testenv.BoundClaim(w.namespace, name+"-claim", nodes[name+"-claim"])
		w.addSource(name == "late", volume, claim)
	}
	unbound := testenv.Claim(w.namespace, "slow-claim")
	nodes[unbound.Name] = w.anyNode()
	w.addSource(false, unbound)
	w.addSource(true, testenv.VolumeFor(unbound, nodes[unbound.Name]))
	w.annotatedNode = w.anyNode()

	if losesPool(number) {
		w.addPool()
	}
	for len(w.pods) < wavePods {
		w.addPod(fmt.Sprintf("pod%d", len(w.pods)), nodes)
	}
	for i := 0; i < wavePods; i += 2 {
		w.pods[i].Spec.SchedulerName = soakScheduler
	}
	return w
}

func (w *wave) anyNode() string {
	return soakNode(w.random.IntN(soakNodes))
}

func (w *wave) addSource(late bool, objects ...testenv.Object) {
	if late {
		w.late = append(w.late, objects...)
	} else {
		w.early = append(w.early, objects...)
	}
}

func (w *wave) addPod(name string, sourceNodes map[string]string) {
	pod, pace := testenv.Pod(w.namespace, name, name), []string{"ready", "slow", "late"}[w.random.IntN(3)]
	switch kind := w.random.IntN(100); {
	case kind < 18:
		w.early = append(w.early, testenv.Clone(w.namespace, name, pace+"-claim"))
		w.allowed[name] = []string{sourceNodes[pace+"-claim"]}
	case kind < 36:
		w.early = append(w.early, testenv.Restore(w.namespace, name, pace+"-snapshot"))
		w.allowed[name] = []string{sourceNodes[pace+"-snapshot"]}
	case kind < 50:
		pod = selecting(w.namespace, name, w.namespace)
		w.allowed[name] = []string{w.annotatedNode}
	case kind < 75:
		first := w.random.IntN(soakRacks)
		pod = selecting(w.namespace, name, "example.com/rack="+rackOf(first))
		for i := first; i < soakNodes; i += soakRacks {
			w.allowed[name] = append(w.allowed[name], soakNode(i))
		}
	default:
		pod = testenv.Pod(w.namespace, name)
	}
	w.pods = append(w.pods, pod)
}

// run ends with the wave's objects gone. The crash, if any, comes just as pods are being woken and claims released.
func (w *wave) run(ctx context.Context, crash soakProgram) error {
	err := w.write(func() error {
		if err := w.env.Create(ctx, w.early...); err != nil {
			return err
		}
		for _, pod := range w.pods {
			if _, err := w.env.Client.CoreV1().Pods(w.namespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := w.annotate(ctx, "here"); err != nil {
		return err
	}
	if err := w.losePool(ctx); err != nil {
		return err
	}
	if err := w.crash(ctx, crash); err != nil {
		return err
	}
	err = w.write(func() error {
		return errors.Join(w.env.Create(ctx, w.late...), w.env.Patch(ctx, w.slowSnapshot, turnReady, "status"))
	})
	if err != nil {
		return err
	}
	if err := w.awaitPlacement(ctx); err != nil {
		return err
	}
	return errors.Join(w.annotate(ctx, nil), w.write(func() error { return w.remove(ctx) }))
}

func (w *wave) annotate(ctx context.Context, value any) error {
	return w.changeNode(func() error { return w.env.Annotate(ctx, testenv.Node(w.annotatedNode), w.namespace, value) })
}

func (w *wave) awaitPlacement(ctx context.Context) error {
	// After a restart, watches back off for up to a minute, and failed pods for ten seconds at a time.
	ctx, cancel := context.WithTimeout(ctx, 2*testenv.Timeout)
	defer cancel()
	return testenv.Eventually(ctx, "its pods to be placed", func(ctx context.Context) error {
		time.Sleep(300 * time.Millisecond)
		pods, err := w.env.Client.CoreV1().Pods(w.namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		var waiting []error
		for _, pod := range pods.Items {
			node, allowed := pod.Spec.NodeName, w.allowed[pod.Name]
			if node == "" {
				waiting = append(waiting, fmt.Errorf("%s waits: %s", pod.Name, testenv.SchedulingMessage(&pod)))
			} else if allowed != nil && !slices.Contains(allowed, node) {
				return testenv.GiveUp(fmt.Errorf("%s is on %s, not one of %v", pod.Name, node, allowed))
			}
		}
		return errors.Join(waiting...)
	})
}

func (w *wave) remove(ctx context.Context) error {
	claims := w.env.Client.CoreV1().PersistentVolumeClaims(w.namespace)
	list, err := claims.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var rest []testenv.Object
	for _, claim := range list.Items {
		if claim.Spec.VolumeName != "" {
			rest = append(rest, testenv.Volume(claim.Spec.VolumeName, ""))
		}
	}
	for _, object := range slices.Concat(w.early, w.late) {
		_, isNode := object.(*corev1.Node)
		if isNode && !slices.Contains(w.pool, object) || object.GetObjectKind().GroupVersionKind().Group == testenv.Snapshots.Group {
			rest = append(rest, object)
		}
	}
	// Claims go first, since one that lost its pod could rightly be released.
	return errors.Join(
		claims.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		w.env.DeletePods(ctx, w.namespace),
		w.env.Delete(ctx, rest...),
	)
}
