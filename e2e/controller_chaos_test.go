package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/driver"
	"berth.sched/e2e/testenv"
)

// chaosCase is a stuck claim named "data", and how it must end: the nodes are a and b, or - for none.
type chaosCase struct {
	// onA is how provisioning goes on the node a. Elsewhere the driver is healthy.
	onA   driver.Fault
	setUp func(*repairFixture)
	want  string
}

var chaosCases = map[string]chaosCase{
	"pinned": {healthy, func(s *repairFixture) {
		s.claim(nil)
		s.Create(s.pod("app", s.a))
	}, "selected a, data on a, pod on a, 0 releases, 1 volumes"},
	"pinned to a static volume": {stalled, func(s *repairFixture) {
		s.availableVolume("small", s.a, "1Gi")
		s.availableVolume("large", s.a, "2Gi")
		s.claim(nil)
		s.Create(s.pod("app", s.a))
	}, "selected -, data on a, pod on a, 0 releases, 1 volumes"},
	"handed back": {full, func(s *repairFixture) {
		s.claim(nil)
		s.Create(preferring(s.pod("app", nil), s.a))
	}, "selected b, data on b, pod on b, 0 releases, 1 volumes"},
	"on the wrong node": {healthy, func(s *repairFixture) {
		s.clone(s.a)
		s.Create(s.pod("app", nil))
	}, "selected b, data on b, pod on b, 1 releases, 1 volumes"},
	"on a node that is gone": {broken, func(s *repairFixture) {
		s.claim(s.a)
		s.Delete(s.a)
		s.Create(s.pod("app", nil))
	}, "selected b, data on b, pod on b, 1 releases, 1 volumes"},
	"gone while a call runs": {stalled, func(s *repairFixture) {
		s.claim(s.a)
		s.awaitFailure("DeadlineExceeded")
		s.Delete(s.a)
		s.Create(s.pod("app", nil))
	}, "selected a, data on -, pod on -, 0 releases, 0 volumes"},
	"on the wrong node, timing out": {stalled, func(s *repairFixture) {
		s.clone(s.a)
		s.Create(s.pod("app", nil))
	}, "selected a, data on -, pod on -, 0 releases, 0 volumes"},
	"gone, with a helper": {broken, func(s *repairFixture) {
		s.Create(helperGuard("prime-")(s, s.claim(s.a)))
		s.Delete(s.a)
		s.Create(s.pod("app", nil))
	}, "selected a, data on -, pod on -, 0 releases, 0 volumes"},
	"gone, with a pod on it": {broken, func(s *repairFixture) {
		s.claim(s.a)
		s.Create(s.pod("app", s.a))
		s.Delete(s.a)
	}, "selected a, data on -, pod on a, 0 releases, 0 volumes"},
}

func TestControllerEndsInTheSameStateUnderChaos(t *testing.T) {
	t.Parallel()
	seed, err := strconv.ParseUint(os.Getenv("BERTH_SEED"), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	t.Logf("BERTH_SEED=%d", seed)
	random := rand.New(rand.NewPCG(seed, 0))

	f := testenv.New(t, testenv.Options{})
	f.StartScheduler(testenv.SchedulerOptions{})
	f.StartStorage(testenv.StorageOptions{})
	// A provisioner that has yet to hear of a node hands its claims back, so all are there when it starts.
	unused := make([]*repairFixture, 3*len(chaosCases))
	for i := range unused {
		unused[i] = newRepairFixture(f)
	}
	f.Must(f.Storage.Restart(""))
	fixtures := map[*repairFixture]string{}
	// play sets up every case in a random order, with a disturbance after each.
	play := func(disturb func()) {
		names := slices.Sorted(maps.Keys(chaosCases))
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			s := unused[len(fixtures)]
			fixtures[s] = name
			f.Storage.SetFault(s.a.Name, chaosCases[name].onA)
			chaosCases[name].setUp(s)
			disturb()
		}
	}
	awaitEndState := func() {
		for s, name := range fixtures {
			f.Eventually(fmt.Sprintf("the case %q in %s", name, s.name), func(ctx context.Context) error {
				state, err := s.state(ctx)
				return errors.Join(err, testenv.ContainsAll(state, chaosCases[name].want))
			})
		}
	}

	calm := startController(f)
	play(func() {})
	awaitEndState()
	calm.Stop()

	launch := func() *controllerReplica { return launchController(f, "--leader-elect-lease-duration=3s") }
	replicas, kills := [2]*controllerReplica{launch(), launch()}, 0
	restartAt := random.IntN(len(chaosCases))
	for range 2 {
		play(func() {
			if kills == restartAt {
				f.Must(f.RestartAPIServer(t.Context()))
			}
			// A kill right after a write falls between two steps of a repair, which a kill by the clock seldom does.
			victim := random.IntN(2)
			writes := func(i int) int { return strings.Count(replicas[i].Log(), "repair=") }
			before := [2]int{writes(0), writes(1)}
			deadline := time.Now().Add(time.Duration(random.IntN(4000)) * time.Millisecond)
			for ; time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
				if now := [2]int{writes(0), writes(1)}; now != before {
					victim = min(now[1]-before[1], 1)
					t.Logf("kill %d follows a write", kills)
					break
				}
			}
			replicas[victim].Kill()
			replicas[victim] = launch()
			kills++
		})
	}
	awaitEndState()

	// Once a later claim has been released, nothing unsafe can still be on its way.
	unused[0].settle()
	awaitEndState()
	for _, replica := range replicas {
		if status := replica.Stop(); status != 0 {
			t.Errorf("a replica ended with the status %d", status)
		}
	}
}

// state describes the claim "data". Its history counts releases in the same write that makes them, so none is missed.
func (s *repairFixture) state(ctx context.Context) (string, error) {
	claim, pod := testenv.Claim(s.name, "data"), testenv.Pod(s.name, "app")
	volumes, err := s.Client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err := errors.Join(err, s.Env.Get(ctx, claim), s.Env.Get(ctx, pod)); err != nil {
		return "", err
	}
	var history struct{ Releases int }
	if text, ok := claim.Annotations[repairHistory]; ok {
		err = json.Unmarshal([]byte(text), &history)
	}
	dataNode, count := "", 0
	for _, volume := range volumes.Items {
		if volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID == claim.UID {
			dataNode, count = testenv.DataNode(&volume), count+1
		}
	}
	short := func(node string) string { return cmp.Or(strings.TrimPrefix(node, s.name+"-"), "-") }
	return fmt.Sprintf("selected %s, data on %s, pod on %s, %d releases, %d volumes; %s",
		short(claim.Annotations[testenv.SelectedNode]), short(dataNode), short(pod.Spec.NodeName),
		history.Releases, count,
		testenv.SchedulingMessage(pod)), err
}
