package e2e

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

func TestControllerRepairsAndRefuses(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	controller := startController(f, "--kubeconfig="+controllerRights(f, "controller"),
		"--scheduler-name=default-scheduler")
	checkRepairs(t, f)

	t.Run("another scheduler's pod is freed only from a node that is gone", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		claim, pod := s.clone(s.a), s.pod("app", nil)
		pod.Spec.SchedulerName = "another"
		s.Create(pod)
		s.report(claim, "NotFound", 0)
		s.expectKept(claim)
		s.Delete(s.a)
		s.awaitReleased(claim, "gone")
	})
	if log := controller.Log(); strings.Contains(log, "missing permission") {
		t.Errorf("the documented rights are not enough:\n%s", log)
	}
}

// checkRepairs needs the CRDs, no provisioner, and a controller with a short grace that serves f.SchedulerName.
// A scheduler may run.
func checkRepairs(t *testing.T, f *testenv.Fixture) {
	playAtOnce(t, f, pinCases, rejectCases, releaseCases, guardCases, otherRepairCases)
}

// playAtOnce gives each case a fixture.
func playAtOnce(t *testing.T, f *testenv.Fixture, groups ...map[string]func(*repairFixture)) {
	var running subtests
	for _, cases := range groups {
		for name, play := range cases {
			running.start(t, name, func(t *testing.T) { play(newRepairFixture(f.For(t))) })
		}
	}
	running.Wait()
}

var pinCases = map[string]func(*repairFixture){
	"a pinned pod's claim gets its node": func(s *repairFixture) {
		claim := s.clone(nil)
		s.Create(s.pod("app", s.b))
		s.awaitPinned(claim, s.b)
	},
	"a pinned pod gets the smallest volume that fits on its node": func(s *repairFixture) {
		others := []*corev1.PersistentVolume{
			s.availableVolume("tiny", s.a, "1Mi"), s.availableVolume("large", s.a, "5Gi"), s.availableVolume("elsewhere", s.b, "1Gi"),
		}
		best, claim := s.availableVolume("best", s.a, "2Gi"), s.claim(nil)
		s.settle()
		s.Create(s.pod("app", s.a))
		s.awaitEvent(claim, "Normal VolumeReserved", best.Name)
		s.settle()
		for _, volume := range append(others, best) {
			s.Get(volume)
			if reference := volume.Spec.ClaimRef; (reference != nil && reference.UID == claim.UID) != (volume == best) {
				s.T.Errorf("%s has the claimRef %v", volume.Name, reference)
			}
		}
		s.expectAnnotation(claim, testenv.SelectedNode, "")
	},
	"a finished pod is not pinned": func(s *repairFixture) {
		pod := s.pod("app", s.a)
		pod.Status.Phase = corev1.PodFailed
		s.Create(pod)
		s.settle()
		claim := s.claim(nil)
		s.settle()
		s.expectAnnotation(claim, testenv.SelectedNode, "")
	},
	"the class rules the pinned node out": func(s *repairFixture) {
		s.replaceClass(func(class *storagev1.StorageClass) { class.AllowedTopologies = onlyOn(s.b) })
		s.settle()
		s.expectPinRefused(s.claim(nil), "allowedTopologies")
	},
	"no static volume is on the pinned node": func(s *repairFixture) {
		s.replaceClass(func(class *storagev1.StorageClass) { class.Provisioner = "kubernetes.io/no-provisioner" })
		s.availableVolume("elsewhere", s.b, "1Gi")
		s.settle()
		claim := s.claim(nil)
		s.expectPinRefused(claim, "no Available volume")
		s.awaitEvent(claim, "Normal VolumeReserved", s.availableVolume("late", s.a, "1Gi").Name)
	},
	"the source rules the pinned node out": func(s *repairFixture) {
		s.expectPinRefused(s.clone(nil), "cannot reach")
	},
	"a pin waits for its source": func(s *repairFixture) {
		claim := s.add(testenv.Clone(s.name, "data", "source"), nil)
		s.expectPinRefused(claim, "source")
		s.Create(testenv.BoundClaim(s.name, "source", s.a.Name))
		s.awaitPinned(claim, s.a)
	},
	"two pinned pods disagree": func(s *repairFixture) {
		first, second := s.pod("first", s.a), s.pod("second", s.b)
		s.Create(first, second)
		s.settle()
		claim := s.claim(nil)
		s.awaitEvent(first, "Warning PinRefused", "different nodes")
		s.awaitEvent(second, "Warning PinRefused", "different nodes")
		s.expectAnnotation(claim, testenv.SelectedNode, "")
		s.Delete(second)
		s.awaitPinned(claim, s.a)
	},
	"a selected node is never rewritten": func(s *repairFixture) {
		claim, pod := s.claim(s.a), s.pod("app", s.b)
		s.Create(pod)
		s.awaitEvent(pod, "Warning PinRefused", "already selected")
		s.expectKept(claim)
	},
	"a claim that was handed back is pinned again only after a backoff": func(s *repairFixture) {
		claim := s.claim(nil)
		s.Create(s.pod("app", s.a))
		s.awaitPinned(claim, s.a)
		began := time.Now()
		s.Annotate(claim, testenv.SelectedNode, nil)
		s.awaitEvent(claim, "Normal RejectionLifted", "its time is up")
		s.awaitPinned(claim, s.a)
		if waited := time.Since(began); waited < 28*time.Second {
			s.T.Errorf("it waited only %v", waited)
		}
		s.handBack(claim, "for 1m")
	},
}

