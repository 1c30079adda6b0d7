package e2e

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/testenv"
)

const allowExistingVolume = "berth.sched/allow-existing-volume"

// The gate's test plays copyCases too.
func TestACopyIsAlwaysMade(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	f.StartStorage(testenv.StorageOptions{})
	t.Run("by berth-scheduler alone", func(t *testing.T) {
		f := f.For(t)
		f.StartScheduler(testenv.SchedulerOptions{Flags: []string{testenv.NoFlush}})
		playAtOnce(t, f, copyCases(false))
		playAtOnce(t, f, choiceCases)
	})
	startController(f, "--writes-per-second=100")
	t.Run("with nodeName", func(t *testing.T) { playAtOnce(t, f, copyCases(true)) })
	t.Run("or else reported", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		s.addSource()
		s.replaceClass(immediate)
		spare, claim := s.availableVolume("spare", s.a, "1Gi"), s.add(testenv.Clone(s.name, "data", "source"), nil)
		s.awaitEvent(claim, "Warning BoundWithoutSource", spare.Name)
		expectAnswer(s.Fixture, explainLive(f, f.Kubeconfig, "-n", s.name), 1, "was bound to the existing volume "+spare.Name)
		s.Annotate(claim, allowExistingVolume, "true")
		expectAnswer(s.Fixture, explainLive(f, f.Kubeconfig, "-n", s.name), 0)
	})
}

// copyCases have Available volumes in the class, and their source on the node b. Pinned pods name that node.
func copyCases(pinned bool) map[string]func(*repairFixture) {
	return map[string]func(*repairFixture){
		"a burst of clones and restores": func(s *repairFixture) {
			s.addSource()
			s.ReadySnapshot(s.source, "nightly")
			s.addSpareVolumes()
			claims := s.burst(20, pinned)
			s.expectCopies(claims)
			s.awaitSaid(claims[0], "Normal VolumePassedOver", "Available volume "+s.name, allowExistingVolume)
		},
		"a source that is missing, and then comes": func(s *repairFixture) {
			s.addSpareVolumes()
			claims := s.burst(6, pinned)
			for _, claim := range claims {
				s.awaitSaid(testenv.Pod(s.name, claim.Name), "waits for its source", "is missing")
				if s.Get(claim); claim.Spec.VolumeName != "" || claim.Annotations[testenv.SelectedNode] != "" {
					s.T.Fatalf("%s did not wait: %v", claim.Name, claim)
				}
			}
			s.addSource()
			s.ReadySnapshot(s.source, "nightly")
			s.expectCopies(claims)
		},
		"a pod's other claim still gets an Available volume": func(s *repairFixture) {
			spare := s.addKnownSpareAndSource(pinned)
			claim := s.add(testenv.Clone(s.name, "data", "source"), nil)
			scratch, pod := s.add(testenv.Claim(s.name, "scratch"), nil), s.podOn(pinned, "app", "data", "scratch")
			s.Create(pod)
			s.expectCopyOn(s.b, claim, pod)
			if got := s.WaitBound(scratch).Name; got != spare.Name {
				s.T.Errorf("the other claim got %s", got)
			}
		},
		"a claim that allows an existing volume gets it": func(s *repairFixture) {
			spare := s.addKnownSpareAndSource(pinned)
			claim := s.add(testenv.Annotated(testenv.Clone(s.name, "data", "deleted"), allowExistingVolume, "true"), nil)
			// On a node that the volume does not reach, Kubernetes would ask for a copy.
			pod := s.podOn(pinned, "app", "data")
			pod.Spec.NodeSelector[corev1.LabelHostname] = s.b.Name
			s.Create(pod)
			if got := s.WaitBound(claim).Name; got != spare.Name {
				s.T.Errorf("the claim got %s", got)
			}
		},
	}
}

// choiceCases have a copy whose mode rules out no node. An Available volume must not hide what does.
var choiceCases = map[string]func(*repairFixture){
	"allowedTopologies": func(s *repairFixture) {
		s.replaceClass(func(class *storagev1.StorageClass) { class.AllowedTopologies = onlyOn(s.b) })
		s.expectIgnoredCopyOnB()
	},
}

