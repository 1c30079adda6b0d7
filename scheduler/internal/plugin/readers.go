package plugin

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth.sched/scheduler/internal/guest"
)

// readers finds the waiters that made a look-up, so that a change costs nothing for the others.
type readers struct {
	mutex  sync.Mutex
	byRead map[guest.Read]sets.Set[*waiter]
	reads  map[*waiter][]guest.Read
	// hinting counts the hints under way. What they look up is known only once they end.
	hinting map[*waiter]int
}

func newReaders() *readers {
	return &readers{
		byRead: map[guest.Read]sets.Set[*waiter]{}, reads: map[*waiter][]guest.Read{}, hinting: map[*waiter]int{},
	}
}

func (r *readers) add(entry *waiter, reads []guest.Read) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.index(entry, reads)
}

func (r *readers) index(entry *waiter, reads []guest.Read) {
	r.reads[entry] = reads
	for _, read := range reads {
		if r.byRead[read] == nil {
			r.byRead[read] = sets.New[*waiter]()
		}
		r.byRead[read].Insert(entry)
	}
}

func (r *readers) remove(entry *waiter) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, read := range r.reads[entry] {
		if r.byRead[read].Delete(entry).Len() == 0 {
			delete(r.byRead, read)
		}
	}
	delete(r.reads, entry)
}

// during runs a hint, which returns all that the waiter has looked up by then. Meanwhile any change finds the waiter.
func (r *readers) during(entry *waiter, hint func() []guest.Read) {
	r.mutex.Lock()
	r.hinting[entry]++
	r.mutex.Unlock()

	reads := hint()

	r.mutex.Lock()
	defer r.mutex.Unlock()
	// Reads only grow, so of two hints that overlap the longer list is the later.
	if earlier, isWaiting := r.reads[entry]; isWaiting && len(reads) > len(earlier) {
		r.index(entry, reads)
	}
	if r.hinting[entry]--; r.hinting[entry] == 0 {
		delete(r.hinting, entry)
	}
}

// of returns at least the waiters that made one of these look-ups, each once.
func (r *readers) of(reads []guest.Read) []*waiter {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	found := sets.KeySet(r.hinting)
	for _, read := range reads {
		maps.Copy(found, r.byRead[read])
	}
	return slices.Collect(maps.Keys(found))
}
