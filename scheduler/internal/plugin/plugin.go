// Package plugin is the kube-scheduler plugin "Berth". It translates between the scheduling
// framework and a guest, and holds no placement rule.
//
// Three kinds of goroutine meet here: the scheduling cycle with its workers, the queue's hints, and one for each watched
// resource. Locks are taken in this order: Plugin.deciding, waiting.mutex, readers.mutex. The scheduler's queue holds
// its own lock while it runs a hint, and takes that lock to activate a pod. So a hint never takes deciding, and pods
// are activated with none of these held. The locks of answers and projections guard only their own type.
package plugin

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"

	"berth.sched/scheduler/internal/guest"
	"berth.sched/scheduler/internal/watch"
)

// Name is the plugin's name in a profile.
const Name = "Berth"

// How long start-up waits for the guest's own resources, so that the first pods find them synced.
const startTimeout = 20 * time.Second

// scheduler is what the plugin uses of the scheduler that it runs in.
type scheduler struct {
	profile   string
	config    *rest.Config
	informers informers.SharedInformerFactory
	recorder  events.EventRecorder
	// plugins lists the profile's plugins, which is possible only once all have been built.
	plugins func() []any
	// activate tries pods again, also if they are in the middle of an attempt that then fails.
	// It takes the queue's lock, under which hints run.
	activate func(map[string]*v1.Pod)
}

// Plugin serves one profile.
type Plugin struct {
	scheduler
	args    args
	logger  klog.Logger
	podLog  *throttledLog
	metrics *recorder
	api     *watch.API
	nodes   corelisters.NodeLister
	copies  *copies
	// registered are the events of nodes and pods that the scheduler was told of, once and for all.
	registered []guest.Event

	// deciding is held from a pre-filter's first look-up until its attempt is in waiting. Whoever
	// takes it after a change therefore finds every attempt that may have missed the change.
	// Hints never take it, as they hold up the whole queue.
	deciding sync.Mutex
	current  atomic.Pointer[loaded]
	waiting  *waiting
}

func start(ctx context.Context, args args, host scheduler) (*Plugin, error) {
	logger := klog.FromContext(ctx).WithName(Name).WithValues("profile", host.profile)
	ctx = klog.NewContext(ctx, logger)
	core := host.informers.Core().V1()
	p := &Plugin{
		scheduler: host,
		args:      args,
		logger:    logger,
		podLog:    newThrottledLog(logger),
		metrics:   newRecorder(host.profile),
		nodes:     core.Nodes().Lister(),
		copies:    newCopies(host),
	}
	var err error
	if p.waiting, err = newWaiting(core.Pods(), p.metrics.waiting); err != nil {
		return nil, err
	}
	if p.api, err = watch.NewAPI(host.config, host.informers); err != nil {
		return nil, err
	}

	component, digest, err := p.fetch()
	if err != nil {
		return nil, err
	}
	first, err := p.load(component, digest)
	if err != nil {
		return nil, err
	}
	if err := first.watch(ctx); err != nil {
		return nil, err
	}
	if !first.cluster.WaitUntilSettled(ctx, startTimeout) {
		logger.Info("Starting with resources not yet listed; pods that need them follow the failure policy")
	}
	p.registered = queueEvents(first.Guest)
	p.current.Store(first)
	p.metrics.serving("", digest)
	logger.Info("Loaded the guest", "source", args.source(), "digest", digest, "failurePolicy", args.FailurePolicy)

	go p.keepAnnouncing(ctx)
	if args.GuestURL != "" && args.reloadInterval > 0 {
		go p.keepReloading(ctx)
	}
	return p, nil
}

// begin runs pre-filter. It returns no cycle if Berth has nothing more to do in this attempt.
func (p *Plugin) begin(pod *v1.Pod) (*cycle, error) {
	p.deciding.Lock()
	defer p.deciding.Unlock()
	if last := p.waiting.forget(pod.UID); last != nil && last.bypass {
		return nil, nil
	}

	current, started := p.current.Load(), time.Now()
	if !current.Concerns.Include(pod) {
		return nil, nil
	}
	attempt, err := current.PreFilter(pod, current.cluster)
	if err != nil {
		p.metrics.preFilter.failed(started, err)
		if p.args.FailurePolicy == ignore {
			p.reportIgnored(pod, err)
			return nil, nil
		}
		return nil, err
	}
	p.copies.note(pod, attempt.Copies)
	for _, warning := range attempt.Warnings {
		p.podLog.say("The guest ignored a bad value", pod, warning)
	}
	switch {
	case attempt.Hold != "":
		p.metrics.preFilter.answered(started, verdictHold)
	case attempt.Skipped():
		p.metrics.preFilter.answered(started, verdictSkip)
		return nil, nil
	default:
		p.metrics.preFilter.answered(started, verdictProceed)
	}
	c := &cycle{Attempt: attempt, plugin: p, pod: pod, planAnswers: current.answers.of(attempt)}
	if c.Hold != "" || c.constrainsNodes() {
		p.waiting.remember(pod, &waiter{attempt: attempt, by: current})
	}
	return c, nil
}

// reportIgnored leaves a trace of a pod that Berth did not judge, which the scheduler would not.
func (p *Plugin) reportIgnored(pod *v1.Pod, err error) {
	p.podLog.say("Scheduling a pod without Berth, as failurePolicy is Ignore", pod, err.Error())
	// An Event's note may have 1,024 bytes, and a character up to four.
	p.recorder.Eventf(pod, nil, v1.EventTypeWarning, "BerthIgnored", "Scheduling",
		"Scheduling without Berth: %.240s", err.Error())
}

// fetch returns the component that the arguments name, and its digest.
func (p *Plugin) fetch() ([]byte, string, error) {
	component, err := guest.Fetch(p.args.source())
	if err != nil {
		names := "guestURL"
		if p.args.GuestSHA256 != "" {
			names = "guestURL with guestSHA256"
		}
		return nil, "", fmt.Errorf("%s: %w", names, err)
	}
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(component))
	if want := "sha256:" + p.args.GuestSHA256; p.args.GuestSHA256 != "" && digest != want {
		return nil, "", fmt.Errorf("guestSHA256: %s has the digest %s, not %s", p.args.source(), digest, want)
	}
	return component, digest, nil
}

func (p *Plugin) load(component []byte, digest string) (*loaded, error) {
	g, err := guest.Load(component, p.args.GuestConfig, p.args.GuestCacheDir)
	switch {
	case err == nil:
		return &loaded{Guest: g, digest: digest, plugin: p, answers: newAnswerCache()}, nil
	case guest.FaultOf(err) == guest.Reported:
		return nil, fmt.Errorf("guestConfig: refused by %s: %w", p.args.source(), err)
	default:
		return nil, fmt.Errorf("guestURL: cannot load %s: %w", p.args.source(), err)
	}
}
