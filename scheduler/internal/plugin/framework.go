package plugin

// Only the files named framework use the scheduling framework. This one has what all its versions share.

import (
	"cmp"
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"berth.sched/scheduler/internal/guest"
)

// New builds the plugin for one profile. An error stops the scheduler's start.
func New(ctx context.Context, object runtime.Object, handle frameworkHandle) (frameworkPlugin, error) {
	args, err := parseArgs(object)
	if err != nil {
		return nil, err
	}
	profile, ok := handle.(framework.Framework)
	if !ok {
		return nil, errors.New("the scheduler does not tell its profile's name and plugins")
	}
	logger := klog.FromContext(ctx)
	return start(ctx, args, scheduler{
		profile:   profile.ProfileName(),
		config:    handle.KubeConfig(),
		informers: handle.SharedInformerFactory(),
		recorder:  handle.EventRecorder(),
		activate:  func(pods map[string]*v1.Pod) { handle.Activate(logger, pods) },
		plugins: func() (all []any) {
			for _, plugin := range profile.EnqueueExtensions() {
				all = append(all, plugin)
			}
			return all
		},
	})
}

// Name implements framework.Plugin.
func (*Plugin) Name() string { return Name }

const stateKey fwk.StateKey = Name

// Clone shares the cycle with preemption's trials: no verdict depends on a node's pods.
func (c *cycle) Clone() fwk.StateData { return c }

func cycleOf(state fwk.CycleState) *cycle {
	data, _ := state.Read(stateKey)
	c, _ := data.(*cycle)
	return c
}

// PreFilter asks the guest what applies to the pod.
func (p *Plugin) PreFilter(
	_ context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo,
) (*preFilterResult, *fwk.Status) {
	c, err := p.begin(pod)
	switch {
	case err != nil:
		return nil, fwk.AsStatus(err)
	case c == nil:
		return nil, fwk.NewStatus(fwk.Skip)
	case c.Hold != "":
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, c.Hold)
	case c.Candidates != nil && len(c.Candidates) == 0:
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, cmp.Or(c.Summary, "Berth rules out every node"))
	}
	state.Write(stateKey, c)
	switch {
	case c.Candidates != nil:
		return &preFilterResult{NodeNames: sets.New(c.Candidates...)}, nil
	case c.Filters:
		return nil, nil
	default:
		return nil, fwk.NewStatus(fwk.Skip)
	}
}

// PreFilterExtensions implements framework.PreFilterPlugin.
func (*Plugin) PreFilterExtensions() preFilterExtensions { return nil }

var errNoPreFilter = errors.New("the profile must also enable Berth at preFilter; use multiPoint")

// Filter judges one node. Evicting pods cannot change its answer.
func (*Plugin) Filter(_ context.Context, state fwk.CycleState, _ *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	c := cycleOf(state)
	if c == nil {
		return fwk.AsStatus(errNoPreFilter)
	}
	reasons, err := c.filter(node.Node())
	if reasons == nil {
		return fwk.AsStatus(err)
	}
	// The framework writes to a status, so nodes cannot share one.
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reasons...)
}

// PostFilter only adds to the pod's message. Unschedulable is the one code that lets the other
// plugins, preemption among them, run and keep their result.
func (*Plugin) PostFilter(
	_ context.Context, state fwk.CycleState, _ *v1.Pod, _ nodeToStatusReader,
) (*postFilterResult, *fwk.Status) {
	if c := cycleOf(state); c != nil && c.Summary != "" && !c.failed() {
		return nil, fwk.NewStatus(fwk.Unschedulable, Name+": "+c.Summary)
	}
	return nil, fwk.NewStatus(fwk.Unschedulable)
}

// PreScore turns Score off unless the guest tells nodes apart.
func (*Plugin) PreScore(_ context.Context, state fwk.CycleState, _ *v1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	if c := cycleOf(state); c == nil || !c.Scores {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

// Score rates one node.
func (*Plugin) Score(_ context.Context, state fwk.CycleState, _ *v1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	c := cycleOf(state)
	if c == nil {
		return 0, nil
	}
	score, err := c.score(node.Node())
	return score, fwk.AsStatus(err)
}

// ScoreExtensions implements framework.ScorePlugin.
func (p *Plugin) ScoreExtensions() scoreExtensions { return p }

// NormalizeScore takes back the scores that a guest gave before a failure that is being ignored.
func (*Plugin) NormalizeScore(
	_ context.Context, state fwk.CycleState, _ *v1.Pod, scores nodeScoreList,
) *fwk.Status {
	if c := cycleOf(state); c != nil && c.failed() {
		for i := range scores {
			scores[i].Score = 0
		}
	}
	return nil
}

// Reserve drops the pod's attempt, so that provisioning its claims costs no hints.
func (p *Plugin) Reserve(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) *fwk.Status {
	p.waiting.forget(pod.UID)
	return nil
}

// Unreserve has nothing to undo: the pod's retry does not wait on Berth.
func (*Plugin) Unreserve(context.Context, fwk.CycleState, *v1.Pod, string) {}

var nodeActionTypes = map[guest.Action]fwk.ActionType{
	guest.Add:               fwk.Add,
	guest.Delete:            fwk.Delete,
	guest.UpdateLabel:       fwk.UpdateNodeLabel,
	guest.UpdateAnnotation:  fwk.UpdateNodeAnnotation,
	guest.UpdateTaint:       fwk.UpdateNodeTaint,
	guest.UpdateAllocatable: fwk.UpdateNodeAllocatable,
	guest.UpdateCondition:   fwk.UpdateNodeCondition,
}

// EventsToRegister gives each action its own hint, since a hint is not told which one it is for.
func (p *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	// The scheduler calls this once, between building the profile's plugins and running any.
	p.copies.protect(p.plugins())
	events := p.registered
	// Given Node/Add alone, the scheduler would wake every pod at every change of taints.
	added := guest.Event{Resource: guest.Nodes, Action: guest.Add}
	taint := guest.Event{Resource: guest.Nodes, Action: guest.UpdateTaint}
	if slices.Contains(events, added) && !slices.Contains(events, taint) {
		events = append(slices.Clip(events), taint)
	}
	var registrations []fwk.ClusterEventWithHint
	for _, event := range events {
		registration := fwk.ClusterEventWithHint{
			Event:          fwk.ClusterEvent{Resource: fwk.Pod, ActionType: fwk.Update},
			QueueingHintFn: p.podHint,
		}
		if event.Resource == guest.Nodes {
			registration.Event = fwk.ClusterEvent{Resource: fwk.Node, ActionType: nodeActionTypes[event.Action]}
			registration.QueueingHintFn = p.nodeHint(event.Action)
		}
		registrations = append(registrations, registration)
	}
	return registrations, nil
}

func (p *Plugin) nodeHint(action guest.Action) fwk.QueueingHintFn {
	return func(_ klog.Logger, pod *v1.Pod, oldObject, newObject any) (fwk.QueueingHint, error) {
		before, _ := oldObject.(*v1.Node)
		after, _ := newObject.(*v1.Node)
		return queueIf(p.nodeChanged(pod, action, before, after)), nil
	}
}

// podHint also hears of other pods' updates.
func (p *Plugin) podHint(_ klog.Logger, pod *v1.Pod, _, newObject any) (fwk.QueueingHint, error) {
	updated, ok := newObject.(*v1.Pod)
	return queueIf(ok && updated.UID == pod.UID && p.podChanged(updated)), nil
}

func queueIf(queue bool) fwk.QueueingHint {
	if queue {
		return fwk.Queue
	}
	return fwk.QueueSkip
}
