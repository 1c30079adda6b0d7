package e2e

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/testenv"
)

// awaitDenied takes requests in the chart's namespace, each as "verb resource[.group] [name]".
func awaitDenied(f *testenv.Fixture, account string, requests ...string) {
	f.T.Helper()
	for _, request := range requests {
		words := append(strings.Fields(request), "")
		resource, group, _ := strings.Cut(words[1], ".")
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + chartNamespace + ":" + account,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: chartNamespace, Verb: words[0], Group: group, Resource: resource, Name: words[2],
			},
		}}
		f.Eventually(account+" to be denied", func(ctx context.Context) error {
			answer, err := f.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			if err == nil && answer.Status.Allowed {
				return fmt.Errorf("it may %s", request)
			}
			return err
		})
	}
}

// chartClient acts as one of the chart's accounts.
func chartClient(f *testenv.Fixture, account string) kubernetes.Interface {
	f.T.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", f.Path(f.ServiceAccountKubeconfig(f.T.Context(), chartNamespace, account)))
	f.Must(err)
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	f.Must(err)
	return client
}

const deviceDriver, deviceResource = "devices.example.com", "example.com/device"

// addDevices adds two that every node can use. From 1.36, a pod can ask for one as an extended resource.
func addDevices(f *testenv.Fixture) {
	named := metav1.ObjectMeta{Name: deviceDriver}
	f.Create(
		&resourcev1.DeviceClass{ObjectMeta: named, Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: ptr.To(deviceResource)}},
		&resourcev1.ResourceSlice{ObjectMeta: named, Spec: resourcev1.ResourceSliceSpec{
			Driver:   deviceDriver,
			AllNodes: ptr.To(true),
			Pool:     resourcev1.ResourcePool{Name: "shared", ResourceSliceCount: 1},
			Devices:  []resourcev1.Device{{Name: "first"}, {Name: "second"}},
		}})
}

func wantingDevice(namespace, name string) *corev1.Pod {
	pod := testenv.Pod(namespace, name)
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{deviceResource: resource.MustParse("1")}
	return pod
}

// checkStockWrites makes the stock plugins use the rights that Berth's own cases leave untouched: binding an existing
// volume, allocating a device, and preempting.
func checkStockWrites(f *testenv.Fixture) {
	furnish(f, 1)
	namespace := f.NewNamespace()
	device := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "device"}}
	device.Spec.Devices.Requests = []resourcev1.DeviceRequest{
		{Name: "any", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: deviceDriver}},
	}
	addDevices(f)
	volume, claim := testenv.Volume(namespace+"-static", "n1"), testenv.Claim(namespace, "data")
	wholeNode := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("32")}
	victim := testenv.Pod(namespace, "victim", claim.Name)
	victim.Spec.Containers[0].Resources.Requests = wholeNode
	victim.Spec.TerminationGracePeriodSeconds = ptr.To[int64](0)
	victim.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimName: &device.Name}}
	f.Create(volume, device, claim, victim)
	f.WaitScheduled(victim)
	if f.Get(claim); claim.Spec.VolumeName != volume.Name {
		f.T.Errorf("the claim is bound to %s, not the existing volume", claim.Spec.VolumeName)
	}

	urgent := testenv.Pod(namespace, "urgent")
	urgent.Spec.Containers[0].Resources.Requests = wholeNode
	urgent.Spec.PriorityClassName = "urgent"
	f.Create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 1000})
	f.Eventually("the priority class to be known", func(ctx context.Context) error { return f.Env.Create(ctx, urgent) })
	f.WaitScheduled(urgent)

	if f.AtLeast("1.36") {
		extended := wantingDevice(namespace, "extended")
		f.Create(extended)
		f.WaitScheduled(extended)
	}
}
