package guest

/*
#include "berth.h"

extern berth_result berthLookup(uintptr_t context, berth_bytes query);
extern void berthLog(uint32_t level, berth_bytes message);
*/
import "C"

import (
	"fmt"
	"runtime/cgo"
	"strconv"

	"k8s.io/klog/v2"
)

// Cluster answers a guest's look-ups, as wit/scheduler.wit describes them. Objects are JSON.
// An error means that there is no answer, never that an object is missing.
type Cluster interface {
	// Get returns nil if there is no such object.
	Get(resource, namespace, name string) ([]byte, error)
	Find(resource, index string, key []string) ([][]byte, error)
	IsServed(resource string) bool
	// UsersOfClaim returns the node of each pod, by the pod's name.
	UsersOfClaim(namespace, claim string) (map[string]string, error)
	// NodesWithLabel returns false if more than limit nodes have the label.
	NodesWithLabel(key, value string, limit int) ([]string, bool, error)
}

func init() {
	C.berth_set_log(C.berth_log(C.berthLog))
}

//export berthLog
func berthLog(level C.uint32_t, message C.berth_bytes) {
	logger := klog.Background().WithName("Berth")
	switch level {
	case C.BERTH_LOG_INFO:
		logger = logger.V(2)
	case C.BERTH_LOG_DEBUG:
		logger = logger.V(4)
	}
	logger.Info(string(borrow(message)))
}

// withCluster lets the runtime reach cluster for the length of one call.
func withCluster(cluster Cluster, call func(C.berth_cluster) C.berth_result) C.berth_result {
	handle := cgo.NewHandle(cluster)
	defer handle.Delete()
	return call(C.berth_cluster{lookup: C.berth_lookup(C.berthLookup), context: C.uintptr_t(handle)})
}

//export berthLookup
func berthLookup(context C.uintptr_t, query C.berth_bytes) C.berth_result {
	list, err := answer(cgo.Handle(context), borrow(query))
	if err != nil {
		return C.berth_result{status: C.BERTH_REFUSED, data: C.berth_buffer_copy(lend([]byte(err.Error())))}
	}
	return C.berth_result{status: C.BERTH_OK, data: C.berth_buffer_copy(lend(list))}
}

func answer(context cgo.Handle, encoded []byte) (list []byte, err error) {
	// A panic must not unwind through the runtime's frames.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a look-up panicked: %v", cause)
		}
	}()
	cluster, query := context.Value().(Cluster), items(encoded)
	switch query[0] {
	case "get":
		object, err := cluster.Get(query[1], query[2], query[3])
		if object != nil {
			list = appendItem(list, object)
		}
		return list, err
	case "find":
		objects, err := cluster.Find(query[1], query[2], query[3:])
		for _, object := range objects {
			list = appendItem(list, object)
		}
		return list, err
	case "served":
		if !cluster.IsServed(query[1]) {
			list = appendAbsent(list)
		}
		return list, nil
	case "users":
		users, err := cluster.UsersOfClaim(query[1], query[2])
		for pod, node := range users {
			list = appendItem(appendItem(list, pod), node)
		}
		return list, err
	case "nodes":
		limit, err := strconv.Atoi(query[3])
		if err != nil {
			return nil, err
		}
		names, few, err := cluster.NodesWithLabel(query[1], query[2], limit)
		if !few {
			return appendAbsent(list), err
		}
		for _, name := range names {
			list = appendItem(list, name)
		}
		return list, err
	}
	return nil, fmt.Errorf("unknown look-up %q", query[0])
}
