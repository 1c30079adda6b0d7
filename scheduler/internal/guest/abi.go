// Package guest calls a WebAssembly guest through the Rust runtime in scheduler/ffi.
//
// It is the only package that uses cgo, and needs the library that scripts/build-scheduler puts
// in lib/. The garbage collector frees guests and attempts, so neither can be used after it is
// freed. Everything here is safe for concurrent use.
package guest

/*
#cgo CFLAGS: -I${SRCDIR}/../../ffi
#cgo LDFLAGS: -L${SRCDIR}/lib -lberth_ffi
#cgo linux LDFLAGS: -lm -ldl
#cgo darwin LDFLAGS: -framework CoreFoundation -framework Security
#include "berth.h"
*/
import "C"

import (
	"encoding/binary"
	"errors"
	"math"
	"unsafe"
)

// Fault is the way in which a call failed.
type Fault string

const (
	// Reported is an error from a healthy guest, such as for a resource that cannot be read.
	Reported Fault = "reported"
	Trap     Fault = "trap"
	Deadline Fault = "deadline"
	Memory   Fault = "memory"
	Nonsense Fault = "nonsense"
	// Host is a failure outside the guest.
	Host Fault = "host"
)

// Faults are all of the above.
var Faults = []Fault{Reported, Trap, Deadline, Memory, Nonsense, Host}

var faults = map[C.uint32_t]Fault{
	C.BERTH_REPORTED: Reported,
	C.BERTH_TRAP:     Trap,
	C.BERTH_DEADLINE: Deadline,
	C.BERTH_MEMORY:   Memory,
	C.BERTH_NONSENSE: Nonsense,
}

type guestError struct {
	fault   Fault
	message string
}

func (e *guestError) Error() string { return e.message }

// FaultOf tells how the call that returned err failed.
func FaultOf(err error) Fault {
	var failure *guestError
	if errors.As(err, &failure) {
		return failure.fault
	}
	return Host
}

// open frees a result's buffer, and returns a copy or the error that it held.
func open(result C.berth_result) ([]byte, error) {
	var data []byte
	if result.data.len > 0 {
		data = append(data, unsafe.Slice((*byte)(result.data.data), result.data.len)...)
		C.berth_buffer_free(result.data)
	}
	if result.status == C.BERTH_OK {
		return data, nil
	}
	if fault, ok := faults[result.status]; ok {
		return nil, &guestError{fault, string(data)}
	}
	return nil, errors.New(string(data))
}

func lend(data []byte) C.berth_bytes {
	return C.berth_bytes{data: (*C.uint8_t)(unsafe.SliceData(data)), len: C.size_t(len(data))}
}

// borrow is valid until the callback that received data returns.
func borrow(data C.berth_bytes) []byte {
	return unsafe.Slice((*byte)(data.data), data.len)
}

// The lists of berth.h.

func appendItem[T string | []byte](list []byte, item T) []byte {
	return append(binary.LittleEndian.AppendUint32(list, uint32(len(item))), item...)
}

func appendAbsent(list []byte) []byte {
	return binary.LittleEndian.AppendUint32(list, math.MaxUint32)
}

// items reads a list from the runtime, which is whole and has no absent item.
func items(list []byte) []string {
	var found []string
	for len(list) > 0 {
		end := 4 + int(binary.LittleEndian.Uint32(list))
		found, list = append(found, string(list[4:end])), list[end:]
	}
	return found
}
