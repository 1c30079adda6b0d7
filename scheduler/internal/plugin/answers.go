package plugin

import (
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"

	"berth.sched/scheduler/internal/guest"
)

const (
	// A plan's answers take about 1 MB for 5,000 nodes.
	plansKept = 8
	// Starting afresh is what drops the nodes that are gone.
	planKeptFor = time.Minute
)

// answerCache keeps one guest's answers from one pod to the next. Replicas have the same plan, so
// even where no two nodes look alike, the guest is asked about each only once.
type answerCache struct {
	byPlan *cache.LRUExpireCache
}

type planAnswers struct {
	reasons nodeAnswers[string]
	scores  nodeAnswers[int64]
}

func newAnswerCache() answerCache {
	return answerCache{cache.NewLRUExpireCache(plansKept)}
}

// of returns the answers that attempts with this plan share. One with no ID gets its own.
func (c answerCache) of(planID string) *planAnswers {
	if known, ok := c.byPlan.Get(planID); ok {
		return known.(*planAnswers)
	}
	answers := &planAnswers{}
	if planID != "" {
		c.byPlan.Add(planID, answers, planKeptFor)
	}
	return answers
}

// nodeAnswers holds the last answer for each node, by its name.
type nodeAnswers[T any] struct {
	byName sync.Map
}

type nodeAnswer[T any] struct {
	values []guest.Value
	answer T
}

// get makes the call unless the node looks as it did for the last one. A failure is not kept.
func (n *nodeAnswers[T]) get(keys *guest.NodeKeys, node *v1.Node, call func() (T, error)) (T, error) {
	var room [guest.UsualValues]guest.Value
	values := keys.Project(room[:0], node)
	if last, ok := n.byName.Load(node.Name); ok && slices.Equal(last.(*nodeAnswer[T]).values, values) {
		return last.(*nodeAnswer[T]).answer, nil
	}
	answer, err := call()
	if err == nil {
		n.byName.Store(node.Name, &nodeAnswer[T]{append(make([]guest.Value, 0, len(values)), values...), answer})
	}
	return answer, err
}
