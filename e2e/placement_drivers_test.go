package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berth.sched/e2e/testenv"
)

// Each pod can run only on the node a, and its source is in the zone of b.
func TestDriversThatCopyElsewhereHoldNoPod(t *testing.T) {
	f := testenv.New(t, testenv.Options{})
	type parameters = map[string]string
	const clone, restore, held, runs = false, true, true, false
	cases := map[string]func(*repairFixture){}
	for name, c := range map[string]struct {
		driver          string
		isRestore, held bool
		// parameters are the StorageClass's for a clone, and the VolumeSnapshotClass's for a restore.
		parameters parameters
	}{
		"a zonal GCE clone":     {"pd.csi.storage.gke.io", clone, held, nil},
		"a Hyperdisk HA clone":  {"pd.csi.storage.gke.io", clone, runs, parameters{"type": "hyperdisk-balanced-high-availability"}},
		"an Azure ZRS clone":    {"disk.csi.azure.com", clone, runs, parameters{"STORAGEaccountType": "Premium_ZRS"}},
		"an RBD clone":          {"rook-ceph.rbd.csi.ceph.com", clone, runs, nil},
		"an RBD restore":        {"rook-ceph.rbd.csi.ceph.com", restore, runs, nil},
		"one into zonal pools":  {"rook-ceph.rbd.csi.ceph.com", restore, held, parameters{"topologyConstrainedPools": "[]"}},
		"a Proxmox clone":       {"csi.proxmox.sinextra.dev", clone, runs, nil},
		"an open-local restore": {"local.csi.aliyun.com", restore, runs, nil},
		"a read-only one":       {"local.csi.aliyun.com", restore, held, parameters{"csi.aliyun.com/readonly": "true"}},
		"a Scaleway restore":    {"csi.scaleway.com", restore, held, nil},
		"a rawfile restore":     {"rawfile.csi.openebs.io", restore, held, nil},
		"an EBS restore":        {"ebs.csi.aws.com", restore, runs, nil},
		"one from an Outpost":   {"ebs.csi.aws.com", restore, held, parameters{"outpostArn": "arn:aws:outposts:1"}},
	} {
		// Before the scheduler starts, since a class that it has yet to see has no parameters.
		snapshotClass := testenv.SnapshotClasses.New("", fmt.Sprint("class", len(cases)),
			testenv.Fields{"driver": c.driver, "deletionPolicy": "Delete", "parameters": c.parameters})
		f.Create(snapshotClass)
		cases[name] = func(s *repairFixture) {
			s.replaceClass(func(class *storagev1.StorageClass) { class.Provisioner, class.Parameters = c.driver, c.parameters })
			volume, source := testenv.BoundClaim(s.name, "source", s.b.Name)
			volume.Spec.CSI.Driver = c.driver
			volume.Spec.NodeAffinity.Required = testenv.LabelIn(corev1.LabelTopologyZone, zoneOf(s.b))
			s.Create(volume, source)
			claim := testenv.Clone(s.name, "data", "source")
			if c.isRestore {
				claim = testenv.Restore(s.name, "data", "nightly")
				content, snapshot := testenv.Snapshot(s.name, "nightly", volume)
				s.Must(unstructured.SetNestedField(content.Object, snapshotClass.GetName(), "spec", "volumeSnapshotClassName"))
				s.Create(content, snapshot)
			}
			pod := s.pod("app", nil)
			pod.Spec.NodeSelector[corev1.LabelHostname] = s.a.Name
			s.add(claim, nil)
			s.Create(pod)
			if c.held {
				s.WaitPending(pod, zoneOf(s.b))
			} else {
				awaitSelected(s.Fixture, claim)
			}
		}
	}
	f.StartScheduler(testenv.SchedulerOptions{})
	playAtOnce(t, f, cases)
}

// The stock scheduler gets a lone copy there too, after a failed bind. But a second claim stays on the first node.
func TestAPodFollowsADriverThatCopiesAtTheSource(t *testing.T) {
	f := testenv.New(t, testenv.Options{})
	f.StartStorage(testenv.StorageOptions{Driver: "topolvm.io", CopiesAtSource: true})
	// Each pod likes the wrong node best.
	start := func(s *repairFixture, claims ...string) *corev1.Pod {
		pod := testenv.Pod(s.name, "app", claims...)
		pod.Spec.NodeSelector = map[string]string{siteLabel: s.name}
		s.Create(preferring(pod, s.a))
		return pod
	}
	t.Run("stock", func(t *testing.T) {
		f := f.For(t)
		f.StartScheduler(testenv.SchedulerOptions{Stock: true})
		alone, both := newRepairFixture(f), newRepairFixture(f)
		alone.expectCopyOn(alone.b, alone.clone(nil), start(alone, "data"))
		both.clone(nil)
		// The scheduler gives the two claims their node one after the other, and may fail in between.
		logs := both.add(testenv.Claim(both.name, "logs"), both.a)
		both.WaitPending(start(both, "data", logs.Name), "PersistentVolume's node affinity")
	})
	t.Run("Berth", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		s.StartScheduler(testenv.SchedulerOptions{})
		s.expectCopyOn(s.b, s.clone(nil), start(s, "data", s.add(testenv.Claim(s.name, "logs"), nil).Name))
	})
}
