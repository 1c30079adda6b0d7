package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/driver"
	"berth.sched/e2e/testenv"
)

var (
	healthy = driver.Fault{}
	stalled = driver.Fault{Stall: true}
	full    = driver.Fault{Code: codes.ResourceExhausted}
	broken  = driver.Fault{Code: codes.Internal}
)

// Each case does what a Warning says and nothing else. Its storage then checks that no volume has leaked.
func TestRecoveryOnTheRealSidecars(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{InUseProtection: true})
	f.StartScheduler(testenv.SchedulerOptions{Flags: []string{testenv.NoFlush}})
	startController(f)
	for name, group := range map[string]struct {
		storage testenv.StorageOptions
		cases   map[string]func(*repairFixture)
	}{
		"central":     {testenv.StorageOptions{}, centralCases},
		"no driver":   {testenv.StorageOptions{}, missingDriverCases},
		"cached":      {testenv.StorageOptions{}, topologyCacheCases},
		"skipping":    {testenv.StorageOptions{}, skippedClaimCases},
		"per node":    {testenv.StorageOptions{Layout: testenv.PerNode}, perNodeCases},
		"no topology": {testenv.StorageOptions{Driver: "nfs.example.com", Layout: testenv.NoTopology}, sharedCases},
		"zonal": {
			testenv.StorageOptions{Driver: "ebs.csi.aws.com", Layout: testenv.Zonal, CopiesAtSource: true}, zonalCases,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := f.For(t)
			f.StartStorage(group.storage)
			playAtOnce(t, f, group.cases)
		})
	}
}

var centralCases = map[string]func(*repairFixture){
	"after AlreadyExists the node stays until the volume is deleted": func(s *repairFixture) {
		claim := s.cloneWithLeftover()
		s.followAdviceOnVolume(claim, s.startPod())
	},
	"after an orphaned volume the node stays until that is deleted": func(s *repairFixture) {
		s.Storage.SetFault(s.a.Name, driver.Fault{Orphan: true})
		claim := s.clone(s.a)
		s.awaitFailure("volume is orphaned")
		s.followAdviceOnVolume(claim, s.startPod())
	},
	"a node that goes with a volume is released, and the Event says so": func(s *repairFixture) {
		claim, pod := s.cloneWithLeftover(), s.startPod()
		s.Delete(s.a)
		s.awaitReleased(claim, "a disk is left behind")
		s.deleteLeftover(claim)
		s.expectCopyOn(s.b, claim, pod)
	},
	"a wrong class is named, and no release is advised": func(s *repairFixture) {
		s.replaceClass(func(class *storagev1.StorageClass) {
			class.Parameters = map[string]string{"csi.storage.k8s.io/typo": "yes"}
		})
		s.addSource()
		claim, pod := s.claim(s.a), s.startPod()
		s.expectNoCommand(s.awaitEvent(claim, "Warning ReleaseRefused", "csi.storage.k8s.io/typo", "Correct the claim"))
		s.expectKept(claim)
		s.replaceClass(func(class *storagev1.StorageClass) { class.Parameters = nil })
		s.expectPodOn(s.a, pod)
	},
}

var missingDriverCases = map[string]func(*repairFixture){
	"a node on which the driver does not run is released and rejected": func(s *repairFixture) {
		s.Patch(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: s.a.Name}},
			testenv.Fields{"spec": testenv.Fields{"drivers": []any{}}})
		// A new provisioner lists the CSINodes afresh.
		s.Must(s.Storage.Restart(s.a.Name))
		claim := s.claim(s.a)
		s.awaitFailure("error generating accessibility requirements")
		pod := s.startPod()
		s.awaitReleased(claim, "did not call the driver", "stays rejected")
		s.expectPodOn(s.b, pod)
	},
}

var topologyCacheCases = map[string]func(*repairFixture){
	"a provisioner that keeps to the node before a timeout is restarted": func(s *repairFixture) {
		s.Storage.SetFault(s.a.Name, stalled)
		claim, pod := s.clone(s.a), s.startPod()
		s.awaitEvent(claim, "Warning ReleaseRefused", "may have left it running")
		// Someone releases it against advice.
		s.Annotate(claim, testenv.SelectedNode, nil)
		s.awaitEvent(claim, "Warning ReleaseRefused", s.b.Name, "asks for the earlier node", "restart it")
		s.Must(s.Storage.Restart(s.a.Name))
		s.expectCopyOn(s.b, claim, pod)
	},
}

var skippedClaimCases = map[string]func(*repairFixture){
	"a provisioner that skips the claim after InvalidArgument is restarted": func(s *repairFixture) {
		s.Storage.SetFault(s.a.Name, driver.Fault{Code: codes.InvalidArgument})
		claim, pod := s.clone(s.a), s.startPod()
		s.awaitReleased(claim, "InvalidArgument")
		s.awaitEvent(claim, "Warning ReleaseRefused", s.b.Name, "skips the claim", "Restart the provisioner")
		s.Must(s.Storage.Restart(s.b.Name))
		s.expectCopyOn(s.b, claim, pod)
	},
}

