package plugin

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"

	"berth.sched/scheduler/internal/guest"
)

const (
	memoSlots  = 128
	memoProbes = 4
)

var memoSeed = maphash.MakeSeed()

// memo gives nodes that look alike to the guest one answer, for one call.
//
// It runs for every node on 16 goroutines, so a hit neither allocates nor writes. The table does
// not grow: where most nodes differ, remembering them would cost more than it saves.
type memo[T any] struct {
	slots [memoSlots]atomic.Pointer[memoEntry[T]]
}

type memoEntry[T any] struct {
	hash   uint64
	values []guest.Value
	once   sync.Once
	answer T
}

func (m *memo[T]) get(keys *guest.NodeKeys, node *v1.Node, call func(*v1.Node) T) T {
	if keys.Name {
		return call(node)
	}
	var room [guest.UsualValues]guest.Value
	values := keys.Project(room[:0], node)
	var hash uint64
	for _, value := range values {
		hash *= 31
		if value.Present {
			hash += maphash.String(memoSeed, value.Text)
		}
	}
	for probe := range uint64(memoProbes) {
		slot := &m.slots[(hash+probe)%memoSlots]
		if slot.Load() == nil {
			kept := append(make([]guest.Value, 0, len(values)), values...)
			slot.CompareAndSwap(nil, &memoEntry[T]{hash: hash, values: kept})
		}
		if entry := slot.Load(); entry.hash == hash && slices.Equal(entry.values, values) {
			entry.once.Do(func() { entry.answer = call(node) })
			return entry.answer
		}
	}
	return call(node)
}
