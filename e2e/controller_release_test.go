package e2e

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth.sched/e2e/testenv"
)

var releaseCases = map[string]func(*repairFixture){
	"gone, no Event: released": func(s *repairFixture) {
		claim := s.claim(s.a)
		s.Delete(s.a)
		s.awaitReleased(claim, "gone")
		s.expectAnnotation(claim, testenv.RejectedNodes, "")
	},
	"gone, a final error: released": func(s *repairFixture) {
		s.awaitReleased(s.stranded("Internal", 0), "gone", "Internal")
	},
	"gone, started just now: kept": func(s *repairFixture) {
		s.expectKept(s.stranded(attemptStarted, 0))
	},
	"gone, timed out just now: kept": func(s *repairFixture) {
		s.expectKept(s.stranded("DeadlineExceeded", 0))
	},
	"gone, and attempts go on timing out: warned": func(s *repairFixture) {
		claim := s.stranded("DeadlineExceeded", 0)
		// A time after the grace, however long the controller takes to see the node go.
		s.report(claim, "DeadlineExceeded", -testenv.Timeout)
		s.awaitEvent(claim, "Warning ReleaseRefused", "it is gone", "Keep selected-node")
		s.expectKept(claim)
	},
	"not a node's name at all: released": func(s *repairFixture) {
		claim := s.claim(testenv.Node(strings.Repeat("\x1b[2J", 30_000)))
		s.awaitEvent(claim, "Normal NodeReleased", `\u{1b}[2J`, "the node is gone")
	},
	"gone, started long ago: released": func(s *repairFixture) {
		s.awaitReleased(s.stranded(attemptStarted, longAgo), "gone", "left a disk")
	},
	"gone, timed out long ago: released": func(s *repairFixture) {
		s.awaitReleased(s.stranded("DeadlineExceeded", longAgo), "gone", "left a disk")
	},
	"gone, timed out long ago, but the driver waits 30 minutes between attempts: kept": func(s *repairFixture) {
		s.replaceClass(func(class *storagev1.StorageClass) { class.Provisioner = "ebs.csi.aws.com" })
		s.settle()
		s.expectKept(s.stranded("Aborted", longAgo))
	},
	"in reach, an old sidecar reports only starts: warned": func(s *repairFixture) {
		claim := s.claim(s.a)
		starts := s.provisionerEvent(claim, attemptStarted, 0)
		starts.Count = 20
		s.Create(starts)
		s.awaitEvent(claim, "Warning ReleaseRefused", "results are not reported", "Restart the provisioner")
		s.expectKept(claim)
	},
	"gone, while a populator fills it there: warned": func(s *repairFixture) {
		claim := s.claim(s.a)
		helper := s.add(testenv.Claim(s.name, "vs-prime-"+string(claim.UID)), s.a)
		s.Delete(s.a)
		s.awaitEvent(claim, "Warning ReleaseRefused", helper.Name, "create it anew")
		s.expectKept(claim)
		s.expectKept(helper)
	},
	"out of reach, a final error: released": func(s *repairFixture) {
		claim := s.clone(s.a)
		s.Create(s.pod("app", nil))
		s.report(claim, "NotFound", 0)
		s.awaitReleased(claim, "cannot reach", "NotFound")
	},
	"out of reach, no Event: warned": func(s *repairFixture) {
		s.expectLeftToAPerson(s.clone(s.a), "no attempt")
	},
	"out of reach, started again after a final error: warned": func(s *repairFixture) {
		claim := s.clone(s.a)
		s.report(claim, attemptStarted, longAgo)
		s.report(claim, "NotFound", longAgo+time.Minute)
		s.expectLeftToAPerson(claim, "has started")
	},
	"out of reach, timed out: warned": func(s *repairFixture) {
		claim := s.clone(s.a)
		s.report(claim, "DeadlineExceeded", longAgo)
		s.expectLeftToAPerson(claim, "may have left it running")
	},
	"the source is missing, a final error: kept": func(s *repairFixture) {
		claim := s.add(testenv.Clone(s.name, "data", "missing"), s.a)
		s.Create(s.pod("app", nil))
		s.report(claim, "NotFound", longAgo)
		s.expectKept(claim)
	},
	"in reach, failing for long: released and rejected": func(s *repairFixture) {
		claim := s.claim(s.a)
		s.Create(s.pod("app", nil))
		s.report(claim, "Internal", longAgo)
		s.awaitReleased(claim, s.b.Name+" is feasible")
		s.Must(testenv.ContainsAll(s.annotation(claim, testenv.RejectedNodes), s.a.Name))
	},
	"in reach, failing for long, the other node is full: kept until it has room": func(s *repairFixture) {
		claim, pod, tenant := s.claim(s.a), s.pod("app", nil), testenv.Pod(s.name, "tenant")
		most := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("20")}
		pod.Spec.Containers[0].Resources.Requests, tenant.Spec.Containers[0].Resources.Requests = most, most
		tenant.Spec.NodeName = s.b.Name
		s.Create(tenant, pod)
		s.report(claim, "Internal", longAgo)
		s.expectKept(claim)
		s.Delete(tenant)
		s.awaitReleased(claim, s.b.Name+" is feasible")
	},
	"in reach, failing for a short time: kept": func(s *repairFixture) {
		claim := s.claim(s.a)
		s.Create(s.pod("app", nil))
		s.report(claim, "Internal", time.Minute)
		s.expectKept(claim)
	},
	"in reach, failing for long, no other node: kept": func(s *repairFixture) {
		claim := s.clone(s.b)
		s.Create(s.pod("app", nil))
		s.report(claim, "Internal", longAgo)
		s.settle()
		s.expectAnnotation(claim, testenv.SelectedNode, s.b.Name)
	},
}