var perNodeCases = map[string]func(*repairFixture){
	"a stalled driver's late volume is used": func(s *repairFixture) {
		s.Storage.SetFault(s.a.Name, stalled)
		claim, pod := s.claim(s.a), s.startPod()
		s.followAdviceOnStall(claim)
		s.expectPodOn(s.a, pod)
	},
	"a stalled driver's late refusal frees the claim": func(s *repairFixture) {
		s.Storage.SetFault(s.a.Name, stalled)
		claim, pod := s.clone(s.a), s.startPod()
		s.followAdviceOnStall(claim)
		s.expectCopyOn(s.b, claim, pod)
	},
	"a restore that has begun outlives its snapshot": func(s *repairFixture) {
		s.addSource()
		snapshot := s.ReadySnapshot(s.source, "nightly")
		s.Storage.SetFault(s.b.Name, stalled)
		claim := s.add(testenv.Restore(s.name, "data", "nightly"), s.b)
		s.awaitFailure("DeadlineExceeded")
		s.Delete(snapshot)
		// A pod that Berth holds shows that the scheduler has seen the deletion.
		witness := testenv.Annotated(testenv.Pod(s.name, "witness", "data"), testenv.AnnotationSelector, "absent")
		s.Create(witness)
		if message := s.WaitPending(witness, "absent"); strings.Contains(message, "being deleted") {
			s.T.Fatalf("the restore is held: %s", message)
		}
		pod := s.startPod()
		s.Storage.SetFault(s.b.Name, healthy)
		s.expectCopyOn(s.b, claim, pod)
	},
}

var sharedCases = map[string]func(*repairFixture){
	"full storage is no fault of the node": func(s *repairFixture) {
		s.Storage.SetFault(driver.Shared, full)
		claim, pod := s.claim(s.a), s.startPod()
		s.expectNoCommand(s.awaitEvent(claim, "Warning ReleaseRefused", "Make room"))
		s.expectKept(claim)
		s.expectAnnotation(claim, testenv.RejectedNodes, "")
		s.Storage.SetFault(driver.Shared, healthy)
		s.expectPodOn(s.a, pod)
	},
}

var zonalCases = map[string]func(*repairFixture){
	"a copy is made in its full zone, and runs on the node that is added there": func(s *repairFixture) {
		s.Patch(s.b, testenv.Fields{"status": testenv.Fields{"allocatable": testenv.Fields{"pods": "0"}}}, "status")
		claim, pod := s.clone(nil), s.startPod()
		s.awaitEvent(claim, "Normal NodeSelected", s.b.Name, "autoscaler")
		s.CheckCopy(claim, s.source)
		s.expectPodOn(s.addNodeBeside(s.b), pod)
		expectCallsOnlyIn(s.Fixture, claim, zoneOf(s.b))
	},
	"a zone with no node is named": func(s *repairFixture) {
		s.Delete(s.b)
		claim, pod := s.clone(nil), s.startPod()
		s.awaitEvent(claim, "Warning ProvisionRefused", s.b.Name, "Add a node there")
		s.expectCopyOn(s.addNodeBeside(s.b), claim, pod)
	},
}

// cloneWithLeftover is a clone on the node a, where a volume of its name is in the way.
func (s *repairFixture) cloneWithLeftover() *corev1.PersistentVolumeClaim {
	claim := s.clone(nil)
	s.Must(s.Storage.Write(driver.Handle(s.a.Name, testenv.VolumeName(claim)), []byte("half a copy")))
	s.Annotate(claim, testenv.SelectedNode, s.a.Name)
	s.awaitFailure("AlreadyExists")
	return claim
}

func (s *repairFixture) deleteLeftover(claim *corev1.PersistentVolumeClaim) {
	s.Must(s.Storage.Remove(driver.Handle(s.a.Name, testenv.VolumeName(claim))))
}

func (s *repairFixture) followAdviceOnVolume(claim *corev1.PersistentVolumeClaim, pod *corev1.Pod) {
	s.expectNoCommand(s.awaitEvent(claim, "Warning ReleaseRefused", "Keep selected-node", testenv.VolumeName(claim)))
	s.expectKept(claim)
	s.Storage.SetFault(s.a.Name, healthy)
	s.deleteLeftover(claim)

	_, command, _ := strings.Cut(s.awaitEvent(claim, "Warning ReleaseRefused", "Once it is gone"), "kubectl ")
	s.expectKept(claim)
	s.Kubectl(strings.Fields(command)...)
	s.expectCopyOn(s.b, claim, pod)
}

func (s *repairFixture) followAdviceOnStall(claim *corev1.PersistentVolumeClaim) {
	s.expectNoCommand(s.awaitEvent(claim, "Warning ReleaseRefused", "may have left it running", "restart it"))
	s.expectKept(claim)
	s.Must(s.Storage.Restart(s.a.Name))
}

func (s *repairFixture) expectNoCommand(advice string) {
	s.T.Helper()
	if strings.Contains(advice, "kubectl") {
		s.T.Fatalf("a release is advised: %s", advice)
	}
}

// awaitFailure waits for the real provisioner to report it.
func (s *repairFixture) awaitFailure(text string) {
	s.T.Helper()
	s.Eventually("a failure with "+text, func(ctx context.Context) error {
		events, err := s.Client.CoreV1().Events(s.name).List(ctx,
			metav1.ListOptions{FieldSelector: "reason=ProvisioningFailed"})
		return errors.Join(err, testenv.ContainsAll(fmt.Sprint(events), text))
	})
}

func (s *repairFixture) addNodeBeside(other *corev1.Node) *corev1.Node {
	node := testenv.Node(s.name + "-new")
	node.Labels[siteLabel], node.Labels[corev1.LabelTopologyZone] = s.name, zoneOf(other)
	s.AddNodes(node)
	return node
}

func (s *repairFixture) startPod() *corev1.Pod {
	pod := s.pod("app", nil)
	s.Create(pod)
	return pod
}

func (s *repairFixture) expectPodOn(node *corev1.Node, pod *corev1.Pod) {
	s.T.Helper()
	expectScheduledOn(s.Fixture, pod, node.Name)
}

func (s *repairFixture) expectCopyOn(node *corev1.Node, claim *corev1.PersistentVolumeClaim, pod *corev1.Pod) {
	s.T.Helper()
	s.expectPodOn(node, pod)
	s.CheckCopy(claim, s.source)
}
