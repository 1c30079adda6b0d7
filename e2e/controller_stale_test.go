package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
)

func TestControllerNeverReleasesOrPinsOnAStaleCache(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	proxy := startLaggingProxy(f)
	controller := startController(f, "--kubeconfig="+proxy.kubeconfig)

	for resource, guard := range map[string]releaseGuard{
		"persistentvolumes": volumeGuard, "persistentvolumeclaims": helperGuard("prime-"), "pods": podGuard,
		"events": nil,
	} {
		t.Run("the watch of "+resource+" lags", func(t *testing.T) {
			s := newRepairFixture(f.For(t))
			claim := s.claim(s.a)
			s.settle()
			catchUp := proxy.hold(t, resource)
			if guard != nil {
				s.Create(guard(s, claim))
			} else {
				s.report(claim, attemptStarted, 0)
			}
			s.Delete(s.a)
			controller.awaitLog(s.Fixture, s.name+"/data: not released")
			catchUp()
			s.expectKept(claim)
		})
	}
	t.Run("the watch of nodes lags", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		proxy.hold(t, "nodes")
		s.a = testenv.Node(s.name + "-new")
		s.Create(s.a)
		claim := s.claim(s.a)
		controller.awaitLog(s.Fixture, s.name+"/data: not released")
		s.expectKept(claim)
	})
	t.Run("a pin does not wait for a release's reads", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		answer := proxy.hold(t, "list persistentvolumes")
		lost := s.add(testenv.Claim(s.name, "lost"), testenv.Node("gone"))
		proxy.awaitHeldList(s.Fixture)
		claim := s.claim(nil)
		s.Create(s.pod("app", s.a))
		s.awaitPinned(claim, s.a)
		if s.Get(lost); lost.Annotations[testenv.SelectedNode] != "gone" || strings.Contains(controller.Log(), s.name+"/lost") {
			t.Error("the release ended before the pin")
		}
		answer()
		controller.awaitLog(s.Fixture, s.name+"/lost: Released")
	})
	t.Run("no volume is reserved for a claim that is gone", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		volume, claim := s.availableVolume("free", s.a, "1Gi"), s.claim(nil)
		s.settle()
		catchUp := proxy.hold(t, "persistentvolumeclaims")
		s.Patch(claim, testenv.Fields{"metadata": testenv.Fields{"finalizers": nil}})
		s.Delete(claim)
		s.Create(s.pod("app", s.a))
		controller.awaitLog(s.Fixture, s.name+"/data: not pinned")
		catchUp()
		s.settle()
		expectNoWrite(s.Fixture, volume)
	})
	t.Run("a claim does not get the node of a pod that was replaced", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		first := s.pod("app", s.a)
		s.Create(first)
		s.settle()
		catchUp := proxy.hold(t, "pods")
		s.Delete(first)
		s.Create(s.pod("app", s.b))
		claim := s.claim(nil)
		controller.awaitLog(s.Fixture, s.name+"/data: not pinned")
		catchUp()
		s.awaitPinned(claim, s.b)
		if controller.metric(s.Fixture, "pins_withheld_total") == 0 {
			t.Error("no withheld pin was counted")
		}
	})
	t.Run("a write from a stale claim is refused", func(t *testing.T) {
		s := newRepairFixture(f.For(t))
		claim := s.claim(nil)
		s.settle()
		catchUp := proxy.hold(t, "persistentvolumeclaims")
		s.Annotate(claim, testenv.SelectedNode, s.a.Name)
		conflicts := controller.metric(s.Fixture, "writes_total", `result="conflict"`)
		// The touch that follows has no fresh read before it, so only its precondition can stop it.
		s.Annotate(s.class, "example.com/fixed", "yes")
		s.Eventually("a conflict", func(context.Context) error {
			if controller.metric(s.Fixture, "writes_total", `result="conflict"`) == conflicts {
				return errors.New("there is none")
			}
			return nil
		})
		catchUp()
		s.expectKept(claim)
	})
}

func TestReleasesShareTheirReadsAndAreJudgedApart(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	proxy := startLaggingProxy(f)
	controller := startController(f, "--kubeconfig="+proxy.kubeconfig)
	s := newRepairFixture(f)

	// While the first release reads, the others gather.
	answer := proxy.hold(t, "list persistentvolumes")
	s.add(testenv.Claim(s.name, "first"), testenv.Node("gone"))
	proxy.awaitHeldList(f)
	claims := make([]*corev1.PersistentVolumeClaim, 30)
	for i := range claims {
		claims[i] = s.add(testenv.Claim(s.name, fmt.Sprint("data", i)), testenv.Node(fmt.Sprint("gone", i)))
	}
	// A pin shows that the controller has seen the claims.
	pinned := s.claim(nil)
	s.Create(s.pod("app", s.a))
	s.awaitPinned(pinned, s.a)

	for _, resource := range []string{"persistentvolumes", "persistentvolumeclaims", "pods", "events"} {
		proxy.hold(t, resource)
	}
	user := testenv.Pod(s.name, "user", claims[2].Name)
	user.Spec.NodeName = "gone2"
	s.Create(volumeGuard(s, claims[0]), helperGuard("prime-")(s, claims[1]), user)
	s.report(claims[3], attemptStarted, 0)
	guarded, free, before := claims[:4], claims[4:], len(proxy.seen())
	answer()

	for _, claim := range free {
		controller.awaitLog(f, s.name+"/"+claim.Name+": Released")
	}
	for i, claim := range guarded {
		controller.awaitLog(f, s.name+"/"+claim.Name+": not released, since the API server knows more")
		s.expectAnnotation(claim, testenv.SelectedNode, fmt.Sprint("gone", i))
	}
	if lists := strings.Count(strings.Join(proxy.seen()[before:], " "), "/persistentvolumes?"); lists >= len(free) {
		t.Errorf("%d releases listed the volumes %d times", len(free), lists)
	}
}
