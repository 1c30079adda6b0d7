package plugin

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"
)

const (
	logRepeat      = 10 * time.Minute
	causesKept     = 1024
	linesPerSecond = 1
	logBurst       = 20
)

// throttledLog logs what may happen for every pod and every attempt, without flooding the log.
type throttledLog struct {
	logger  klog.Logger
	recent  *cache.LRUExpireCache
	limiter flowcontrol.PassiveRateLimiter
}

func newThrottledLog(logger klog.Logger) *throttledLog {
	return &throttledLog{
		logger:  logger,
		recent:  cache.NewLRUExpireCache(causesKept),
		limiter: flowcontrol.NewTokenBucketPassiveRateLimiter(linesPerSecond, logBurst),
	}
}

// say logs a cause with the first pod that meets it. Repeats show only at a high verbosity.
func (n *throttledLog) say(message string, pod *v1.Pod, cause string) {
	logger, key := n.logger.V(5), [2]string{message, cause}
	if _, said := n.recent.Get(key); !said && n.limiter.TryAccept() {
		n.recent.Add(key, nil, logRepeat)
		logger = n.logger
	}
	logger.Info(message, "pod", klog.KObj(pod), "cause", cause)
}
