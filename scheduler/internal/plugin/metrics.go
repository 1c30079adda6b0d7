package plugin

import (
	"sync"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"berth.sched/scheduler/internal/guest"
)

const subsystem = "scheduler_berth"

const (
	verdictSkip    = "skip"
	verdictHold    = "hold"
	verdictProceed = "proceed"
	verdictAccept  = "accept"
	verdictReject  = "reject"
	verdictQueue   = "queue"

	reloadReplaced     = "replaced"
	reloadRefused      = "refused"
	reloadNeedsRestart = "needs-restart"
	reloadUnfetched    = "fetch-failed"
)

var (
	hookDuration = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Subsystem: subsystem,
		Name:      "hook_duration_seconds",
		Help:      "Duration of calls to the guest, by hook.",
		Buckets:   metrics.ExponentialBuckets(1e-6, 4, 11),
	}, []string{"profile", "hook"})
	verdicts = metrics.NewCounterVec(&metrics.CounterOpts{
		Subsystem: subsystem,
		Name:      "verdicts_total",
		Help:      "Answers of the guest, by hook. Nodes that look alike to it share one.",
	}, []string{"profile", "hook", "verdict"})
	failures = metrics.NewCounterVec(&metrics.CounterOpts{
		Subsystem: subsystem,
		Name:      "guest_failures_total",
		Help:      "Calls to the guest that failed, by hook and kind of failure.",
	}, []string{"profile", "hook", "kind"})
	guestInfo = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Subsystem: subsystem,
		Name:      "guest_info",
		Help:      "1 for the digest of the guest that serves a profile.",
	}, []string{"profile", "digest"})
	reloads = metrics.NewCounterVec(&metrics.CounterOpts{
		Subsystem: subsystem,
		Name:      "reloads_total",
		Help:      "Tries to replace the guest, by result.",
	}, []string{"profile", "result"})
	waitingPods = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Subsystem: subsystem,
		Name:      "waiting_pods",
		Help:      "Pods without a node that Berth holds or constrains.",
	}, []string{"profile"})

	registerMetrics = sync.OnceFunc(func() {
		legacyregistry.MustRegister(hookDuration, verdicts, failures, guestInfo, reloads, waitingPods)
	})
)

// recorder has one profile's series, looked up once: that costs as much as a call to the guest.
type recorder struct {
	profile                                        string
	preFilter, filter, score, nodeHint, objectHint *hookRecorder
	waiting                                        metrics.GaugeMetric
}

type hookRecorder struct {
	profile, hook string
	duration      metrics.ObserverMetric
	verdicts      map[string]metrics.CounterMetric
}

func newRecorder(profile string) *recorder {
	registerMetrics()
	hook := func(name string, possible ...string) *hookRecorder {
		duration := hookDuration.WithLabelValues(profile, name)
		h := &hookRecorder{profile, name, duration, map[string]metrics.CounterMetric{}}
		for _, verdict := range possible {
			h.verdicts[verdict] = verdicts.WithLabelValues(profile, name, verdict)
		}
		// A series that starts at zero lets an alert see its first increase.
		for _, fault := range guest.Faults {
			failures.WithLabelValues(profile, name, string(fault))
		}
		return h
	}
	for _, result := range []string{reloadReplaced, reloadRefused, reloadNeedsRestart, reloadUnfetched} {
		reloads.WithLabelValues(profile, result)
	}
	return &recorder{
		profile:    profile,
		preFilter:  hook("pre-filter", verdictSkip, verdictHold, verdictProceed),
		filter:     hook("filter", verdictAccept, verdictReject),
		score:      hook("score"),
		nodeHint:   hook("node-hint", verdictSkip, verdictQueue),
		objectHint: hook("object-hint", verdictSkip, verdictQueue),
		waiting:    waitingPods.WithLabelValues(profile),
	}
}

func (r *recorder) serving(previous, digest string) {
	guestInfo.WithLabelValues(r.profile, digest).Set(1)
	guestInfo.Delete(map[string]string{"profile": r.profile, "digest": previous})
}

func (r *recorder) reloaded(result string) {
	reloads.WithLabelValues(r.profile, result).Inc()
}

func (h *hookRecorder) timed(started time.Time) {
	h.duration.Observe(time.Since(started).Seconds())
}

func (h *hookRecorder) answered(started time.Time, verdict string) {
	h.timed(started)
	h.verdicts[verdict].Inc()
}

func (h *hookRecorder) failed(started time.Time, err error) {
	h.timed(started)
	failures.WithLabelValues(h.profile, h.hook, string(guest.FaultOf(err))).Inc()
}
