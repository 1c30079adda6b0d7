package e2e

import (
	"context"
	"fmt"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

const gateAdded = "gate.berth.sched/added"

// selectionCases have a copy with one place, so the gate selects its node and leaves the pod as it is.
var selectionCases = map[string]func(*repairFixture){
	"a copy that is handed back is given a node again": func(s *repairFixture) {
		s.addSpareVolumes()
		s.Storage.SetFault(s.b.Name, full)
		claim, pod := s.clone(nil), s.startPod()
		s.awaitEvent(claim, "Normal NodeRejected")
		s.expectStillGated(pod)
		s.Storage.SetFault(s.b.Name, healthy)
		s.expectUntouched(claim, pod)
	},
	"a slow copy keeps the gate, and gives no Warning": func(s *repairFixture) {
		s.addSource()
		s.Storage.SetFault(s.b.Name, stalled)
		claim, pod := s.add(testenv.Clone(s.name, "data", "source"), nil), s.startPod()
		s.awaitSaid(claim, "DeadlineExceeded")
		s.awaitEvent(pod, "Normal GateHeld", "is being made on "+s.b.Name)
		s.settle()
		s.expectStillGated(pod)
		for _, object := range []testenv.Object{claim, pod} {
			events, err := s.controllerEvents(s.T.Context(), object)
			s.Must(err)
			for _, event := range events {
				if event.Type == corev1.EventTypeWarning {
					s.T.Errorf("%s got the Warning %s", object.GetName(), event.Message)
				}
			}
		}
		s.Storage.SetFault(s.b.Name, healthy)
		s.expectUntouched(claim, pod)
	},
	"no node is selected while the pod has another gate": func(s *repairFixture) {
		claim, pod := s.clone(nil), s.pod("app", nil)
		own := testenv.LabelIn(siteLabel, s.name)
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: own}}
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/quota"}}
		s.Create(pod)
		s.awaitEvent(pod, "Normal GateHeld", "the gate example.com/quota")
		s.expectAnnotation(claim, testenv.SelectedNode, "")
		s.Patch(pod, testenv.Fields{"spec": testenv.Fields{"schedulingGates": []testenv.Fields{{"name": testenv.Gate}}}})
		s.expectUntouched(claim, pod)
	},
	"a second claim follows the copy": func(s *repairFixture) {
		claim, cache := s.clone(nil), s.add(testenv.Claim(s.name, "cache"), nil)
		pod := preferring(s.podOn(false, "app", "cache", "data"), s.a)
		s.Create(pod)
		s.expectUntouched(claim, pod)
		expectCallsOnlyIn(s.Fixture, cache, s.b.Name)
	},
	"no volume is made beside a pod that this one must avoid": func(s *repairFixture) {
		other := testenv.Pod(s.name, "other")
		other.Labels, other.Spec.NodeName = map[string]string{"app": "db"}, s.b.Name
		s.Create(other)
		s.Patch(other, testenv.Fields{"status": testenv.Fields{"phase": "Running"}}, "status")
		claim, pod := s.clone(nil), s.pod("app", nil)
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: other.Labels},
			}},
		}}
		s.Create(pod)
		s.awaitEvent(pod, "Normal GateHeld", "anti-affinity")
		s.expectAnnotation(claim, testenv.SelectedNode, "")
		s.Delete(other)
		s.expectUntouched(claim, pod)
	},
	"no volume is asked of a node that lacks the driver": func(s *repairFixture) {
		registered := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: s.b.Name}}
		s.Get(registered)
		s.Delete(registered)
		claim, pod := s.clone(nil), s.startPod()
		s.awaitEvent(pod, "Normal GateHeld", "does not have the driver")
		s.expectAnnotation(claim, testenv.SelectedNode, "")
		registered.ResourceVersion, registered.UID = "", ""
		s.Create(registered)
		s.expectUntouched(claim, pod)
	},
	"a pod that version 0.2 changed is cleaned when it is restored": func(s *repairFixture) {
		claim, pod := s.clone(nil), s.pod("app", nil)
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: testenv.LabelIn(testenv.TopologyKey, "elsewhere"),
		}}
		s.Create(testenv.Annotated(pod, gateAdded, fmt.Sprintf(
			`{"version":1,"required":[{"matchExpressions":[{"key":%q,"operator":"In","values":["elsewhere"]}]}]}`, testenv.TopologyKey)))
		if pod.Spec.Affinity != nil && pod.Spec.Affinity.NodeAffinity != nil {
			s.T.Errorf("the pod still has %v", pod.Spec.Affinity)
		}
		s.expectUntouched(claim, pod)
	},
}

func TestTheGateBesideASlowControlPlane(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	f.StartStorage(testenv.StorageOptions{})
	ofScheduler, ofController := startLaggingProxy(f), startLaggingProxy(f)
	f.StartScheduler(testenv.SchedulerOptions{Stock: true, Kubeconfig: ofScheduler.kubeconfig, Flags: []string{testenv.NoFlush}})
	startController(f, "--gate", "--kubeconfig="+ofController.kubeconfig)

	t.Run("the scheduler hears of the pod before its bound claim", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		s.addSpareVolumes()
		claim := s.clone(nil)
		// Claims reach the scheduler in order, so it now knows the copy as one that has no node.
		later := testenv.Claim(s.name, "later")
		later.Spec.Resources.Requests = testenv.Size("1Ti")
		s.add(later, nil)
		witness := s.podOn(false, "witness", "later")
		s.Create(witness)
		s.WaitScheduled(witness)

		catchUp := ofScheduler.hold(t, "persistentvolumeclaims")
		pod := testenv.Gated(preferring(s.pod("app", nil), s.a))
		s.Create(pod)
		s.awaitEvent(pod, "Normal GateLifted")
		s.Eventually("the scheduler to have tried the pod", func(ctx context.Context) error {
			if s.Get(pod); pod.Spec.NodeName == "" && pod.Status.NominatedNodeName == "" && pod.Status.Conditions[0].Reason == corev1.PodReasonSchedulingGated {
				return testenv.ContainsAll(fmt.Sprint(ofScheduler.seen()), "/namespaces/"+s.name+"/persistentvolumeclaims/data")
			}
			return nil
		})
		catchUp()
		s.expectUntouched(claim, pod)
	})

	t.Run("Events are held up", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		catchUp := ofController.hold(t, "create events")
		s.Must(testenv.InParallel(t.Context(), 100, func(ctx context.Context, i int) error {
			return s.Env.Create(ctx, testenv.Gated(testenv.Pod(s.name, fmt.Sprint("plain-", i))))
		}))
		claim, pod := s.clone(nil), testenv.Gated(s.pod("app", nil))
		s.Create(pod)
		s.expectUntouched(claim, pod)
		catchUp()
		s.awaitEvent(pod, "Normal GateLifted")
	})
}

// expectUntouched checks that the copy is made at its source the first time, and that the pod keeps its affinity.
func (s *repairFixture) expectUntouched(claim *corev1.PersistentVolumeClaim, pod *corev1.Pod) {
	s.T.Helper()
	own := pod.Spec.Affinity.DeepCopy()
	s.expectFirstTime(claim, pod)
	if s.Get(pod); !reflect.DeepEqual(pod.Spec.Affinity, own) || pod.Annotations[gateAdded] != "" {
		s.T.Errorf("the pod has the affinity %v and the annotations %v", pod.Spec.Affinity, pod.Annotations)
	}
}
