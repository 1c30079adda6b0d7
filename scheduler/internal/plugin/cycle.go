package plugin

import (
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth.sched/scheduler/internal/guest"
)

// cycle judges nodes for one attempt, from many goroutines at once.
type cycle struct {
	*guest.Attempt
	plugin *Plugin
	pod    *v1.Pod
	// sawFreeVolume tells that the verdict may rest on a volume that is no longer free.
	sawFreeVolume bool

	reasons memo[[]string]
	scores  memo[int64]
	earlier *planAnswers
	// failure is the guest's first in this cycle. It is not called again after that.
	failure atomic.Pointer[error]
}

func (c *cycle) limitsNodes() bool {
	return c.Filters || c.Candidates != nil
}

// filter returns the reason that rules a node out, if any, in a slice that must not be changed.
func (c *cycle) filter(node *v1.Node) ([]string, error) {
	if !c.Filters {
		return nil, nil
	}
	return ask(c, &c.reasons, node, c.callFilter)
}

func (c *cycle) score(node *v1.Node) (int64, error) {
	return ask(c, &c.scores, node, c.callScore)
}

// ask applies the failure policy to a memoised call. The zero answer is the one without Berth.
func ask[T any](c *cycle, answers *memo[T], node *v1.Node, call func(*v1.Node) T) (T, error) {
	var none T
	if !c.failed() {
		if answer := answers.get(&c.Reads, node, call); !c.failed() {
			return answer, nil
		}
	}
	if c.plugin.args.FailurePolicy == ignore {
		return none, nil
	}
	return none, *c.failure.Load()
}

func (c *cycle) callFilter(node *v1.Node) []string {
	reason, err := c.earlier.reasons.get(&c.Reads, node, func() (string, error) {
		metrics, started := c.plugin.metrics.filter, time.Now()
		reason, err := c.Filter(node)
		switch {
		case err != nil:
			metrics.failed(started, err)
		case reason == "":
			metrics.answered(started, verdictAccept)
		default:
			metrics.answered(started, verdictReject)
		}
		return reason, err
	})
	if err != nil && c.fail(err) {
		// Nodes may already have been ruled out. If the rest will not do, try again with all.
		c.plugin.waiting.remember(c.pod, &waiter{bypass: true})
		c.plugin.activate(map[string]*v1.Pod{string(c.pod.UID): c.pod})
	}
	if reason == "" {
		return nil
	}
	return []string{reason}
}

func (c *cycle) callScore(node *v1.Node) int64 {
	score, err := c.earlier.scores.get(&c.Reads, node, func() (int64, error) {
		metrics, started := c.plugin.metrics.score, time.Now()
		score, err := c.Score(node)
		if err != nil {
			metrics.failed(started, err)
		} else {
			metrics.timed(started)
		}
		return score, err
	})
	if err != nil {
		c.fail(err)
	}
	return score
}

// fail records a failure, and tells whether it is the one that makes this cycle go on without Berth.
func (c *cycle) fail(err error) bool {
	if !c.failure.CompareAndSwap(nil, &err) || c.plugin.args.FailurePolicy != ignore {
		return false
	}
	c.plugin.reportIgnored(c.pod, err)
	return true
}

func (c *cycle) failed() bool {
	return c.failure.Load() != nil
}
