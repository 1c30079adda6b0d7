package plugin

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
	"berth.sched/scheduler/internal/guest"
)

var tierKeys = &guest.NodeKeys{Annotations: []string{"tier"}}

// tiered builds nodes with this many different tiers. Of those, one is empty and one is absent.
func tiered(count, tiers int) []*v1.Node {
	nodes := make([]*v1.Node, count)
	for i := range nodes {
		nodes[i] = testenv.Node(fmt.Sprint("n", i))
		switch tier := i % tiers; tier {
		case 0:
		case 1:
			testenv.Annotated(nodes[i], "tier", "")
		default:
			testenv.Annotated(nodes[i], "tier", fmt.Sprint(tier))
		}
	}
	return nodes
}

func TestEveryNodeGetsItsOwnAnswerAndAlikeNodesShareACall(t *testing.T) {
	for _, tiers := range []int{memoProbes, 10 * memoSlots} {
		var answers memo[string]
		var calls atomic.Int64
		var group sync.WaitGroup
		nodes := tiered(2000, tiers)
		for range 16 {
			group.Add(1)
			go func() {
				defer group.Done()
				for _, node := range nodes {
					got := answers.get(tierKeys, node, func(node *v1.Node) string {
						calls.Add(1)
						return fmt.Sprint(node.Annotations)
					})
					if got != fmt.Sprint(node.Annotations) {
						t.Errorf("%v got the answer for %s", node.Annotations, got)
					}
				}
			}()
		}
		group.Wait()
		if tiers <= memoProbes && calls.Load() != int64(tiers) {
			t.Errorf("%d tiers took %d calls", tiers, calls.Load())
		}
	}
}

func TestARememberedAnswerCostsNoAllocation(t *testing.T) {
	c := &cycle{Attempt: &guest.Attempt{Filters: true, Reads: *tierKeys}}
	node := tiered(3, 3)[2]
	c.reasons.get(tierKeys, node, func(*v1.Node) []string { return nil })
	if allocations := testing.AllocsPerRun(100, func() { _, _ = c.filter(node) }); allocations != 0 {
		t.Errorf("got %v allocations", allocations)
	}
}