// stranded is a claim whose node was deleted after this attempt.
func (s *repairFixture) stranded(code string, age time.Duration) *corev1.PersistentVolumeClaim {
	claim := s.claim(s.a)
	s.report(claim, code, age)
	s.Delete(s.a)
	return claim
}

func (s *repairFixture) expectLeftToAPerson(claim *corev1.PersistentVolumeClaim, why string) {
	s.T.Helper()
	s.Create(s.pod("app", nil))
	s.awaitEvent(claim, "Warning ReleaseRefused", "cannot reach", why, "eep selected-node")
	s.expectKept(claim)
}

// A releaseGuard is an object that forbids a release whatever the provisioner's Events say.
type releaseGuard func(*repairFixture, *corev1.PersistentVolumeClaim) testenv.Object

func volumeGuard(s *repairFixture, claim *corev1.PersistentVolumeClaim) testenv.Object {
	return testenv.VolumeFor(claim, s.a.Name)
}

func helperGuard(prefix string) releaseGuard {
	return func(s *repairFixture, claim *corev1.PersistentVolumeClaim) testenv.Object {
		return testenv.Claim(s.NewNamespace(), prefix+string(claim.UID))
	}
}

func podGuard(s *repairFixture, _ *corev1.PersistentVolumeClaim) testenv.Object {
	return s.pod("app", s.a)
}

var guardCases = map[string]func(*repairFixture){
	"never once a volume names the claim":    guardedBy(volumeGuard),
	"never while a populator's claim exists": guardedBy(helperGuard("prime-")),
	"never while CDI's claim exists":         guardedBy(helperGuard("tmp-pvc-")),
	"never while CDI's restore exists":       guardedBy(helperGuard("tmp-source-pvc-")),
	"never while VolSync's claim exists":     guardedBy(helperGuard("vs-prime-")),
	"never while a pod on the node uses it":  guardedBy(podGuard),
}

func guardedBy(guard releaseGuard) func(*repairFixture) {
	return func(s *repairFixture) {
		claim := s.claim(s.a)
		object := guard(s, claim)
		s.Create(object)
		s.Delete(s.a)
		s.expectKept(claim)
		s.Patch(object, testenv.Fields{"metadata": testenv.Fields{"finalizers": nil}})
		s.Delete(object)
		s.awaitReleased(claim)
	}
}
