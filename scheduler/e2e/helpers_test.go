package e2e

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/scheduler/internal/testenv"
)

// Without this flag the API server drops a dataSourceRef that has a namespace.
const crossNamespaceSources = "--feature-gates=CrossNamespaceVolumeDataSource=true"

// furnish adds the nodes n1 to n<count>, the class and a provisioner. When the test ends it removes them, and every
// pod, so that the control plane can be used again.
func furnish(f *testenv.Fixture, count int) *testenv.Provisioner {
	f.T.Helper()
	f.Create(append(testenv.Nodes(count), testenv.Class())...)
	f.T.Cleanup(func() {
		ctx := context.Background()
		pods, err := f.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
		f.Must(err)
		for i := range pods.Items {
			f.Delete(&pods.Items[i])
		}
		f.Must(f.Client.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		f.Delete(testenv.Class())
	})
	return f.StartProvisioner(nil)
}

// selecting is a pod with a selector over node annotations.
func selecting(namespace, name, selector string) *corev1.Pod {
	return testenv.Annotated(testenv.Pod(namespace, name), testenv.AnnotationSelector, selector)
}

// from moves a claim's source to another namespace.
func from(namespace string, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	source := claim.Spec.DataSource
	claim.Spec.DataSource = nil
	claim.Spec.DataSourceRef = &corev1.TypedObjectReference{
		APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name, Namespace: &namespace,
	}
	return claim
}

var (
	notReadyTaint = corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
	liftTaints    = testenv.Fields{"spec": testenv.Fields{"taints": nil}}
	turnReady     = testenv.Fields{"status": testenv.Fields{"readyToUse": true}}
)

func waitParked(f *testenv.Fixture, scheduler *testenv.Scheduler, count int) testenv.Metrics {
	f.T.Helper()
	metrics, err := scheduler.WaitParked(f.T.Context(), count)
	f.Must(err)
	return metrics
}