func (s *repairFixture) expectPinRefused(claim *corev1.PersistentVolumeClaim, why string) {
	s.T.Helper()
	pod := s.pod("app", s.a)
	s.Create(pod)
	s.awaitEvent(pod, "Warning PinRefused", claim.Name, why)
	s.expectAnnotation(claim, testenv.SelectedNode, "")
}

// handBack takes the node a away as a provisioner does, and waits for it to be rejected.
func (s *repairFixture) handBack(claim *corev1.PersistentVolumeClaim, texts ...string) {
	s.T.Helper()
	s.Annotate(claim, testenv.SelectedNode, nil)
	s.awaitEvent(claim, "Normal NodeRejected", append(texts, s.a.Name)...)
	s.Must(testenv.ContainsAll(s.annotation(claim, testenv.RejectedNodes), s.a.Name))
}

var rejectCases = map[string]func(*repairFixture){
	"a rejection clears when the class changes": func(s *repairFixture) {
		claim := s.claim(s.a)
		s.settle()
		s.handBack(claim)
		s.Annotate(s.class, "example.com/fixed", "yes")
		s.awaitEvent(claim, "Normal RejectionLifted", "StorageClass changed")
		s.expectAnnotation(claim, testenv.RejectedNodes, "")
	},
	"a rejection clears when the node's capacity changes": func(s *repairFixture) {
		capacity := &storagev1.CSIStorageCapacity{
			ObjectMeta:       metav1.ObjectMeta{Namespace: s.name, Name: "a"},
			StorageClassName: s.name,
			NodeTopology:     &metav1.LabelSelector{MatchLabels: map[string]string{testenv.TopologyKey: s.a.Name}},
			Capacity:         resource.NewQuantity(1, resource.BinarySI),
		}
		s.Create(capacity)
		claim := s.claim(s.a)
		s.settle()
		s.handBack(claim)
		s.Patch(capacity, testenv.Fields{"capacity": "100Gi"})
		s.awaitEvent(claim, "Normal RejectionLifted", "capacity changed")
		s.expectAnnotation(claim, testenv.RejectedNodes, "")
	},
}

var otherRepairCases = map[string]func(*repairFixture){
	"a class that changes touches its pending claims once, and their node stays": func(s *repairFixture) {
		claim := s.claim(s.a)
		s.settle()
		for _, change := range []func(){
			func() { s.Annotate(s.class, "example.com/fixed", "yes") },
			func() {
				s.replaceClass(func(class *storagev1.StorageClass) { class.Parameters = map[string]string{"a": "b"} })
			},
		} {
			change()
			s.Eventually("a touch for this revision of the class", func(ctx context.Context) error {
				revision := string(s.class.UID) + "/" + s.class.ResourceVersion
				return errors.Join(s.Env.Get(ctx, claim),
					testenv.ContainsAll(claim.Annotations[repairHistory], revision))
			})
			s.awaitEvent(claim, "Normal ProvisioningRetried", s.name)
			touched := claim.ResourceVersion
			if s.expectKept(claim); claim.ResourceVersion != touched {
				s.T.Error("it was touched again")
			}
		}
	},
	"a snapshot's place outlives its source": func(s *repairFixture) {
		volume := s.availableVolume("source", s.b, "1Mi")
		content, snapshot := testenv.Snapshot(s.name, "nightly", volume)
		s.Create(content, snapshot)
		s.awaitEvent(content, "Normal SourceAffinityRecorded", volume.Name)
		s.Must(testenv.ContainsAll(s.annotation(content, testenv.SourceAffinity), testenv.TopologyKey, s.b.Name))
		s.Patch(volume, testenv.Fields{"metadata": testenv.Fields{"finalizers": nil}})
		s.Delete(volume)
		s.settle()
		s.expectPinRefused(s.add(testenv.Restore(s.name, "data", "nightly"), nil), "cannot reach")
	},
}
