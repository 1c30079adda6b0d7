package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/lightweight"
	"berth.sched/e2e/testenv"
)

var (
	soakPods = flag.Int("soak.pods", 1000, "how many pods the soak places, in waves of 100")
	soakSeed = flag.Uint64("soak.seed", 1, "the seed of the soak's choices")
)

const (
	soakNodes   = 40
	soakRacks   = 4
	wavePods    = 100
	wavesAtOnce = 5
)

// A soak sends waves of pods through a cluster that keeps changing: half to a scheduler whose guest keeps trapping, and
// half through the gate. Every pod is placeable in the end.
type soak struct {
	soakPrograms
	// volumes has one long-lived volume on each node, to take snapshots of.
	volumes []*corev1.PersistentVolume
	// nodes makes a node's replacement one step, so that no wave's annotation is lost with it.
	nodes sync.Mutex
}

func TestSoak(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	s := &soak{soakPrograms: soakPrograms{env: f.Env, guest: f.Path(testenv.Guest("flaky")), crashes: map[soakProgram]int{}}}
	f.Create(testenv.Class())
	for i := range soakNodes {
		volume, claim := testenv.BoundClaim("default", soakNode(i), soakNode(i))
		f.Create(testenv.Annotated(testenv.Node(soakNode(i)), "example.com/rack", rackOf(i)), volume, claim)
		s.volumes = append(s.volumes, volume)
	}
	provisioner, err := lightweight.Start(t.Context(), f.Env)
	f.Must(err)
	defer provisioner.Stop()
	stock := f.StartScheduler(testenv.SchedulerOptions{Stock: true, Flags: []string{testenv.NoFlush}})
	f.Must(errors.Join(s.startScheduler(t.Context()), s.startController(t.Context())))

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
	releases := provisioner.Releases()
	if unsafe := slices.DeleteFunc(slices.Clone(releases), isSafeRelease); len(unsafe) > 0 {
		t.Errorf("claims lost a node that they had to keep: %v", unsafe)
	}
	waitParked(f, stock, 0)
	var metrics testenv.Metrics
	f.Eventually("the plugin to forget every pod", func(context.Context) error {
		if metrics = waitParked(f, s.scheduler, 0); metrics.Sum("scheduler_berth_waiting_pods") != 0 {
			return fmt.Errorf("it keeps %v", metrics.Sum("scheduler_berth_waiting_pods"))
		}
		return nil
	})
	f.Must(s.countFailures(ctx))
	t.Logf("placed %d pods in %v, through %d node changes, %d releases, %v guest traps and these crashes: %v",
		waves*wavePods, time.Since(start).Round(time.Second), changes, len(releases), s.traps, s.crashes)
	if s.traps == 0 || changes == 0 || len(releases) == 0 {
		t.Error("the soak was too gentle to show anything")
	}
	checkMemoryLevelsOff(t, memory)
}

// sendWaves returns the programs' memory after each wave.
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
				if err := newWave(s, number).run(ctx, crashIn(number, waves)); err != nil {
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
					t.Logf("%6d pods: the scheduler has %.0f MB, %.0f MB of it for recent Events, and the controller %.0f MB",
						len(memory)*wavePods, sample.scheduler, sample.forEvents, sample.controller)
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

func (s *soak) changeNode(change func() error) error {
	s.nodes.Lock()
	defer s.nodes.Unlock()
	return s.write(change)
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
