package e2e

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

// attachFault is a node annotation whose value the attacher reports as its error.
const attachFault = "example.com/attach-fault"

// startAttaching runs Kubernetes' own attach-detach controller, and stands in for a driver's attacher.
func startAttaching(f *testenv.Fixture) {
	f.StartStorage(testenv.StorageOptions{Driver: "network.example.com", Layout: testenv.NoTopology})
	f.Run(testenv.Command{Program: "kube-controller-manager", Args: []string{
		"--kubeconfig=" + f.Kubeconfig, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500",
		"--controllers=persistentvolume-attach-detach-controller", "--attach-detach-reconcile-sync-period=1s",
		"--flex-volume-plugin-dir=" + f.T.TempDir(),
	}})
	var running sync.WaitGroup
	f.T.Cleanup(running.Wait)
	running.Add(1)
	go func() {
		defer running.Done()
		for ctx := f.T.Context(); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			// A failed request is made again in the next round.
			_ = attachAll(ctx, f.Env)
		}
	}()
}

func attachAll(ctx context.Context, env *testenv.Env) error {
	all, err := env.Client.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, attachment := range all.Items {
		node := testenv.Node(attachment.Spec.NodeName)
		if attachment.Status.Attached || env.Get(ctx, node) != nil {
			continue
		}
		status := testenv.Fields{"attached": true, "attachError": nil}
		if fault := node.Annotations[attachFault]; fault != "" {
			status = testenv.Fields{"attachError": storagev1.VolumeError{Message: fault, Time: attachment.CreationTimestamp}}
		}
		err = errors.Join(err, env.Patch(ctx, &attachment, testenv.Fields{"status": status}, "status"))
	}
	return err
}

// startHolder runs the pod "db" on the node b, with the claim "data", and returns once that is attached.
func (s *repairFixture) startHolder() (*corev1.Pod, *corev1.PersistentVolumeClaim) {
	for _, node := range []*corev1.Node{s.a, s.b} {
		s.Annotate(node, "volumes.kubernetes.io/controller-managed-attach-detach", "true")
	}
	claim, db := s.claim(nil), s.pod("db", s.b)
	s.Must(s.Storage.Import(s.T.Context(), claim, "shared"))
	db.Status.Phase = corev1.PodRunning
	s.Create(db)
	s.awaitAttached(s.b)
	return db, claim
}

// awaitAttached waits for the attach-detach controller to list a volume on the node.
func (s *repairFixture) awaitAttached(node *corev1.Node) {
	s.T.Helper()
	s.Eventually("a volume to be attached to "+node.Name, func(ctx context.Context) error {
		if err := s.Env.Get(ctx, node); err != nil || len(node.Status.VolumesAttached) > 0 {
			return err
		}
		return errors.New("none is")
	})
}

// keepMounted has the node b go on reporting its volume as mounted, as a node that has failed does.
func (s *repairFixture) keepMounted() {
	inUse := []corev1.UniqueVolumeName{s.b.Status.VolumesAttached[0].Name}
	s.Patch(s.b, testenv.Fields{"status": testenv.Fields{"volumesInUse": inUse}}, "status")
}
