package watch

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"berth.sched/scheduler/internal/guest"
)

// index is a declared one.
type index struct {
	guest.Index
	// id names it in an informer. It follows from the fields, so guests share equal indexes.
	id       string
	position int
}

func indexesOf(declared guest.Resource) []index {
	indexes := make([]index, len(declared.Indexes))
	for i, declaration := range declared.Indexes {
		indexes[i] = index{declaration, fmt.Sprintf("berth/fields/%q", declaration.Fields), i}
	}
	return indexes
}

func (r *resource) indexers() cache.Indexers {
	indexers := cache.Indexers{}
	for _, index := range r.indexes {
		indexers[index.id] = index.values
	}
	return indexers
}

func (i index) values(object any) ([]string, error) {
	return []string{joinKey(i.key(object))}, nil
}

// key reads the index's fields as they would be in the object's JSON.
func (i index) key(object any) []string {
	key := make([]string, len(i.Fields))
	switch object := object.(type) {
	case *record:
		return object.keys[i.position]
	case *unstructured.Unstructured:
		for part, path := range i.Fields {
			key[part], _, _ = unstructured.NestedString(object.Object, path...)
		}
	default:
		if root, err := value.NewValueReflect(object); err == nil {
			for part, path := range i.Fields {
				key[part] = stringAt(root, path)
			}
		}
	}
	return key
}

func stringAt(at value.Value, path []string) string {
	for _, step := range path {
		found := false
		if at.IsMap() {
			at, found = at.AsMap().Get(step)
		}
		if !found {
			return ""
		}
	}
	if !at.IsString() {
		return ""
	}
	return at.AsString()
}

func joinKey(key []string) string {
	var joined strings.Builder
	for _, part := range key {
		joined.WriteString(strconv.Itoa(len(part)))
		joined.WriteByte(':')
		joined.WriteString(part)
	}
	return joined.String()
}

// ensureIndex adds an index to a shared informer, unless another profile or an earlier guest has.
func ensureIndex(informer cache.SharedIndexInformer, id string, values cache.IndexFunc) error {
	// The informer's own map of indexers is not safe to read while another goroutine adds one.
	err := informer.AddIndexers(cache.Indexers{id: values})
	if _, missing := informer.GetIndexer().IndexKeys(id, ""); missing != nil {
		return err
	}
	return nil
}

// An index cannot be removed, and costs over 1 MB for 5,000 nodes that all differ.
const maxIndexedLabels = 16

// nodeLabels finds nodes by a label, and indexes each key when it is first asked for.
//
// The informer's store changes before the scheduler's cache does, so no node that a cycle can see
// is left out. An index kept by an event handler could lag, and lose that node's wake-up.
type nodeLabels struct {
	informer cache.SharedIndexInformer
	mutex    sync.Mutex
	indexed  int
}

func (n *nodeLabels) find(key, value string, limit int) ([]string, bool, error) {
	if !n.informer.HasSynced() {
		return nil, false, notSynced(guest.Nodes)
	}
	var names []string
	for _, object := range n.narrow(key, value) {
		node := object.(*v1.Node)
		if found, ok := node.Labels[key]; !ok || found != value {
			continue
		}
		if len(names) == limit {
			return nil, false, nil
		}
		names = append(names, node.Name)
	}
	return names, true, nil
}

// narrow returns at least the nodes with the label.
func (n *nodeLabels) narrow(key, value string) []any {
	store, id := n.informer.GetIndexer(), "berth/label/"+key
	nodes, missing := store.ByIndex(id, value)
	if missing != nil && n.index(id, key) {
		nodes, missing = store.ByIndex(id, value)
	}
	if missing != nil {
		return store.List()
	}
	return nodes
}

func (n *nodeLabels) index(id, key string) bool {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.indexed == maxIndexedLabels {
		return false
	}
	n.indexed++
	return nil == ensureIndex(n.informer, id, func(object any) ([]string, error) {
		if value, ok := object.(*v1.Node).Labels[key]; ok {
			return []string{value}, nil
		}
		return nil, nil
	})
}
