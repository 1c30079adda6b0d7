package plugin

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"
)

const (
	noticeRepeat     = 10 * time.Minute
	noticesKept      = 1024
	noticesPerSecond = 1
	noticeBurst      = 20
)

// notices logs what may happen for every pod and every attempt, without flooding the log.
type notices struct {
	logger  klog.Logger
	recent  *cache.LRUExpireCache
	limiter flowcontrol.PassiveRateLimiter
}

func newNotices(logger klog.Logger) *notices {
	return &notices{
		logger:  logger,
		recent:  cache.NewLRUExpireCache(noticesKept),
		limiter: flowcontrol.NewTokenBucketPassiveRateLimiter(noticesPerSecond, noticeBurst),
	}
}

// say logs a cause with the first pod that meets it. Repeats show only at a high verbosity.
func (n *notices) say(message string, pod *v1.Pod, cause string) {
	logger, key := n.logger.V(5), [2]string{message, cause}
	if _, said := n.recent.Get(key); !said && n.limiter.TryAccept() {
		n.recent.Add(key, nil, noticeRepeat)
		logger = n.logger
	}
	logger.Info(message, "pod", klog.KObj(pod), "cause", cause)
}
