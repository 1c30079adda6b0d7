package plugin

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berth.sched/scheduler/internal/guest"
)

const (
	// How long a new guest's resources may take to list. After that it is tried again later.
	reloadSyncTimeout = 2 * time.Minute
	// How many waiting pods a new guest is tried on.
	trialPods = 16
)

var (
	errNeedsRestart = errors.New("the scheduler registers events only when it starts")
	errNotListed    = errors.New("its resources could not be listed in time")
)

// reloader replaces the guest when the bytes behind guestURL change.
type reloader struct {
	*Plugin
	// refused is the digest of the last component that was turned down, so as not to compile it again.
	refused string
	// fetchFailing keeps an outage to one line of the log.
	fetchFailing bool
}

func (p *Plugin) keepReloading(ctx context.Context) {
	r := reloader{Plugin: p}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(p.args.reloadInterval):
			r.poll(ctx)
		}
	}
}

func (r *reloader) poll(ctx context.Context) {
	serving := r.current.Load().digest
	component, digest, err := r.fetch()
	if err != nil {
		r.metrics.reloaded(reloadUnfetched)
		if !r.fetchFailing {
			r.logger.Error(err, "Cannot fetch the guest; keeping the loaded one", "serving", serving)
		}
		r.fetchFailing = true
		return
	}
	if r.fetchFailing {
		r.logger.Info("The guest can be fetched again")
		r.fetchFailing = false
	}
	if digest == r.refused {
		return
	}
	r.refused = ""
	if digest == serving {
		return
	}

	// The collector frees guests, but cannot see how much they hold.
	defer runtime.GC()
	switch err := r.replace(ctx, component, digest); {
	case err == nil:
		r.metrics.reloaded(reloadReplaced)
		r.logger.Info("Replaced the guest", "digest", digest, "previous", serving)
	case ctx.Err() != nil:
	case errors.Is(err, errNeedsRestart):
		r.refused = digest
		r.metrics.reloaded(reloadNeedsRestart)
		r.logger.Error(err, "The new guest needs a restart; keeping the loaded one",
			"digest", digest, "serving", serving)
	default:
		if !errors.Is(err, errNotListed) {
			r.refused = digest
		}
		r.metrics.reloaded(reloadRefused)
		r.logger.Error(err, "Refused the new guest; keeping the loaded one", "digest", digest, "serving", serving)
	}
}

func (p *Plugin) replace(ctx context.Context, component []byte, digest string) error {
	next, err := p.load(component, digest)
	if err != nil {
		return err
	}
	unheard := slices.DeleteFunc(queueEvents(next.Guest), func(event guest.Event) bool {
		return slices.Contains(p.registered, event)
	})
	if len(unheard) > 0 {
		return fmt.Errorf("it declares %v, and %w", unheard, errNeedsRestart)
	}
	if err := next.watch(ctx); err != nil {
		return err
	}
	err = errNotListed
	if next.cluster.WaitUntilSettled(ctx, reloadSyncTimeout) {
		err = next.tryOut()
	}
	if err != nil {
		next.cluster.Close()
		return err
	}

	// A cycle that is under way ends with the guest that began it, and is woken like the rest.
	p.deciding.Lock()
	previous := p.current.Swap(next)
	parked := p.waiting.forgetAll()
	p.deciding.Unlock()
	p.wake(parked)
	previous.cluster.Close()
	p.metrics.serving(previous.digest, digest)
	return nil
}

// tryOut runs a guest's hooks, to no effect, on a blank pod and on some that wait.
func (l *loaded) tryOut() error {
	blank := metav1.ObjectMeta{Name: "berth-trial"}
	node := &v1.Node{ObjectMeta: blank}
	if nodes, _ := l.plugin.nodes.List(labels.Everything()); len(nodes) > 0 {
		node = nodes[0]
	}
	blank.Namespace = metav1.NamespaceDefault
	pods := []*v1.Pod{{ObjectMeta: blank}}
	waiters := l.plugin.waiting.all()
	for _, entry := range waiters[:min(len(waiters), trialPods)] {
		if pod := l.plugin.waiting.pod(entry); pod != nil {
			pods = append(pods, pod)
		}
	}
	for _, pod := range pods {
		attempt, err := l.PreFilter(pod, l.cluster)
		if err == nil {
			_, err = attempt.Filter(attempt.Reads.Project(nil, node))
		}
		if err == nil {
			_, err = attempt.Score(attempt.Reads.Project(nil, node))
		}
		// A healthy guest reports errors too, such as for a resource that it may not read.
		if err != nil && guest.FaultOf(err) != guest.Reported {
			return fmt.Errorf("in a trial with the pod %s/%s, %w", pod.Namespace, pod.Name, err)
		}
	}
	return nil
}
