package guest

// #include "berth.h"
import "C"

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"runtime"
	"sync"
	"unsafe"

	v1 "k8s.io/api/core/v1"
)

// Attempt is what pre-filter made of a pod. It stays with the guest that made it.
type Attempt struct {
	Warnings []string `json:"warnings"`
	// Copies names the claims that must be filled from their source, also if the guest skips the pod.
	Copies []string `json:"copies"`
	// Hold says why no node will do. If it is set, the fields below are not.
	Hold    string   `json:"hold"`
	Reads   NodeKeys `json:"reads"`
	Filters bool     `json:"filters"`
	Scores  bool     `json:"scores"`
	// Candidates is nil if any node may do.
	Candidates []string `json:"candidates"`
	Summary    string   `json:"summary"`
	// PlanID, if set, is the same for attempts that judge every node alike.
	PlanID string `json:"plan_id"`

	handle unsafe.Pointer
}

// PreFilter starts an attempt to schedule a pod.
func (g *Guest) PreFilter(pod *v1.Pod, cluster Cluster) (*Attempt, error) {
	defer runtime.KeepAlive(g)
	result, decision, err := callWithPod(pod, cluster, func(pod C.berth_bytes, cluster C.berth_cluster) C.berth_result {
		return C.berth_pre_filter(g.handle, pod, cluster)
	})
	if err != nil {
		return nil, err
	}
	attempt := &Attempt{handle: result.handle}
	if !attempt.Skipped() {
		runtime.AddCleanup(attempt, func(handle unsafe.Pointer) { C.berth_attempt_free(handle) }, attempt.handle)
	}
	if len(decision) > 0 {
		if err := json.Unmarshal(decision, attempt); err != nil {
			return nil, err
		}
	}
	return attempt, nil
}

// Skipped tells whether the guest has no opinion on the pod. Such an attempt accepts every node
// and depends on nothing.
func (a *Attempt) Skipped() bool { return a.handle == nil }

// Filter returns the reason that rules each node out, or "". It takes at most 255 nodes.
func (a *Attempt) Filter(nodes ...Node) ([]string, error) {
	reasons := make([]string, len(nodes))
	if a.Skipped() {
		return reasons, nil
	}
	defer runtime.KeepAlive(a)
	list, err := open(C.berth_filter(a.handle, lend(encodeNodes(nodes...))))
	if err != nil {
		return nil, err
	}
	given := items(list[len(nodes):])
	for i, number := range list[:len(nodes)] {
		if number > 0 {
			reasons[i] = given[number-1]
		}
	}
	return reasons, nil
}

// Score rates each node from 0 to 100.
func (a *Attempt) Score(nodes ...Node) ([]int64, error) {
	scores := make([]int64, len(nodes))
	if a.Skipped() {
		return scores, nil
	}
	defer runtime.KeepAlive(a)
	data, err := open(C.berth_score(a.handle, lend(encodeNodes(nodes...))))
	for i, score := range data {
		scores[i] = int64(score)
	}
	return scores, err
}

// NodeHint tells whether a change to a node can help the pod. Either side may be nil.
func (a *Attempt) NodeHint(action Action, before, after *v1.Node) (bool, error) {
	if a.Skipped() {
		return false, nil
	}
	defer runtime.KeepAlive(a)
	old, current := a.Reads.encode(before), a.Reads.encode(after)
	result := C.berth_node_hint(a.handle, lend([]byte(action)), lend(old), lend(current))
	_, err := open(result)
	return result.value != 0, err
}

// Change describes a change to the waiting pod, or to an object of a declared resource.
type Change struct {
	Event
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Keys are those under which the object was found before the change, and is found after it.
	Keys []IndexKey `json:"keys,omitempty"`
}

// IndexKey is an object's key in one index.
type IndexKey struct {
	Index string   `json:"index"`
	Key   []string `json:"key"`
}

// Prepared is a change that the runtime has read, to be put to any number of attempts.
type Prepared struct {
	// Touches are the look-ups whose answer it may alter.
	Touches []Read

	handle unsafe.Pointer
}

// Prepare hands a change to the runtime.
func (c Change) Prepare() (*Prepared, error) {
	encoded, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	result := C.berth_change_new(lend(encoded))
	touches, err := open(result)
	if err != nil {
		return nil, err
	}
	prepared := &Prepared{decodeReads(touches), result.handle}
	runtime.AddCleanup(prepared, func(handle unsafe.Pointer) { C.berth_change_free(handle) }, prepared.handle)
	return prepared, nil
}

// Read is a look-up, hashed.
type Read uint64

// LookUps are those of pre-filter, and of the hints that have ended.
func (a *Attempt) LookUps() []Read {
	if a.Skipped() {
		return nil
	}
	defer runtime.KeepAlive(a)
	// It cannot fail.
	data, _ := open(C.berth_look_ups(a.handle))
	return decodeReads(data)
}

func decodeReads(data []byte) []Read {
	reads := make([]Read, len(data)/8)
	for i := range reads {
		reads[i] = Read(binary.LittleEndian.Uint64(data[8*i:]))
	}
	return reads
}

// DependsOn cheaply tells whether the change is to something that was read for the pod.
func (a *Attempt) DependsOn(change *Prepared) bool {
	defer runtime.KeepAlive(a)
	defer runtime.KeepAlive(change)
	return !a.Skipped() && bool(C.berth_depends_on(a.handle, change.handle))
}

// ObjectHint tells whether a change that cluster already shows can help the pod.
func (a *Attempt) ObjectHint(pod *v1.Pod, change *Prepared, cluster Cluster) (bool, error) {
	if a.Skipped() {
		return false, nil
	}
	defer runtime.KeepAlive(a)
	defer runtime.KeepAlive(change)
	result, _, err := callWithPod(pod, cluster, func(pod C.berth_bytes, cluster C.berth_cluster) C.berth_result {
		return C.berth_object_hint(a.handle, pod, change.handle, cluster)
	})
	return result.value != 0, err
}

// Every pod passes through one of these, so that a large one leaves no garbage behind.
var podBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func callWithPod(
	pod *v1.Pod, cluster Cluster, call func(C.berth_bytes, C.berth_cluster) C.berth_result,
) (C.berth_result, []byte, error) {
	buffer := podBuffers.Get().(*bytes.Buffer)
	defer podBuffers.Put(buffer)
	buffer.Reset()
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(pod); err != nil {
		return C.berth_result{}, nil, err
	}
	result := withCluster(cluster, func(cluster C.berth_cluster) C.berth_result {
		return call(lend(buffer.Bytes()), cluster)
	})
	data, err := open(result)
	return result, data, err
}
