package plugin

import (
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/metrics"

	"berth.sched/scheduler/internal/guest"
)

// waiter is a pod that Berth may be keeping from a node. It does not change once remembered.
type waiter struct {
	name cache.ObjectName
	uid  types.UID
	// attempt is the pod's last, and by the guest that made it. Both are nil for a bypass.
	attempt *guest.Attempt
	by      *loaded
	// bypass leaves Berth out of the pod's next attempt.
	bypass bool
}

// waiting holds a pod's last attempt until the pod has a node or is gone.
type waiting struct {
	pods  corelisters.PodLister
	gauge metrics.GaugeMetric

	mutex sync.RWMutex
	byUID map[types.UID]*waiter
	// readers has the waiters of byUID that have an attempt, until they are woken.
	readers *readers
}

func newWaiting(pods coreinformers.PodInformer, gauge metrics.GaugeMetric) (*waiting, error) {
	w := &waiting{pods: pods.Lister(), gauge: gauge, byUID: map[types.UID]*waiter{}, readers: newReaders()}
	_, err := pods.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(before, after any) {
			old, pod := before.(*v1.Pod), after.(*v1.Pod)
			if old.Spec.NodeName == "" && (pod.Spec.NodeName != "" || pod.UID != old.UID) {
				w.forget(old.UID)
			}
		},
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			if pod, ok := object.(*v1.Pod); ok {
				w.forget(pod.UID)
			}
		},
	})
	return w, err
}

func (w *waiting) remember(pod *v1.Pod, entry *waiter) {
	entry.name, entry.uid = cache.MetaObjectToName(pod), pod.UID
	w.mutex.Lock()
	w.readers.remove(w.byUID[pod.UID])
	if w.byUID[pod.UID] = entry; entry.attempt != nil {
		w.readers.add(entry, entry.attempt.LookUps())
	}
	w.gauge.Set(float64(len(w.byUID)))
	w.mutex.Unlock()
	// If the pod went during its cycle, the event has passed and no other will come.
	if w.pod(entry) == nil {
		w.forget(pod.UID)
	}
}

// forget returns what it removed, if anything.
func (w *waiting) forget(uid types.UID) *waiter {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	entry := w.byUID[uid]
	if entry != nil {
		delete(w.byUID, uid)
		w.readers.remove(entry)
		w.gauge.Set(float64(len(w.byUID)))
	}
	return entry
}

func (w *waiting) forgetAll() []*waiter {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	all := slices.Collect(maps.Values(w.byUID))
	for _, entry := range all {
		w.readers.remove(entry)
	}
	clear(w.byUID)
	w.gauge.Set(0)
	return all
}

func (w *waiting) get(uid types.UID) *waiter {
	w.mutex.RLock()
	defer w.mutex.RUnlock()
	return w.byUID[uid]
}

func (w *waiting) isEmpty() bool {
	w.mutex.RLock()
	defer w.mutex.RUnlock()
	return len(w.byUID) == 0
}

func (w *waiting) all() []*waiter {
	w.mutex.RLock()
	defer w.mutex.RUnlock()
	return slices.AppendSeq(make([]*waiter, 0, len(w.byUID)), maps.Values(w.byUID))
}

// pod returns the waiter's pod as it is now, or nil if it no longer waits.
func (w *waiting) pod(entry *waiter) *v1.Pod {
	pod, err := w.pods.Pods(entry.name.Namespace).Get(entry.name.Name)
	if err != nil || pod.UID != entry.uid || pod.Spec.NodeName != "" {
		return nil
	}
	return pod
}
