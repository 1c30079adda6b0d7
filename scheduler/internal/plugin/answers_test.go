package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strings"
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

func project(known *projections, nodes []*v1.Node) []projection {
	found := make([]projection, len(nodes))
	for i, node := range nodes {
		found[i] = known.of(tierKeys, node)
	}
	return found
}

// describing answers with what it is shown, and notes the size of each call.
func describing(sizes *[]int) func([]guest.Node) ([]string, error) {
	return func(nodes []guest.Node) (found []string, _ error) {
		*sizes = append(*sizes, len(nodes))
		for _, node := range nodes {
			if node[1].Text == "13" {
				return nil, errors.New("unlucky")
			}
			found = append(found, fmt.Sprint(node))
		}
		return found, nil
	}
}

func TestEveryNodeGetsItsOwnAnswerAndAlikeNodesAreAskedAboutOnce(t *testing.T) {
	for _, tiers := range []int{4, 20 * batchNodes} {
		var known projections
		var answers answers[string]
		var asked atomic.Int64
		var group sync.WaitGroup
		nodes := tiered(2000, tiers)
		for worker := range 16 {
			group.Add(1)
			go func() {
				defer group.Done()
				for i := range nodes {
					node := nodes[(i+100*worker)%len(nodes)]
					got, _ := answers.ask(known.of(tierKeys, node), true, func(nodes []guest.Node) (found []string, _ error) {
						asked.Add(int64(len(nodes)))
						for _, node := range nodes {
							found = append(found, fmt.Sprint(node))
						}
						return found, nil
					})
					if *got != fmt.Sprint(tierKeys.Project(nil, node)) {
						t.Errorf("%v got the answer for %s", node.Annotations, *got)
					}
				}
			}()
		}
		group.Wait()
		if asked.Load() != int64(tiers) {
			t.Errorf("%d tiers took %d questions", tiers, asked.Load())
		}
	}
}

func TestNodesThatWereMetBeforeAreAskedAboutTogether(t *testing.T) {
	nodes := tiered(14+batchNodes+3, 1000)[14:]
	long := slices.Clone(nodes[:3])
	for i := range long {
		long[i] = testenv.Annotated(long[i].DeepCopy(), "tier", strings.Repeat(fmt.Sprint(i), batchBytes))
	}
	for name, test := range map[string]struct {
		nodes []*v1.Node
		ahead bool
		want  []int
	}{
		"a quick guest": {nodes, true, []int{batchNodes, 3}},
		"a slow guest":  {nodes[:3], false, []int{1, 1, 1}},
		"long values":   {long, true, []int{1, 1, 1}},
	} {
		var answers answers[string]
		var sizes []int
		for _, node := range project(&projections{}, test.nodes) {
			if _, err := answers.ask(node, test.ahead, describing(&sizes)); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(sizes, test.want) {
			t.Errorf("%s: the calls had %v nodes, want %v", name, sizes, test.want)
		}
	}
}

func TestANodeThatFailsTheGuestFailsOnlyThoseWhoAskAboutIt(t *testing.T) {
	var answers answers[string]
	var sizes []int
	for i, node := range project(&projections{}, tiered(15, 15)[12:]) {
		if _, err := answers.ask(node, true, describing(&sizes)); (err != nil) != (i == 1) {
			t.Errorf("node %d: got %v", i, err)
		}
	}
	if want := []int{3, 1, 1, 1}; !slices.Equal(sizes, want) {
		t.Errorf("the calls had %v nodes, want %v", sizes, want)
	}
}

// knowing is a cycle that has every answer. It rejects every other projection.
func knowing(nodes []*v1.Node) *cycle {
	attempt := &guest.Attempt{Filters: true, Reads: *tierKeys}
	c := &cycle{Attempt: attempt, planAnswers: newAnswerCache().of(attempt)}
	for _, node := range project(c.projections, nodes) {
		_, _ = c.reasons.ask(node, false, func([]guest.Node) ([][]string, error) {
			return [][]string{nil, {"no"}}[node.position%2:][:1], nil
		})
	}
	return c
}

func TestARememberedAnswerCostsNoAllocation(t *testing.T) {
	nodes := tiered(3, 3)
	c := knowing(nodes)
	if allocations := testing.AllocsPerRun(100, func() { _, _ = c.filter(nodes[2]) }); allocations != 0 {
		t.Errorf("got %v allocations", allocations)
	}
}
