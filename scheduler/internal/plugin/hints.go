package plugin

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth.sched/scheduler/internal/guest"
	"berth.sched/scheduler/internal/watch"
)

// A guest that runs to its deadline in a hint would do so for each parked pod, under the queue's
// lock. So for this long afterwards it is not asked, and pods are queued.
const hintPause = time.Minute

var nodeActions = []guest.Action{
	guest.Add, guest.Delete,
	guest.UpdateLabel, guest.UpdateAnnotation, guest.UpdateTaint, guest.UpdateAllocatable, guest.UpdateCondition,
}

var podUpdate = guest.Event{Resource: guest.Pods, Action: guest.Update}

// queueEvents are those of a guest's events that reach it as the scheduler's queueing hints.
// All others come through Changed: registering a CRD's events would stall a scheduler that cannot list it.
func queueEvents(g *guest.Guest) []guest.Event {
	events := []guest.Event{podUpdate}
	for _, action := range nodeActions {
		events = append(events, guest.Event{Resource: guest.Nodes, Action: action})
	}
	return slices.DeleteFunc(events, func(event guest.Event) bool { return !g.Registers(event) })
}

// loaded is a guest with its view of the cluster.
type loaded struct {
	*guest.Guest
	digest  string
	plugin  *Plugin
	cluster *watch.Cluster
	answers answerCache
	// pausedAt is when a hint last ran to its deadline.
	pausedAt atomic.Pointer[time.Time]
}

func (l *loaded) watch(ctx context.Context) (err error) {
	l.cluster, err = l.plugin.api.Watch(ctx, l.Resources, l)
	return err
}

// nodeChanged tells whether to try a pod again. It runs for every parked pod, under the queue's lock.
func (p *Plugin) nodeChanged(pod *v1.Pod, action guest.Action, before, after *v1.Node) bool {
	entry := p.waiting.get(pod.UID)
	if entry == nil || entry.bypass {
		return true
	}
	if (action == guest.UpdateLabel || action == guest.UpdateAnnotation) && entry.attempt.Reads.Alike(before, after) {
		return false
	}
	if !entry.by.Registers(guest.Event{Resource: guest.Nodes, Action: action}) {
		return false
	}
	return entry.by.hint(p.metrics.nodeHint, pod, func() (bool, error) {
		return entry.attempt.NodeHint(action, before, after)
	})
}

// podChanged tells whether to try a pod again after its own update.
func (p *Plugin) podChanged(pod *v1.Pod) bool {
	entry := p.waiting.get(pod.UID)
	if entry == nil || entry.bypass {
		return true
	}
	return entry.by.Registers(podUpdate) && entry.by.hint(p.metrics.objectHint, pod, func() (bool, error) {
		change, err := guest.Change{Event: podUpdate, Namespace: pod.Namespace, Name: pod.Name}.Prepare()
		if err != nil {
			return false, err
		}
		return p.objectHint(entry, pod, change)
	})
}

func (p *Plugin) objectHint(entry *waiter, pod *v1.Pod, change *guest.Prepared) (queue bool, err error) {
	p.waiting.readers.during(entry, func() []guest.Read {
		queue, err = entry.attempt.ObjectHint(pod, change, entry.by.cluster)
		return entry.attempt.LookUps()
	})
	return queue, err
}

// Changed wakes the pods that a change to an object can help.
func (l *loaded) Changed(event guest.Event, describe func() guest.Change) {
	if !l.Registers(event) {
		return
	}
	p := l.plugin
	// A pre-filter that is running may have missed the change, so its pod must be among those found.
	p.deciding.Lock()
	isEmpty := p.waiting.isEmpty()
	p.deciding.Unlock()
	if isEmpty {
		return
	}
	prepared, err := describe().Prepare()
	if err != nil {
		p.logger.Error(err, "Cannot describe a change to the guest; waking its pods", "event", event)
		l.Reset()
		return
	}
	p.wake(slices.DeleteFunc(p.waiting.readers.of(prepared.Touches), func(entry *waiter) bool {
		if entry.by != l || !entry.attempt.DependsOn(prepared) {
			return true
		}
		pod := p.waiting.pod(entry)
		return pod == nil || !l.hint(p.metrics.objectHint, pod, func() (bool, error) {
			return p.objectHint(entry, pod, prepared)
		})
	}))
}

// Reset wakes all of the guest's pods, including one whose pre-filter was running when it was called.
func (l *loaded) Reset() {
	l.plugin.deciding.Lock()
	all := l.plugin.waiting.all()
	l.plugin.deciding.Unlock()
	l.plugin.wake(slices.DeleteFunc(all, func(entry *waiter) bool { return entry.by != l }))
}

// hint asks the guest. Without an answer it queues the pod, as a needless attempt is the lesser harm.
func (l *loaded) hint(metrics *hookRecorder, pod *v1.Pod, call func() (bool, error)) bool {
	if paused := l.pausedAt.Load(); paused != nil && time.Since(*paused) < hintPause {
		return true
	}
	started := time.Now()
	queue, err := call()
	switch {
	case err != nil:
		metrics.failed(started, err)
		l.plugin.podLog.say("Queueing a pod because its hint failed", pod, err.Error())
		if guest.FaultOf(err) == guest.Deadline {
			now := time.Now()
			l.pausedAt.Store(&now)
		}
		return true
	case queue:
		metrics.answered(started, verdictQueue)
	default:
		metrics.answered(started, verdictSkip)
	}
	return queue
}

func (p *Plugin) wake(waiters []*waiter) {
	pods := map[string]*v1.Pod{}
	for _, entry := range waiters {
		// Its next attempt will see any later change, so a burst of them costs it one hint.
		p.waiting.readers.remove(entry)
		if pod := p.waiting.pod(entry); pod != nil {
			pods[string(pod.UID)] = pod
		}
	}
	// Before the first cycle there is no pod to wake, and no queue to call.
	if len(pods) > 0 {
		p.activate(pods)
	}
}
