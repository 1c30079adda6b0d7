package e2e

import (
	"context"
	"fmt"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/testenv"
)

var chartDeployments = []string{"berth-scheduler", "berth-controller"}

func TestChartRunsBothPrograms(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{APIServerFlags: []string{crossNamespaceSources}})
	f.SchedulerName = "berth"
	namespace := testenv.Namespace(chartNamespace)
	namespace.Labels = map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}
	f.Create(namespace)
	impatient := testenv.Fields{"grace": "1s", "extraArgs": []string{"--writes-per-second=50"}}
	installChart(f, testenv.Fields{"controller": impatient})

	t.Run("the pods are restricted", func(t *testing.T) {
		f := f.For(t)
		for _, name := range chartDeployments {
			deployment := chartDeployment(f, name)
			if *deployment.Spec.Replicas != 2 {
				t.Errorf("%s has %d replicas", name, *deployment.Spec.Replicas)
			}
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: chartNamespace, Name: name}, Spec: deployment.Spec.Template.Spec}
			_, err := f.DryRun(t.Context(), pod)
			f.Must(err)
			awaitDenied(f, name, "get secrets", "list secrets", "list configmaps", "create pods", "patch pods",
				"update nodes", "delete persistentvolumeclaims", "delete persistentvolumes",
				"delete volumesnapshots.snapshot.storage.k8s.io", "update leases.coordination.k8s.io other")
		}
		awaitDenied(f, "berth-scheduler", "patch nodes")
		awaitDenied(f, "berth-controller", "delete pods")
	})

	scheduler := startChartPod(f, "berth-scheduler")
	awaitLeader(f, "berth-scheduler", "")
	t.Run("placement", func(t *testing.T) { checkPlacement(t, f) })
	t.Run("annotations", func(t *testing.T) { checkAnnotations(t, f) })
	t.Run("wake-ups", func(t *testing.T) { checkWakeUps(t, f, scheduler.scraped(f)) })
	t.Run("stock plugins", func(t *testing.T) { checkStockWrites(f.For(t)) })
	t.Run("stock roles", func(t *testing.T) { checkStockResources(f.For(t)) })
	t.Run("Berth's sentence comes before the other plugins'", func(t *testing.T) {
		f := f.For(t)
		furnish(f, 2)
		namespace := f.NewNamespace()
		pod := testenv.Pod(namespace, "large", "copy")
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1000")}
		f.Create(testenv.Clone(namespace, "copy", f.Source(namespace, "source", "n1").Name), pod)
		f.WaitPending(pod, "Insufficient cpu", "]. Berth: claim copy")
	})
	t.Run("metrics need a token", func(t *testing.T) {
		err := scheduler.probe(t.Context(), "/metrics")
		f.For(t).Must(testenv.ContainsAll(fmt.Sprint(err), "403"))
	})

	controller := startChartPod(f, "berth-controller")
	t.Run("repairs", func(t *testing.T) { checkRepairs(t, f) })

	for name, leader := range map[string]*chartPod{"berth-scheduler": scheduler, "berth-controller": controller} {
		first := awaitLeader(f, name, "")
		startChartPod(f, name)
		leader.Stop()
		awaitLeader(f, name, first)
	}
	t.Run("after the standbys took over", func(t *testing.T) {
		f := f.For(t)
		furnish(f, 3)
		checkCloneLandsWithItsSource(f)
	})
}

// awaitLeader returns the holder of a Lease, once that is someone other than previous.
func awaitLeader(f *testenv.Fixture, name, previous string) (holder string) {
	f.T.Helper()
	f.Eventually("a new holder of the Lease "+name, func(ctx context.Context) error {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: chartNamespace, Name: name}}
		err := f.Env.Get(ctx, lease)
		if holder = ptr.Deref(lease.Spec.HolderIdentity, ""); err == nil && (holder == "" || holder == previous) {
			return fmt.Errorf("it is held by %q", holder)
		}
		return err
	})
	return holder
}

func TestChartOptions(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	furnish(f, 3)
	installChart(f, nil)

	t.Run("a new guest and configuration roll both programs and reach them", func(t *testing.T) {
		f := f.For(t)
		registry := startRegistry(f)
		pinned, digest := registry.push(f, f.Path(testenv.Dist("berth.wasm")), "v1")
		f.Create(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: chartNamespace, Name: "registry"},
			Type:       corev1.SecretTypeDockerConfigJson,
			Data:       map[string][]byte{corev1.DockerConfigJsonKey: registry.dockerConfig},
		})
		guest := testenv.Fields{"url": pinned, "sha256": digest, "ca": registry.ca, "credentialsSecret": "registry"}
		values := testenv.Fields{"guest": guest, "schedulerName": "storage", "controller": testenv.Fields{"dryRun": true}}
		installChart(f, values)
		generations := map[string]int64{}
		for _, name := range chartDeployments {
			generations[name] = chartDeployment(f, name).Generation
		}
		guest["config"] = testenv.Fields{"drivers": testenv.Fields{testenv.Driver: testenv.Fields{"clone": "preferred"}}}
		installChart(f, values)
		for name, before := range generations {
			if chartDeployment(f, name).Generation == before {
				t.Errorf("a new configuration does not roll %s", name)
			}
		}
		awaitDenied(f, "berth-controller", "patch persistentvolumeclaims", "patch nodes", "create events")
		startChartPod(f, "berth-controller")
		awaitGuest(f, startChartPod(f, "berth-scheduler").scraped(f), digest)

		// The built-in mode would keep this pod waiting, since its source is on no node that exists.
		namespace := f.NewNamespace()
		claim, pod := testenv.Clone(namespace, "copy", "original"), testenv.Pod(namespace, "app", "copy")
		pod.Spec.SchedulerName = "storage"
		f.Source(namespace, "original", "gone")
		f.Create(claim, pod)
		awaitSelected(f, claim)
	})

	t.Run("the control plane's own scheduler can be replaced", func(t *testing.T) {
		f := f.For(t)
		installChart(f, testenv.Fields{"schedulerName": "default-scheduler", "scheduler": testenv.Fields{"enabled": false}})
		config, err := clientcmd.LoadFromFile(f.Kubeconfig)
		f.Must(err)
		config.AuthInfos["admin"].Impersonate = "system:kube-scheduler"
		text, err := clientcmd.Write(*config)
		f.Must(err)
		scheduler := f.StartScheduler(testenv.SchedulerOptions{
			Kubeconfig: f.Path(f.WriteFile("scheduler.conf", text)),
			Config:     testenv.Fields{"leaderElection": testenv.Fields{"leaderElect": true}},
		})
		checkCloneLandsWithItsSource(f)
		failOnForbidden(f, scheduler.Process)
	})

	t.Run("removing it leaves only the log of its last Job", func(t *testing.T) { uninstallChart(f.For(t), nil) })
}
