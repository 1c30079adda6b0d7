package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

const coLocate = "berth.sched/co-locate"

// The gate's test plays holderCases too.
func TestAVolumeIsFollowedToItsMount(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	startAttaching(f)
	f.StartScheduler(testenv.SchedulerOptions{Flags: []string{testenv.NoFlush}})
	playAtOnce(t, f, holderCases, mountCases)
}

var holderCases = map[string]func(*repairFixture){
	"pods that only read go to the holder's node, and one that writes does not": func(s *repairFixture) {
		s.startHolder()
		s.Delete(s.awaitHeld())
		for i := range 6 {
			reader := s.pod(fmt.Sprint("reader-", i), nil)
			reader.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data0", MountPath: "/data", ReadOnly: true}}
			s.Create(reader)
			expectScheduledOn(s.Fixture, reader, s.b.Name)
		}
		writer := preferring(s.pod("writer", nil), s.a)
		s.Create(writer)
		expectScheduledOn(s.Fixture, writer, s.a.Name)
		if s.Get(writer); len(writer.Annotations) > 0 {
			s.T.Errorf("the writer was changed: %v", writer.Annotations)
		}
	},
	"a pod that must join the holder waits for its node, and is free once the volume is": func(s *repairFixture) {
		db, _ := s.startHolder()
		s.Patch(s.b, testenv.Fields{"spec": testenv.Fields{"unschedulable": true}})
		backup := s.awaitHeld()
		s.Delete(db)
		expectScheduledOn(s.Fixture, backup, s.a.Name)
		s.awaitAttached(s.a)
	},
	"a stale attachment draws no pod": func(s *repairFixture) {
		db, _ := s.startHolder()
		s.Delete(s.awaitHeld())
		s.keepMounted()
		s.Delete(db)
		s.awaitDecision("a pod to be free to go to the node a", func(probe *corev1.Pod) bool { return probe.Spec.NodeName != "" })
	},
}

// awaitHeld returns a pod that must join the holder but wants the node a, once Berth knows enough to hold such a pod.
func (s *repairFixture) awaitHeld() *corev1.Pod {
	return s.awaitDecision("Berth to know the holder", func(probe *corev1.Pod) bool { return probe.Spec.NodeName == "" })
}

// awaitDecision creates such pods until one is placed or held as wanted, since Berth's watches may lag.
func (s *repairFixture) awaitDecision(what string, isWanted func(*corev1.Pod) bool) (probe *corev1.Pod) {
	s.Eventually(what, func(context.Context) error {
		probe = testenv.Annotated(s.pod("", nil), coLocate, "required")
		probe.GenerateName, probe.Spec.NodeSelector[corev1.LabelHostname] = "probe-", s.a.Name
		s.Create(probe)
		s.Eventually("a decision", func(ctx context.Context) error {
			events, _ := s.controllerEvents(ctx, probe)
			if s.Get(probe); testenv.HasGate(probe) && len(events) > 0 && events[0].Reason == "GateHeld" {
				return nil
			} else if probe.Spec.NodeName != "" {
				return nil
			}
			return testenv.ContainsAll(testenv.SchedulingMessage(probe), "pod db uses it on node "+s.b.Name)
		})
		if isWanted(probe) {
			return nil
		}
		s.Delete(probe)
		return errors.New("not yet")
	})
	return probe
}

