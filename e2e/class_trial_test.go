package e2e

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/driver"
	"berth.sched/e2e/testenv"
)

// Each case has a driver of its own, so whatever that driver holds at the end was left by the command.
func TestTheTrialOfAClass(t *testing.T) {
	t.Parallel()
	shared := testenv.New(t, testenv.Options{InUseProtection: true})
	// With so short a grace, the repairs would move the copies that are meant to fail.
	startController(shared, "--redirect")

	const refused, elsewhere = "refused: ", "made, but in another place"
	required := "{clone: required, restore: required}"
	finds := func(texts ...string) func(*repairFixture) {
		return func(s *repairFixture) {
			expectTrial(s, 0, texts...)
			expectNothingLeft(s)
		}
	}
	cases := map[string]struct {
		storage testenv.StorageOptions
		play    func(*repairFixture)
	}{
		"central":     {testenv.StorageOptions{}, finds(refused, required)},
		"per-node":    {testenv.StorageOptions{Layout: testenv.PerNode}, finds(refused, required)},
		"zonal":       {testenv.StorageOptions{Layout: testenv.Zonal}, finds(refused, required)},
		"at-source":   {testenv.StorageOptions{CopiesAtSource: true}, finds(elsewhere, required)},
		"no-topology": {testenv.StorageOptions{Layout: testenv.NoTopology}, finds("there is nothing to set")},
		"retained": {play: func(s *repairFixture) {
			s.replaceClass(func(class *storagev1.StorageClass) {
				class.ReclaimPolicy = ptr.To(corev1.PersistentVolumeReclaimRetain)
			})
			s.Patch(testenv.SnapshotClasses.New("", s.Storage.Name, nil), testenv.Fields{"deletionPolicy": "Retain"})
			bystander := s.availableVolume("spare", s.a, "1Gi")
			finds(required)(s)
			if s.Get(bystander); bystander.Spec.ClaimRef != nil {
				s.T.Errorf("the Available volume was taken by %v", bystander.Spec.ClaimRef)
			}
		}},
		"broken-node": {play: func(s *repairFixture) {
			s.Storage.SetFault(s.b.Name, driver.Fault{Code: codes.Internal})
			expectTrial(s, 1, "could not make an empty volume either")
			expectNothingLeft(s)
		}},
		// The provisioner tries only once after this error.
		"invalid-argument": {play: func(s *repairFixture) {
			s.Storage.SetFault(s.b.Name, driver.Fault{Code: codes.InvalidArgument})
			expectTrial(s, 1, "refused: ", "InvalidArgument")
			expectNothingLeft(s)
		}},
		"stalled": {play: func(s *repairFixture) {
			s.Storage.SetFault(s.b.Name, driver.Fault{Stall: true})
			defer s.Storage.Heal()
			result := s.Berth("test-class", s.name, "--yes", "--timeout=15s")
			s.Must(testenv.ContainsAll(result.Stdout+result.Stderr, "No conclusion", "The claim empty-away is left", "would leak"))
			if result.ExitCode != 1 || strings.Contains(result.Stdout, "drivers:") {
				s.T.Errorf("%+v", result)
			}
		}},
		"interrupted": {play: func(s *repairFixture) {
			trial := s.Run(testenv.Command{Program: s.Path(testenv.Dist("berth")), Args: []string{"test-class", s.name, "--yes"}})
			s.Eventually("the copies to begin", func(context.Context) error { return testenv.ContainsAll(trial.Log(), "clone-at-source") })
			trial.Signal(syscall.SIGINT)
			s.Eventually("the removal to begin", func(context.Context) error { return testenv.ContainsAll(trial.Log(), "Removing") })
			trial.Signal(syscall.SIGHUP)
			if status := trial.Wait(); status != 2 || !strings.Contains(trial.Log(), "Deleted the volumes") {
				s.T.Fatalf("status %d: %s", status, trial.Log())
			}
			expectNothingLeft(s)
		}},
		"unanswered": {play: func(s *repairFixture) {
			if result := s.Berth("test-class", s.name); result.ExitCode != 2 || !strings.Contains(result.Stderr, "nothing was created") {
				s.T.Errorf("%+v", result)
			}
			expectNothingLeft(s)
		}},
		"immediate": {play: func(s *repairFixture) {
			s.replaceClass(func(class *storagev1.StorageClass) {
				class.VolumeBindingMode = ptr.To(storagev1.VolumeBindingImmediate)
			})
			spare := s.availableVolume("spare", s.a, "1Gi")
			expectTrial(s, 2, "would bind the test's claim to the Available volume "+spare.Name)
			s.Delete(spare)
			s.Eventually("the volume to go", func(ctx context.Context) error {
				return testenv.ContainsAll(fmt.Sprint(s.Env.Get(ctx, spare)), "not found")
			})
			finds(required)(s)
		}},
	}
	var running subtests
	for name, each := range cases {
		running.start(t, name, func(t *testing.T) {
			f := shared.For(t)
			each.storage.Driver = name + ".example.com"
			f.StartStorage(each.storage)
			s := newRepairFixture(f)
			s.Must(s.Storage.StartSnapshots(t.Context()))
			each.play(s)
		})
	}
	running.Wait()
}

func expectTrial(s *repairFixture, status int, texts ...string) {
	s.T.Helper()
	result := s.Berth("test-class", s.name, "--yes")
	if err := testenv.ContainsAll(result.Stdout+result.Stderr, texts...); err != nil || result.ExitCode != status {
		s.T.Fatalf("%v: %+v", err, result)
	}
}

func expectNothingLeft(s *repairFixture) {
	s.T.Helper()
	volumes, err := s.Storage.Volumes("*")
	if s.Must(err); len(volumes) > 0 {
		s.T.Errorf("the driver still has %v", volumes)
	}
	if contents := s.Kubectl("get", "volumesnapshotcontents"); strings.Contains(contents, s.Storage.Name) {
		s.T.Errorf("a snapshot is left:\n%s", contents)
	}
	claims, err := s.Client.CoreV1().PersistentVolumeClaims("").List(s.T.Context(), metav1.ListOptions{})
	s.Must(err)
	for _, claim := range claims.Items {
		if ptr.Deref(claim.Spec.StorageClassName, "") == s.name {
			s.T.Errorf("the claim %s/%s is left", claim.Namespace, claim.Name)
		}
	}
}
