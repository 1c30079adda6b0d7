package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/lightweight"
	"berth.sched/e2e/testenv"
)

var (
	soakPods = flag.Int("soak.pods", 600, "how many pods the soak places, in waves of 100")
	soakSeed = flag.Uint64("soak.seed", 1, "the seed of the soak's choices")
)

const (
	soakNodes   = 40
	soakRacks   = 4
	wavePods    = 100
	wavesAtOnce = 5
)

// A soak sends waves of pods through a cluster that keeps changing, to a guest that keeps trapping. Every change is
// undone, so every pod is placeable in the end.
type soak struct {
	env       *testenv.Env
	scheduler *testenv.Scheduler
	// volumes has one long-lived volume on each node, to take snapshots of.
	volumes []*corev1.PersistentVolume
	// outage keeps the test's own writes clear of the API server's restart. The scheduler's are not spared.
	outage sync.RWMutex
	// nodes makes a node's replacement one step, so that no wave's annotation is lost with it.
	nodes sync.Mutex
}

func TestSoak(t *testing.T) {
	f := testenv.New(t, testenv.Options{})
	s := &soak{env: f.Env}
	f.Create(testenv.Class())
	for i := range soakNodes {
		volume, claim := testenv.BoundClaim("default", soakNode(i), soakNode(i))
		f.Create(testenv.Annotated(testenv.Node(soakNode(i)), "example.com/rack", rackOf(i)), volume, claim)
		s.volumes = append(s.volumes, volume)
	}
	provisioner, err := lightweight.Start(t.Context(), f.Env)
	f.Must(err)
	defer provisioner.Stop()
	s.scheduler = f.StartScheduler(testenv.SchedulerOptions{
		Args:  testenv.Fields{"guestURL": "file://" + f.Path(testenv.Guest("flaky"))},
		Flags: []string{testenv.NoFlush},
	})

	ctx, fail := context.WithCancelCause(t.Context())
	defer fail(nil)
	finished, churned := make(chan struct{}), make(chan int)
	go func() {
		changes, err := s.churn(ctx, finished)
		if err != nil {
			fail(fmt.Errorf("changing nodes: %w", err))
		}
		churned <- changes
	}()
	start := time.Now()
	waves := max(2, *soakPods/wavePods)
	memory := s.sendWaves(ctx, t, waves, fail)
	close(finished)
	changes := <-churned
	f.Must(context.Cause(ctx))

	if wrong := provisioner.Misplaced(); len(wrong) > 0 {
		t.Errorf("copies were tried away from their source: %v", wrong)
	}
	var metrics testenv.Metrics
	f.Eventually("the plugin to forget every pod", func(context.Context) error {
		if metrics = waitParked(f, s.scheduler, 0); metrics.Sum("scheduler_berth_waiting_pods") != 0 {
			return fmt.Errorf("it keeps %v", metrics.Sum("scheduler_berth_waiting_pods"))
		}
		return nil
	})
	traps := metrics.Sum("scheduler_berth_guest_failures_total")
	t.Logf("placed %d pods in %v, through %d node changes, 1 API server restart and %v guest failures",
		waves*wavePods, time.Since(start).Round(time.Second), changes, traps)
	if traps == 0 || changes == 0 {
		t.Error("the soak was too gentle to show anything")
	}
	if others := traps - metrics.Sum("scheduler_berth_guest_failures_total", `kind="trap"`); others != 0 {
		t.Errorf("%v failures were no traps, such as a healthy guest's running past its deadline", others)
	}
	checkMemoryLevelsOff(t, memory)
}

// sendWaves returns the scheduler's memory after each wave.
func (s *soak) sendWaves(ctx context.Context, t *testing.T, waves int, fail func(error)) []memorySample {
	var (
		next    atomic.Int64
		running sync.WaitGroup
		mutex   sync.Mutex
		memory  []memorySample
	)
	for range wavesAtOnce {
		running.Add(1)
		go func() {
			defer running.Done()
			for number := int(next.Add(1)); number <= waves && ctx.Err() == nil; number = int(next.Add(1)) {
				if err := newWave(s, number).run(ctx, number == 1+waves/5); err != nil {
					fail(fmt.Errorf("wave %d: %w", number, err))
					return
				}
				sample, err := s.sampleMemory(ctx)
				if err != nil {
					fail(err)
					return
				}
				mutex.Lock()
				if memory = append(memory, sample); len(memory)%10 == 0 {
					t.Logf("%5d pods: %.0f MB resident, %.0f MB of it for recent Events",
						len(memory)*wavePods, sample.resident, sample.forEvents)
				}
				mutex.Unlock()
			}
		}()
	}
	running.Wait()
	return memory
}

func soakNode(i int) string {
	return fmt.Sprintf("n%d", i)
}

func rackOf(i int) string {
	return fmt.Sprintf("r%d", i%soakRacks)
}

func (s *soak) write(change func() error) error {
	s.outage.RLock()
	defer s.outage.RUnlock()
	return change()
}

func (s *soak) changeNode(change func() error) error {
	s.nodes.Lock()
	defer s.nodes.Unlock()
	return s.write(change)
}

func (s *soak) restartAPIServer(ctx context.Context) error {
	s.outage.Lock()
	defer s.outage.Unlock()
	return s.env.RestartAPIServer(ctx)
}

// churn disturbs one node after another, and returns how many times.
func (s *soak) churn(ctx context.Context, finished <-chan struct{}) (int, error) {
	random := rand.New(rand.NewPCG(*soakSeed, 0))
	for changes := 0; ; changes++ {
		node := testenv.Node(soakNode(random.IntN(soakNodes)))
		patch := func(fields testenv.Fields) func() error {
			return func() error { return s.env.Patch(ctx, node, fields) }
		}
		cordon := func(on bool) func() error {
			return patch(testenv.Fields{"spec": testenv.Fields{"unschedulable": on}})
		}
		label := func(value any) func() error {
			labels := testenv.Fields{testenv.TopologyKey: value}
			return patch(testenv.Fields{"metadata": testenv.Fields{"labels": labels}})
		}
		replace := func() error {
			if err := errors.Join(s.env.Get(ctx, node), s.env.Delete(ctx, node)); err != nil {
				return err
			}
			node.ResourceVersion, node.UID, node.Spec.Taints = "", "", []corev1.Taint{notReadyTaint}
			return s.env.Create(ctx, node)
		}
		disturbances := [][2]func() error{
			{replace, patch(liftTaints)},
			{cordon(true), cordon(false)},
			{label(nil), label(node.Name)},
		}
		for _, step := range disturbances[random.IntN(len(disturbances))] {
			if err := s.changeNode(step); err != nil {
				return changes, err
			}
			select {
			case <-finished:
				return changes, nil
			case <-time.After(200 * time.Millisecond):
			}
		}
	}
}