// Each of these gets the pod "app" stuck on the node a, and follows explain's advice.
var mountCases = map[string]func(*repairFixture){
	"a backup pod on another node than the database": func(s *repairFixture) {
		db, _ := s.startHolder()
		backup := s.pod("app", s.a)
		s.Create(backup)
		s.awaitStuck("pod db uses it on node "+s.b.Name, "Multi-Attach error", "Leave pod db running", coLocate+": required")
		expectSameOffline(s.Fixture, s.Kubeconfig, "-n", s.name)
		s.Delete(backup, s.awaitHeld())
		backup = testenv.Annotated(preferring(s.pod("app", nil), s.a), coLocate, "required")
		s.Create(backup)
		expectScheduledOn(s.Fixture, backup, s.b.Name)
		s.Get(db)
		s.awaitWell()
	},
	"a volume that is attached to a node that is gone": func(s *repairFixture) {
		db, claim := s.startHolder()
		s.keepMounted()
		s.Create(s.pod("app", s.a))
		s.awaitStuck("Multi-Attach error")
		s.Delete(s.b, db)
		s.followToAttachment(claim, "still attached to node "+s.b.Name+", which is gone", "is off")
	},
	"a volume that is attached to an unreachable node": func(s *repairFixture) {
		db, claim := s.startHolder()
		s.Patch(s.b, testenv.Fields{"spec": tainted(corev1.TaintNodeUnreachable)})
		s.keepMounted()
		s.Create(s.pod("app", s.a))
		s.awaitStuck("Multi-Attach error")
		s.Delete(db)
		s.followToAttachment(claim, "which is unreachable", "is off", "out-of-service")
	},
	"an attacher that fails": func(s *repairFixture) {
		db, _ := s.startHolder()
		s.Annotate(s.a, attachFault, "no free slot")
		s.Delete(db)
		s.Create(s.pod("app", s.a))
		s.awaitStuck("cannot be attached to its node "+s.a.Name, "no free slot", "Fix what the error names")
		s.Annotate(s.a, attachFault, nil)
		s.awaitWell()
	},
	"a node without the driver": func(s *repairFixture) {
		registered := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: s.a.Name}}
		s.Get(registered)
		drivers := registered.Spec.Drivers
		s.Patch(registered, testenv.Fields{"spec": testenv.Fields{"drivers": []any{}}})
		s.Must(s.Storage.Import(s.T.Context(), s.claim(nil), "shared"))
		s.Create(s.pod("app", s.a))
		s.awaitStuck("does not have the driver "+s.Storage.Name, "Start the node plugin")
		s.Patch(registered, testenv.Fields{"spec": testenv.Fields{"drivers": drivers}})
		s.awaitWell()
	},
	"a pod that its kubelet refused": func(s *repairFixture) {
		s.Must(s.Storage.Import(s.T.Context(), s.claim(nil), "shared"))
		pod := s.pod("app", s.a)
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfcpu", Message: "Pod was rejected: too little cpu"}
		s.Create(pod)
		s.awaitStuck("refused it with OutOfcpu", "too little cpu", "without nodeName")
		expectSameOffline(s.Fixture, s.Kubeconfig, "-n", s.name)
		s.Delete(pod)
		pod = s.pod("app", nil)
		s.Create(pod)
		s.WaitScheduled(pod)
		s.awaitWell()
	},
}

// awaitStuck returns the answer once it has these texts and the status 1.
func (s *repairFixture) awaitStuck(texts ...string) (answer string) {
	s.T.Helper()
	s.Eventually("explain to name the cause", func(context.Context) error {
		result := explainLive(s.Fixture, s.Kubeconfig, "-n", s.name)
		answer = result.Stdout
		return testenv.ContainsAll(fmt.Sprint("status ", result.ExitCode, "\n", answer), append(texts, "status 1\n", "/app is stuck")...)
	})
	return answer
}

func (s *repairFixture) awaitWell() {
	s.T.Helper()
	s.Eventually("explain to find nothing wrong", func(context.Context) error {
		if result := explainLive(s.Fixture, s.Kubeconfig, "-n", s.name); result.ExitCode != 0 {
			return errors.New(result.Stdout + result.Stderr)
		}
		return nil
	})
}

func (s *repairFixture) followToAttachment(claim *corev1.PersistentVolumeClaim, texts ...string) {
	s.T.Helper()
	(&incident{repairFixture: s, advice: s.awaitStuck(texts...)}).runAdvisedCommand()
	s.awaitAttached(s.a)
	s.awaitWell()
	s.CheckCopy(claim, claim)
}
