package watch

import (
	"encoding/json"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"berth.sched/scheduler/internal/guest"
)

// record is an object in one of Berth's own informers. As JSON it is a fraction of its size as
// maps, and is ready for a look-up.
type record struct {
	// Only the name, namespace, UID and resource version are set.
	metav1.ObjectMeta
	json []byte
	// keys has one for each of the resource's indexes.
	keys [][]string
}

func (r *resource) compact(object any) (any, error) {
	whole, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	whole.SetManagedFields(nil)
	encoded, err := json.Marshal(whole.Object)
	if err != nil {
		return nil, err
	}
	kept := &record{json: encoded, ObjectMeta: metav1.ObjectMeta{
		Namespace:       whole.GetNamespace(),
		Name:            whole.GetName(),
		UID:             whole.GetUID(),
		ResourceVersion: whole.GetResourceVersion(),
	}}
	for _, index := range r.indexes {
		kept.keys = append(kept.keys, index.key(whole))
	}
	return kept, nil
}

// encode gives a cached object as JSON, without its managed fields.
func encode(object any) ([]byte, error) {
	if kept, ok := object.(*record); ok {
		return kept.json, nil
	}
	// The scheduler shares the object, so change a shallow copy.
	trimmed := reflect.New(reflect.TypeOf(object).Elem())
	trimmed.Elem().Set(reflect.ValueOf(object).Elem())
	trimmed.Interface().(metav1.Object).SetManagedFields(nil)
	return json.Marshal(trimmed.Interface())
}

// handler passes an informer's events on to the listener.
func (r *resource) handler(informer cache.SharedIndexInformer) cache.ResourceEventHandler {
	report := func(action guest.Action, sides ...any) {
		object, ok := sides[0].(metav1.Object)
		// Until look-ups use this informer they cannot show the change. A reset follows when they do.
		if !ok || r.view.Load().informer != informer {
			return
		}
		event := guest.Event{Resource: r.Name, Action: action}
		r.listener.Changed(event, func() guest.Change {
			change := guest.Change{Event: event, Namespace: object.GetNamespace(), Name: object.GetName()}
			for _, index := range r.indexes {
				for _, side := range sides {
					change.Keys = append(change.Keys, guest.IndexKey{Index: index.Name, Key: index.key(side)})
				}
			}
			return change
		})
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { report(guest.Add, object) },
		UpdateFunc: func(before, after any) {
			// A re-list repeats what has not changed, and hides that an object was made anew.
			switch old, current := before.(metav1.Object), after.(metav1.Object); {
			case old.GetUID() != current.GetUID():
				report(guest.Delete, before)
				report(guest.Add, after)
			case old.GetResourceVersion() != current.GetResourceVersion():
				report(guest.Update, before, after)
			}
		},
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			report(guest.Delete, object)
		},
	}
}
