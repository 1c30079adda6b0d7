package plugin

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"berth.sched/scheduler/internal/guest"
)

const (
	// For 5,000 nodes that all differ, a set of keys takes about 1.5 MB, and a plan 0.2 MB.
	keySetsKept = 8
	plansKept   = 8
	// Starting afresh is what drops the nodes that have changed or are gone.
	keptFor = time.Minute
)

// answerCache keeps one guest's answers from one pod to the next. Replicas have the same plan, so
// even where no two nodes look alike, the guest is asked about each only once.
type answerCache struct {
	byKeys, byPlan *cache.LRUExpireCache
}

type planAnswers struct {
	projections *projections
	reasons     answers[[]string]
	scores      answers[int64]
}

func newAnswerCache() answerCache {
	return answerCache{cache.NewLRUExpireCache(keySetsKept), cache.NewLRUExpireCache(plansKept)}
}

// of returns the answers that attempts with this plan share. One with no ID gets its own.
func (c answerCache) of(attempt *guest.Attempt) *planAnswers {
	if attempt.PlanID == "" {
		return &planAnswers{projections: &projections{}}
	}
	if known, ok := c.byPlan.Get(attempt.PlanID); ok {
		return known.(*planAnswers)
	}
	answers := &planAnswers{projections: c.projections(&attempt.Reads)}
	c.byPlan.Add(attempt.PlanID, answers, keptFor)
	return answers
}

func (c answerCache) projections(keys *guest.NodeKeys) *projections {
	id, fresh := fmt.Sprintf("%#v", keys), &projections{}
	if known, ok := c.byKeys.Get(id); ok {
		return known.(*projections)
	}
	c.byKeys.Add(id, fresh, keptFor)
	return fresh
}

// answers are those of one hook for one plan.
type answers[T any] struct {
	byBatch sync.Map
	// failed stops calls for several nodes, since any of them may be the cause.
	failed atomic.Bool
}

type batchAnswers[T any] struct {
	// calling keeps nodes from being asked about twice.
	calling sync.Mutex
	known   [batchNodes]atomic.Pointer[T]
}

// known returns the answer for a projection, or nil if there is none yet.
func (a *answers[T]) known(node projection) *T {
	if answers, ok := a.byBatch.Load(node.batch); ok {
		return answers.(*batchAnswers[T]).known[node.position].Load()
	}
	return nil
}

// ask makes the call, with ahead for the rest of the node's batch too. A failure is not kept.
func (a *answers[T]) ask(node projection, ahead bool, call func([]guest.Node) ([]T, error)) (*T, error) {
	stored, _ := a.byBatch.LoadOrStore(node.batch, &batchAnswers[T]{})
	answers := stored.(*batchAnswers[T])
	answers.calling.Lock()
	defer answers.calling.Unlock()
	if answer := answers.known[node.position].Load(); answer != nil {
		return answer, nil
	}

	positions := append(make([]int, 0, batchNodes), node.position)
	if ahead && !a.failed.Load() {
		for position := range int(node.batch.count.Load()) {
			if position != node.position && answers.known[position].Load() == nil {
				positions = append(positions, position)
			}
		}
	}
	nodes := make([]guest.Node, len(positions))
	for i, position := range positions {
		nodes[i] = node.batch.nodes[position]
	}
	found, err := call(nodes)
	if err != nil && len(nodes) > 1 {
		a.failed.Store(true)
		found, err = call(nodes[:1])
	}
	if err != nil {
		return nil, err
	}
	for i := range found {
		answers.known[positions[i]].Store(&found[i])
	}
	return &found[0], nil
}
