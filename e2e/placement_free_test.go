package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

func TestAFreeVolumeDoesNotSwitchTheRuleOff(t *testing.T) {
	f := testenv.New(t, testenv.Options{})
	f.StartStorage(testenv.StorageOptions{})
	f.StartScheduler(testenv.SchedulerOptions{Flags: []string{testenv.NoFlush}})
	playAtOnce(t, f, map[string]func(*repairFixture){
		"on a node that is gone": func(s *repairFixture) {
			s.addSource()
			s.freeVolume("lost", testenv.Node("gone"), "1Gi")
			s.expectCopiesOrFreeVolume(s.burst("copy", 20), "")
		},
		"that every node can use, in bursts": func(s *repairFixture) {
			s.addSource()
			for round := range 4 {
				free := testenv.Volume(fmt.Sprint(s.name, "-free", round), "")
				free.Spec.StorageClassName, free.Spec.NodeAffinity = s.name, nil
				s.Create(free)
				s.expectCopiesOrFreeVolume(s.burst(fmt.Sprint("round", round), 20), free.Name)
			}
		},
		"with a source that is yet to come": func(s *repairFixture) {
			free := s.freeVolume("only", s.a, "1Gi")
			claims := s.burst("copy", 10)
			// The pod that got the free volume runs, and Berth holds the rest.
			s.Eventually("all but one pod to be held", s.podsSay(len(claims)-1, "is missing"))
			for _, claim := range claims {
				s.expectAnnotation(claim, testenv.SelectedNode, "")
			}
			s.addSource()
			s.expectCopiesOrFreeVolume(claims, free.Name)
		},
		"with a source that is gone": func(s *repairFixture) {
			free := s.freeVolume("only", s.a, "1Gi")
			claim := s.add(testenv.Clone(s.name, "data", "deleted"), nil)
			s.expectPodOn(s.a, s.startPod())
			if volume := s.WaitBound(claim); volume.Name != free.Name {
				s.T.Errorf("the claim got %s", volume.Name)
			}
		},
	})
}

// burst creates clones of the fixture's source, and then all their pods at once.
func (s *repairFixture) burst(prefix string, count int) []*corev1.PersistentVolumeClaim {
	claims := make([]*corev1.PersistentVolumeClaim, count)
	for i := range claims {
		claims[i] = s.add(testenv.Clone(s.name, fmt.Sprint(prefix, "-", i), "source"), nil)
	}
	s.Must(testenv.InParallel(s.T.Context(), count, func(ctx context.Context, i int) error {
		pod := s.pod(claims[i].Name, nil)
		pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName = claims[i].Name
		return s.Env.Create(ctx, pod)
	}))
	return claims
}

func (s *repairFixture) podsSay(count int, text string) func(context.Context) error {
	return func(ctx context.Context) error {
		pods, err := s.Client.CoreV1().Pods(s.name).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		matching := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
			return !strings.Contains(testenv.SchedulingMessage(&pod), text)
		})
		if len(matching) != count {
			return fmt.Errorf("%d say so", len(matching))
		}
		return nil
	}
}

func (s *repairFixture) expectCopiesOrFreeVolume(claims []*corev1.PersistentVolumeClaim, free string) {
	s.T.Helper()
	for _, claim := range claims {
		if s.WaitBound(claim).Name != free {
			s.CheckCopy(claim, s.source)
		}
		expectCallsOnlyIn(s.Fixture, claim, s.b.Name)
	}
}
