package e2e

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

// bootTaint keeps pods off a new node until its drivers have registered, as the EBS driver's startup taint does.
var bootTaint = corev1.Taint{Key: "example.com/booting", Effect: corev1.TaintEffectNoSchedule}

// machines stands in for the kubelets, and the drivers' node plugins, on the nodes that Karpenter launches.
type machines struct {
	*testenv.Env
	local *testenv.Storage
	zonal []*testenv.Storage
}

// run works in the background until the test ends.
func (m machines) run(f *testenv.Fixture) {
	ctx, stopped := f.T.Context(), make(chan struct{})
	f.T.Cleanup(func() { <-stopped })
	go func() {
		defer close(stopped)
		for ticks := time.Tick(300 * time.Millisecond); ctx.Err() == nil; <-ticks {
			if err := errors.Join(m.bootNodes(ctx), m.startAndStopPods(ctx)); err != nil && ctx.Err() == nil {
				f.T.Errorf("the kubelets have stopped: %v", err)
				return
			}
		}
	}()
}

// isOutdated tells whether a write failed because its object has changed or gone, which the next round will see.
func isOutdated(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err)
}

func (m machines) bootNodes(ctx context.Context) error {
	// Karpenter puts a pool's startup taints on a node when it registers that node.
	nodes, err := m.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: "karpenter.sh/registered=true"})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		if slices.Contains(node.Spec.Taints, bootTaint) {
			if err := m.boot(ctx, &node); err != nil && !isOutdated(err) {
				return err
			}
		}
	}
	return nil
}

func (m machines) boot(ctx context.Context, node *corev1.Node) error {
	csiNode := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	for _, storage := range append([]*testenv.Storage{m.local}, m.zonal...) {
		csiNode.Spec.Drivers = append(csiNode.Spec.Drivers,
			storagev1.CSINodeDriver{Name: storage.Name, NodeID: node.Name, TopologyKeys: []string{storage.TopologyKey}})
	}
	if err := m.Create(ctx, csiNode); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	node, err := m.Client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	// A node's name can be longer than a label's value may be, so the node-local driver goes by the host name.
	node.Labels[m.local.TopologyKey] = node.Labels[corev1.LabelHostname]
	for _, storage := range m.zonal {
		node.Labels[storage.TopologyKey] = node.Labels[corev1.LabelTopologyZone]
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint == bootTaint })
	_, err = m.Client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	return err
}

func (m machines) startAndStopPods(ctx context.Context) error {
	pods, err := m.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		var err error
		if pod.DeletionTimestamp != nil {
			err = m.Delete(ctx, &pod)
		} else if pod.Status.Phase == corev1.PodPending {
			pod.Status.Phase = corev1.PodRunning
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
			_, err = m.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, &pod, metav1.UpdateOptions{})
		}
		if err != nil && !isOutdated(err) {
			return err
		}
	}
	return nil
}
