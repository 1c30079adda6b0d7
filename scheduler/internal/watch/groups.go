package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/client-go/tools/cache"
)

// ErrGrouping says that an answer is still being prepared. The listener hears when it is ready.
var ErrGrouping = errors.New("the scheduler is still reading")

// groups keeps the answers of an informer's grouped indexes, for the keys that have been asked for and have objects.
// So only the first look-up splits objects, and a change costs one split.
type groups struct {
	// mutex is never held during a split, which may take long.
	mutex   sync.Mutex
	answers map[groupKey]*groupedAnswer
}

type groupKey struct{ index, key string }

type groupedAnswer struct {
	// awaited ends when the first objects are in, or look-ups have waited long enough for that.
	awaited context.Context
	// missed tells that a look-up came while it was filling. The mutex of groups guards both.
	filling, missed bool

	mutex  sync.Mutex
	byName map[string]member
	// byCommon holds each group. An object that cannot be split is a group without own parts.
	byCommon map[string]*group
	err      error
}

type member struct {
	group *group
	own   string
}

type group struct {
	common string
	// own is sorted, which saves the guest from sorting.
	own []string
	// encoded is nil after a change.
	encoded []byte
}

func (g *groups) find(r *resource, store cache.Indexer, index index, key string) ([][]byte, error) {
	answer, err := g.open(r, store, index, key)
	if answer == nil {
		return nil, err
	}
	<-answer.awaited.Done()
	g.mutex.Lock()
	missed := answer.filling
	answer.missed = answer.missed || missed
	g.mutex.Unlock()
	if missed {
		return nil, fmt.Errorf("%w its %s", ErrGrouping, r.Name)
	}
	items, err := answer.items()
	if err != nil {
		g.drop(groupKey{index.Name, key}, answer)
	}
	return items, err
}

// open returns nil for a key without objects.
func (g *groups) open(r *resource, store cache.Indexer, index index, key string) (*groupedAnswer, error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if answer := g.answers[groupKey{index.Name, key}]; answer != nil {
		return answer, nil
	}
	names, err := store.IndexKeys(index.id, key)
	if len(names) == 0 {
		return nil, err
	}
	awaited, done := context.WithTimeout(context.Background(), r.patience)
	answer := &groupedAnswer{awaited: awaited, filling: true, byName: map[string]member{}, byCommon: map[string]*group{}}
	if g.answers == nil {
		g.answers = map[groupKey]*groupedAnswer{}
	}
	g.answers[groupKey{index.Name, key}] = answer
	// An attempt's limit counts this thread's CPU time. The work is for every pod, and must not fail the first.
	go func() {
		for _, name := range names {
			answer.update(r, store, index, key, name)
		}
		g.mutex.Lock()
		missed := answer.missed
		answer.filling = false
		g.mutex.Unlock()
		if done(); missed {
			r.listener.Grouped()
		}
	}()
	return answer, nil
}

// drop has the next look-up start anew. An answer that is still filling stays, since look-ups may be waiting for it.
func (g *groups) drop(at groupKey, answer *groupedAnswer) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.answers[at] == answer && !answer.filling {
		delete(g.answers, at)
	}
}

// changed brings the answers up to date for one object. It reads the store, which may be ahead of the event.
func (g *groups) changed(r *resource, store cache.Indexer, name string) {
	g.mutex.Lock()
	answers := maps.Clone(g.answers)
	g.mutex.Unlock()
	for _, index := range r.indexes {
		for at, answer := range answers {
			if at.index == index.Name && answer.update(r, store, index, at.key, name) == 0 {
				g.drop(at, answer)
			}
		}
	}
}

func (a *groupedAnswer) items() (items [][]byte, _ error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for group := range maps.Values(a.byCommon) {
		items = append(items, group.encode())
	}
	return items, a.err
}

// update returns how many objects are left.
func (a *groupedAnswer) update(r *resource, store cache.Indexer, index index, key, name string) int {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.remove(name)
	a.err = cmp.Or(a.add(r, store, index, key, name), a.err)
	return len(a.byName)
}

func (a *groupedAnswer) add(r *resource, store cache.Indexer, index index, key, name string) error {
	object, exists, err := store.GetByKey(name)
	if !exists || joinKey(index.key(object)) != key {
		return err
	}
	encoded, err := encode(object)
	if err != nil {
		return err
	}
	common, own, err := r.listener.Split(r.Name, index.Name, encoded)
	if err != nil {
		common = string(encoded)
	}
	joined := a.byCommon[common]
	if joined == nil {
		joined = &group{common: common}
		a.byCommon[common] = joined
	}
	if err == nil {
		at, _ := slices.BinarySearch(joined.own, own)
		joined.own, joined.encoded = slices.Insert(joined.own, at, own), nil
	}
	a.byName[name] = member{joined, own}
	return nil
}

func (a *groupedAnswer) remove(name string) {
	left, ok := a.byName[name]
	if !ok {
		return
	}
	delete(a.byName, name)
	if at, found := slices.BinarySearch(left.group.own, left.own); found {
		left.group.own, left.group.encoded = slices.Delete(left.group.own, at, at+1), nil
	}
	if len(left.group.own) == 0 {
		delete(a.byCommon, left.group.common)
	}
}

func (g *group) encode() []byte {
	if g.encoded == nil {
		g.encoded = []byte(g.common)
		for _, own := range g.own {
			g.encoded = append(append(g.encoded, 0), own...)
		}
	}
	return g.encoded
}
