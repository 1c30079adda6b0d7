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
	batchNodes = 64
	// Long values take long to judge, so they are not judged ahead of need.
	batchBytes = 16 << 10
)

var projectionSeed = maphash.MakeSeed()

// projections are the different ways in which nodes have looked under one set of keys. They are put into batches
// as they are met.
type projections struct {
	byHash sync.Map
	// mutex guards last, and additions to it.
	mutex sync.Mutex
	last  *batch
}

type projection struct {
	batch    *batch
	position int
}

// batch holds projections that one call of the guest can judge.
type batch struct {
	nodes [batchNodes]guest.Node
	count atomic.Int32
	bytes int
}

// of runs for every node on 16 goroutines, so for a known projection it neither allocates nor writes.
func (p *projections) of(keys *guest.NodeKeys, node *v1.Node) projection {
	var room [guest.UsualValues]guest.Value
	values := keys.Project(room[:0], node)
	var hash uint64
	for _, value := range values {
		hash *= 31
		if value.Present {
			hash += maphash.String(projectionSeed, value.Text)
		}
	}
	// After a collision, the next number stands in.
	for {
		known, ok := p.byHash.Load(hash)
		if !ok {
			known = p.add(hash, append(make(guest.Node, 0, len(values)), values...))
		}
		if found := known.(projection); slices.Equal(found.batch.nodes[found.position], values) {
			return found
		}
		hash++
	}
}

func (p *projections) add(hash uint64, values guest.Node) any {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if known, ok := p.byHash.Load(hash); ok {
		return known
	}
	bytes := 0
	for _, value := range values {
		bytes += len(value.Text)
	}
	if p.last == nil || p.last.count.Load() == batchNodes || p.last.bytes+bytes > batchBytes {
		p.last = &batch{}
	}
	added := projection{p.last, int(p.last.count.Load())}
	p.last.nodes[added.position] = values
	p.last.bytes += bytes
	p.last.count.Add(1)
	p.byHash.Store(hash, added)
	return added
}
