package e2e

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berth.sched/e2e/testenv"
)

const veleroNamespace = "velero"

var (
	veleroLocations = standIn("velero.io", "v1", "BackupStorageLocation", true)
	veleroBackups   = standIn("velero.io", "v1", "Backup", true)
	veleroRestores  = standIn("velero.io", "v1", "Restore", true)
)

// veleroStore is all that two clusters share: the folder with the backups, and the movers' repository.
type veleroStore struct {
	folder string
	moverRepository
}

// startCluster starts a backup cluster with Velero's objects and node agents. startVeleroServer completes it.
func (s *veleroStore) startCluster(t testing.TB, nodes ...string) *testenv.Fixture {
	f := startBackupCluster(t, veleroBackups.Group, nodes...)
	f.Patch(testenv.SnapshotClasses.New("", f.Storage.Name, nil), testenv.Fields{
		"metadata": testenv.Fields{"labels": testenv.Fields{"velero.io/csi-volumesnapshot-class": "true"}},
	})

	// Velero reads its own Deployment and DaemonSet for the pods that it makes. No controller runs these two.
	server := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: veleroNamespace, Name: "velero"}}
	server.Spec.Selector, server.Spec.Template = veleroTemplate(server.Name)
	agents := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: veleroNamespace, Name: "node-agent"}}
	agents.Spec.Selector, agents.Spec.Template = veleroTemplate(agents.Name)
	agents.Status.NumberReady = int32(len(nodes))
	location := veleroLocations.New(veleroNamespace, "default", testenv.Fields{"spec": testenv.Fields{
		"provider": "berth.sched/folder", "config": testenv.Fields{"root": s.folder},
		"objectStorage": testenv.Fields{"bucket": "backups"}, "default": true,
	}})
	f.Create(testenv.Namespace(veleroNamespace), server, agents, location)
	// The server looks for backups when it starts and then once a minute, but only in a location that is Available.
	f.Patch(location, testenv.Fields{"status": testenv.Fields{"phase": "Available"}})

	for _, node := range nodes {
		startVelero(f, []string{"node-agent", "server"}, "NODE_NAME="+node)
	}
	f.StartKubelets(s.playMover(f))
	return f
}

func veleroTemplate(name string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	labels := map[string]string{"name": name}
	return &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: "example.com/velero:1"}}},
	}
}

func startVeleroServer(f *testenv.Fixture) {
	f.T.Helper()
	startVelero(f, []string{
		"server", "--features=EnableCSI", "--plugin-dir=" + f.Path(testenv.Tool("velero-plugins")), "--profiler-address=",
		"--item-operation-sync-frequency=2s", "--concurrent-backups=4", "--item-block-worker-count=3",
	}, "CSI_SNAPSHOT_EARLY_FREQUENT_POLLING=true")
}

func startVelero(f *testenv.Fixture, args []string, variables ...string) {
	f.T.Helper()
	command := testenv.Command{Program: "velero", Args: args, Env: append(variables, "VELERO_NAMESPACE="+veleroNamespace)}
	startTool(f, command, "--metrics-address", "/metrics")
}

// playMover does the work of the pod that a node agent makes for a DataUpload or a DataDownload, which owns it.
func (s *veleroStore) playMover(f *testenv.Fixture) testenv.Workload {
	return func(ctx context.Context, pod *corev1.Pod, mounts testenv.Mounts) (bool, string, error) {
		owner := metav1.GetControllerOf(pod)
		if pod.Namespace != veleroNamespace || owner == nil {
			return false, "", nil
		}
		task := standIn("velero.io", "v2alpha1", owner.Kind, true).New(veleroNamespace, owner.Name, nil)
		if err := f.Env.Get(ctx, task); err != nil || statusOf(task, "phase") != "InProgress" {
			return false, "", err
		}
		result, err := s.move(f.Storage, task, mounts[string(owner.UID)])
		if err != nil {
			return false, "", err
		}
		// The agent waits for both these Events before it reads the pod's result.
		for _, reason := range []string{"Data-Path-Started", "Data-Path-Stopped"} {
			err := f.Env.Create(ctx, &corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{Namespace: veleroNamespace, GenerateName: strings.ToLower(reason) + "-"},
				InvolvedObject: corev1.ObjectReference{Kind: owner.Kind, Namespace: veleroNamespace, Name: owner.Name},
				Type:           corev1.EventTypeNormal, Reason: reason,
			})
			if err != nil {
				return false, "", err
			}
		}
		message, err := json.Marshal(result)
		return true, string(message), err
	}
}

// move copies the bytes of a DataUpload or a DataDownload, and returns the result that the agent expects.
func (s *veleroStore) move(storage *testenv.Storage, task *unstructured.Unstructured, handle string) (testenv.Fields, error) {
	spec := func(field string) string {
		value, _, _ := unstructured.NestedString(task.Object, "spec", field)
		return value
	}
	if task.GetKind() == "DataDownload" {
		return testenv.Fields{}, s.download(storage, spec("snapshotID"), handle)
	}
	key := repositoryKey(spec("sourceNamespace"), spec("sourcePVC"))
	return testenv.Fields{"snapshotID": key}, s.upload(storage, handle, key)
}
