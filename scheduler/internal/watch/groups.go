package watch

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/client-go/tools/cache"
)

// groups keeps the answers of an informer's grouped indexes, for the keys that have been asked for and have objects.
// So only the first look-up splits objects, and a change costs one split.
type groups struct {
	mutex   sync.Mutex
	answers map[groupKey]*groupedAnswer
}

type groupKey struct{ index, key string }

type groupedAnswer struct {
	byName map[string]member
	// byCommon holds each group. An object that cannot be split is a group without own parts.
	byCommon map[string]*group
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
	g.mutex.Lock()
	defer g.mutex.Unlock()
	answer := g.answers[groupKey{index.Name, key}]
	if answer == nil {
		names, err := store.IndexKeys(index.id, key)
		if len(names) == 0 {
			return nil, err
		}
		answer = &groupedAnswer{map[string]member{}, map[string]*group{}}
		// An attempt's limit counts this thread's CPU time. The work is for every pod, and must not fail the first.
		filled := make(chan struct{})
		go func() {
			defer close(filled)
			for i := 0; i < len(names) && err == nil; i++ {
				err = answer.update(r, store, index, key, names[i])
			}
		}()
		if <-filled; err != nil {
			return nil, err
		}
		if g.answers == nil {
			g.answers = map[groupKey]*groupedAnswer{}
		}
		g.answers[groupKey{index.Name, key}] = answer
	}
	var items [][]byte
	for group := range maps.Values(answer.byCommon) {
		items = append(items, group.encode())
	}
	return items, nil
}

// changed brings the answers up to date for one object. It reads the store, which may be ahead of the event.
func (g *groups) changed(r *resource, store cache.Indexer, name string) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	for _, index := range r.indexes {
		for at, answer := range g.answers {
			// An answer that is dropped is made anew by the next look-up, which can report an error.
			if at.index == index.Name && (answer.update(r, store, index, at.key, name) != nil || len(answer.byName) == 0) {
				delete(g.answers, at)
			}
		}
	}
}

func (a *groupedAnswer) update(r *resource, store cache.Indexer, index index, key, name string) error {
	a.remove(name)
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
