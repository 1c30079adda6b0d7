package plugin

import (
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth.sched/scheduler/internal/guest"
)

// While the guest takes less than this for a node, it is asked about nodes ahead of need. Otherwise those could use
// up the attempt's time.
const quickAnswer = 50 * time.Microsecond

// cycle judges nodes for one attempt, from many goroutines at once.
type cycle struct {
	*guest.Attempt
	*planAnswers
	plugin *Plugin
	pod    *v1.Pod

	isQuick atomic.Bool
	// failure is the guest's first in this cycle. It is not called again after that.
	failure atomic.Pointer[error]
}

func (c *cycle) constrainsNodes() bool {
	return c.Filters || c.Candidates != nil
}

// filter returns the reason that rules a node out, if any, in a slice that must not be changed.
func (c *cycle) filter(node *v1.Node) ([]string, error) {
	if !c.Filters {
		return nil, nil
	}
	return judge(c, &c.reasons, node, c.callFilter, c.retryWithoutBerth)
}

func (c *cycle) score(node *v1.Node) (int64, error) {
	return judge(c, &c.scores, node, c.callScore, func() {})
}

// judge finds a node's answer, and applies the failure policy. The zero answer is the one without Berth.
// It calls ignored for the failure that makes this cycle go on without Berth.
func judge[T any](
	c *cycle, answers *answers[T], node *v1.Node, call func([]guest.Node) ([]T, error), ignored func(),
) (none T, _ error) {
	if !c.failed() {
		projection := c.projections.of(&c.Reads, node)
		answer, err := answers.known(projection), error(nil)
		if answer == nil {
			answer, err = answers.ask(projection, c.isQuick.Load(), func(nodes []guest.Node) ([]T, error) {
				if failure := c.failure.Load(); failure != nil {
					return nil, *failure
				}
				started := time.Now()
				found, err := call(nodes)
				c.isQuick.Store(time.Since(started) < quickAnswer*time.Duration(len(nodes)))
				if err != nil && len(nodes) == 1 && c.fail(err) {
					ignored()
				}
				return found, err
			})
		}
		if err == nil && !c.failed() {
			return *answer, nil
		}
	}
	if c.plugin.args.FailurePolicy == ignore {
		return none, nil
	}
	return none, *c.failure.Load()
}

func (c *cycle) callFilter(nodes []guest.Node) ([][]string, error) {
	metrics, started := c.plugin.metrics.filter, time.Now()
	reasons, err := c.Filter(nodes...)
	if err != nil {
		metrics.failed(started, err)
		return nil, err
	}
	metrics.timed(started)
	answers, rejected := make([][]string, len(nodes)), 0
	for i := range reasons {
		if reasons[i] != "" {
			answers[i] = reasons[i : i+1 : i+1]
			rejected++
		}
	}
	metrics.verdicts[verdictReject].Add(float64(rejected))
	metrics.verdicts[verdictAccept].Add(float64(len(nodes) - rejected))
	return answers, nil
}

func (c *cycle) callScore(nodes []guest.Node) ([]int64, error) {
	metrics, started := c.plugin.metrics.score, time.Now()
	scores, err := c.Score(nodes...)
	if err != nil {
		metrics.failed(started, err)
	} else {
		metrics.timed(started)
	}
	return scores, err
}

// retryWithoutBerth gives the pod all nodes if the rest will not do, since some may already have been ruled out.
func (c *cycle) retryWithoutBerth() {
	c.plugin.waiting.remember(c.pod, &waiter{bypass: true})
	c.plugin.activate(map[string]*v1.Pod{string(c.pod.UID): c.pod})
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
