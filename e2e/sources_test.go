package e2e

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"berth.sched/e2e/testenv"
)

func standIn(group, version, kind string, namespaced bool) testenv.CRD {
	return testenv.CRD{GroupVersionKind: schema.GroupVersionKind{Group: group, Version: version, Kind: kind}, Namespaced: namespaced}
}

var sourceCRDs = []testenv.CRD{
	standIn("cdi.kubevirt.io", "v1beta1", "VolumeCloneSource", true),
	standIn("cdi.kubevirt.io", "v1beta1", "StorageProfile", false),
	standIn("cdi.kubevirt.io", "v1beta1", "CDI", false),
	standIn("volsync.backube", "v1alpha1", "ReplicationDestination", true),
	standIn("topolvm.io", "v1", "LogicalVolume", false),
	standIn("zfs.openebs.io", "v1", "ZFSSnapshot", true),
	standIn("local.openebs.io", "v1alpha1", "LVMSnapshot", true),
	standIn("hwameistor.io", "v1alpha1", "LocalVolume", false),
	standIn("hwameistor.io", "v1alpha1", "LocalVolumeSnapshot", false),
}

// Each of the scenarios' manifests has the claim "data", whose source is on n2. The pod likes n1 best.
func TestPopulatorsAndDriversRecords(t *testing.T) {
	t.Parallel()
	shared := testenv.New(t, testenv.Options{})
	shared.Must(shared.InstallCRDs(t.Context(), sourceCRDs...))
	installChart(shared, testenv.Fields{"gate": testenv.Fields{"enabled": true}})
	shared.Delete(webhookConfiguration())
	start := func(f *testenv.Fixture, scheduler string, isGated bool) string {
		pod := testenv.Pod("default", "app", "data")
		if pod.Spec.SchedulerName = scheduler; isGated {
			testenv.Gated(pod)
		}
		f.Create(preferring(pod, testenv.Node("n1")))
		defer f.Delete(pod)
		return awaitSelected(f, testenv.Claim("default", "data"))
	}
	shared.StartScheduler(testenv.SchedulerOptions{Stock: true})
	// It can read snapshots, but no populator's or driver's resources.
	limited := shared.Path(shared.UserKubeconfig(t.Context(), "limited", "system:kube-scheduler", "system:volume-scheduler"))
	shared.Must(shared.Grant(t.Context(), "limited",
		testenv.Rule("snapshot.storage.k8s.io", "volumesnapshots volumesnapshotcontents", "list watch")))

	for name, warning := range map[string]string{
		"cdi": "volumeclonesources", "volsync": "replicationdestinations", "velero": "",
		"openebs": "zfssnapshots", "topolvm": "logicalvolumes", "hwameistor": "localvolumesnapshots",
	} {
		// Each program starts after the objects, since an object that it has yet to see rules nothing out.
		t.Run(name+" in berth-scheduler", func(t *testing.T) {
			f := applyManifest(shared.For(t), name)
			defer startChartPod(f, "berth-scheduler").Stop()
			if node := start(f, "berth", false); node != "n2" {
				t.Errorf("it went to %s", node)
			}
		})
		t.Run(name+" behind the gate", func(t *testing.T) {
			f := applyManifest(shared.For(t), name)
			startController(f, "--gate", "--disable=remember", "--kubeconfig="+
				f.Path(f.ServiceAccountKubeconfig(t.Context(), chartNamespace, "berth-controller")))
			if node := start(f, corev1.DefaultSchedulerName, true); node != "n2" {
				t.Errorf("it went to %s", node)
			}
		})
		if warning != "" {
			t.Run(name+" without the rights", func(t *testing.T) {
				f := applyManifest(shared.For(t), name)
				scheduler := f.StartScheduler(testenv.SchedulerOptions{Name: "limited", Kubeconfig: limited})
				if node := start(f, "limited", false); node != "n1" || !strings.Contains(scheduler.Log(), warning) {
					t.Errorf("it went to %s, and the log is:\n%s", node, scheduler.Log())
				}
			})
		}
	}
}

// applyManifest creates the objects of a scenario's manifest, until the test ends.
func applyManifest(f *testenv.Fixture, name string) *testenv.Fixture {
	file, err := os.Open(filepath.Join(f.Path(testenv.RepoRoot()), "testdata", "scenarios", "manifests", name+".yaml"))
	f.Must(err)
	defer file.Close()
	namespaced := []string{"PersistentVolumeClaim", "VolumeSnapshot", "VolumeCloneSource", "ReplicationDestination"}
	for documents := yaml.NewYAMLToJSONDecoder(file); ; {
		object := &unstructured.Unstructured{}
		if err := documents.Decode(&object.Object); errors.Is(err, io.EOF) {
			return f
		} else {
			f.Must(err)
		}
		objects := []*unstructured.Unstructured{object}
		if items, isList := object.Object["items"].([]any); isList {
			objects = nil
			for _, item := range items {
				node := &unstructured.Unstructured{Object: item.(testenv.Fields)}
				node.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Node"))
				objects = append(objects, node)
			}
		} else if slices.Contains(namespaced, object.GetKind()) {
			object.SetNamespace("default")
		}
		for _, each := range objects {
			f.Create(each)
			f.T.Cleanup(func() { f.Delete(each) })
		}
	}
}