func (s *repairFixture) expectIgnoredCopyOnB() {
	s.addSource()
	s.addSpareVolumes()
	claim := s.add(testenv.Annotated(testenv.Clone(s.name, "data", "source"), testenv.SourceTopology, "ignored"), nil)
	pod := preferring(s.pod("app", nil), s.a)
	s.Create(pod)
	s.expectFirstTime(claim, pod)
}

func TestACopyIsMadeOnlyWhereThereIsCapacity(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	f.StartStorage(testenv.StorageOptions{})
	s := newRepairFixture(f)
	driver := &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: f.Storage.Name}}
	driver.Spec.StorageCapacity = ptr.To(true)
	f.Create(driver)
	for node, size := range map[string]string{s.a.Name: "1Mi", s.b.Name: "1Ti"} {
		f.Create(&storagev1.CSIStorageCapacity{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: node}, StorageClassName: s.name,
			NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{testenv.TopologyKey: node}},
			Capacity:     ptr.To(testenv.Size(size)[corev1.ResourceStorage]),
		})
	}
	f.StartScheduler(testenv.SchedulerOptions{Flags: []string{testenv.NoFlush}})
	s.expectIgnoredCopyOnB()
}

// addSpareVolumes adds Available volumes on each node, on one that is gone, and for every node.
func (s *repairFixture) addSpareVolumes() {
	for i, node := range []*corev1.Node{s.a, s.a, s.b, s.b, testenv.Node("gone")} {
		s.availableVolume(fmt.Sprint("spare", i), node, "1Gi")
	}
	shared := testenv.Volume(s.name+"-shared", "")
	shared.Spec.StorageClassName, shared.Spec.NodeAffinity = s.name, nil
	s.Create(shared)
}

// addKnownSpareAndSource returns an Available volume that the scheduler has seen. It would ask for a new one otherwise.
// Volumes reach it in order, so placing a pod on the source's later volume shows that.
func (s *repairFixture) addKnownSpareAndSource(pinned bool) *corev1.PersistentVolume {
	spare := s.availableVolume("spare", s.b, "1Gi")
	s.addSource()
	first := s.podOn(pinned, "first", "source")
	s.Create(first)
	s.WaitScheduled(first)
	return spare
}

func (s *repairFixture) podOn(pinned bool, name string, claims ...string) *corev1.Pod {
	pod := s.pod(name, nil)
	pod.Spec.Volumes = testenv.Pod(s.name, name, claims...).Spec.Volumes
	if pinned {
		pod.Spec.NodeName = s.b.Name
	}
	return pod
}

// burst creates clones and restores in turn, and then all their pods at once. Each pod has its claim's name.
func (s *repairFixture) burst(count int, pinned bool) []*corev1.PersistentVolumeClaim {
	claims := make([]*corev1.PersistentVolumeClaim, count)
	for i := range claims {
		name := fmt.Sprint("copy-", i)
		claims[i] = s.add([]*corev1.PersistentVolumeClaim{
			testenv.Clone(s.name, name, "source"), testenv.Restore(s.name, name, "nightly"),
		}[i%2], nil)
	}
	s.Must(testenv.InParallel(s.T.Context(), count, func(ctx context.Context, i int) error {
		return s.Env.Create(ctx, s.podOn(pinned, claims[i].Name, claims[i].Name))
	}))
	return claims
}

func (s *repairFixture) expectCopies(claims []*corev1.PersistentVolumeClaim) {
	s.T.Helper()
	for _, claim := range claims {
		s.expectFirstTime(claim, testenv.Pod(s.name, claim.Name))
	}
}

// awaitSaid waits for an Event on the object, from whichever program.
func (s *repairFixture) awaitSaid(object testenv.Object, texts ...string) {
	s.T.Helper()
	s.Eventually(fmt.Sprint("an Event with ", texts), func(ctx context.Context) error {
		events, err := s.Client.CoreV1().Events(s.name).List(ctx, metav1.ListOptions{
			FieldSelector: "involvedObject.name=" + object.GetName(),
		})
		if err != nil {
			return err
		}
		var said []string
		for _, event := range events.Items {
			said = append(said, event.Type, event.Reason, event.Message)
		}
		return testenv.ContainsAll(fmt.Sprint(said), texts...)
	})
}
