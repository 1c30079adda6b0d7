package testenv

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"berth.sched/e2e/driver"
)

// Mounts has the driver's handle for each of a pod's volumes that is a claim, by the volume's name in the pod.
type Mounts map[string]string

// Workload plays the one container of a running pod. It is called again and again, until it says that the container has
// exited. The pod has then succeeded, with that termination message.
type Workload func(ctx context.Context, pod *corev1.Pod, mounts Mounts) (exited bool, message string, err error)

// StartKubelets stands in for the kubelets of all nodes until the test ends, on a Storage with node-local volumes. A
// pod starts only if the data of all its claims is on its node, and a pod that is being deleted goes at once.
func (f *Fixture) StartKubelets(workload Workload) {
	ctx, stopped := f.T.Context(), make(chan struct{})
	f.T.Cleanup(func() { <-stopped })
	placed := cache.NewSharedInformer(cache.NewListWatchFromClient(
		f.Client.CoreV1().RESTClient(), "pods", "", fields.OneTermNotEqualSelector("spec.nodeName", ""),
	), &corev1.Pod{}, 0)
	go placed.RunWithContext(ctx)
	k := &kubelets{Env: f.Env, workload: workload, containers: map[types.UID]*container{}}
	go func() {
		defer close(stopped)
		for ticks := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-ticks {
			for _, object := range placed.GetStore().List() {
				pod := object.(*corev1.Pod).DeepCopy()
				// An object that has changed or gone meanwhile is left to the next round.
				err := k.sync(ctx, pod)
				if err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
					f.T.Errorf("the kubelets stopped at pod %s/%s: %v", pod.Namespace, pod.Name, err)
					return
				}
			}
		}
	}()
}

type kubelets struct {
	*Env
	workload Workload
	// containers has one for each pod that has started. It outlasts a failed update of the pod's status.
	containers map[types.UID]*container
}

type container struct {
	mounts  Mounts
	exited  bool
	message string
}

func (k *kubelets) sync(ctx context.Context, pod *corev1.Pod) (err error) {
	pods := k.Client.CoreV1().Pods(pod.Namespace)
	if pod.DeletionTimestamp != nil {
		options := metav1.NewDeleteOptions(0)
		options.Preconditions = metav1.NewUIDPreconditions(string(pod.UID))
		return pods.Delete(ctx, pod.Name, *options)
	}
	c := k.containers[pod.UID]
	if c == nil {
		mounts, err := k.mount(ctx, pod)
		if errors.Is(err, errNotOnNode) {
			return nil
		} else if err != nil {
			return err
		}
		c = &container{mounts: mounts}
		k.containers[pod.UID] = c
	}
	if pod.Status.Phase == corev1.PodRunning && !c.exited {
		if c.exited, c.message, err = k.workload(ctx, pod, c.mounts); err != nil {
			return err
		}
	}
	if c.report(pod) {
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	}
	return err
}

// report writes the container's state into the pod's status, and says whether that changed the pod's phase.
func (c *container) report(pod *corev1.Pod) bool {
	phase, state := corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	if c.exited {
		phase, state = corev1.PodSucceeded, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: c.message}}
	}
	changed := pod.Status.Phase != phase
	pod.Status.Phase, pod.Status.ContainerStatuses = phase, []corev1.ContainerStatus{{
		Name: pod.Spec.Containers[0].Name, Image: pod.Spec.Containers[0].Image, State: state, Ready: !c.exited,
	}}
	return changed
}

var errNotOnNode = errors.New("a claim has no volume on the pod's node")

func (k *kubelets) mount(ctx context.Context, pod *corev1.Pod) (Mounts, error) {
	mounts, core := Mounts{}, k.Client.CoreV1()
	for _, wanted := range pod.Spec.Volumes {
		if wanted.PersistentVolumeClaim == nil {
			continue
		}
		claim, err := core.PersistentVolumeClaims(pod.Namespace).Get(ctx, wanted.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		if claim.Status.Phase != corev1.ClaimBound {
			return nil, errNotOnNode
		}
		volume, err := core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		if mounts[wanted.Name] = volume.Spec.CSI.VolumeHandle; driver.Place(mounts[wanted.Name]) != pod.Spec.NodeName {
			return nil, errNotOnNode
		}
	}
	return mounts, nil
}

// WaitRunning refreshes the pod until the kubelets have started it.
func (f *Fixture) WaitRunning(pod *corev1.Pod) {
	f.T.Helper()
	f.Eventually("pod "+pod.Name+" to run", func(ctx context.Context) error {
		if err := f.Env.Get(ctx, pod); err != nil || pod.Status.Phase == corev1.PodRunning {
			return err
		}
		return fmt.Errorf("its node is %q, and its status says %q", pod.Spec.NodeName, SchedulingMessage(pod))
	})
}
