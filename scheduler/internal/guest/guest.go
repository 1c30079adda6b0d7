package guest

// #include "berth.h"
import "C"

import (
	"encoding/json"
	"runtime"
	"unsafe"
)

// Source says where a component is, and how to reach it.
type Source struct {
	// URL is empty for the embedded guest.
	URL string `json:"url"`
	// SHA256, if set, is checked against what URL gives.
	SHA256    string `json:"sha256"`
	PlainHTTP bool   `json:"plain_http"`
	CAFile    string `json:"ca_file"`
	CacheDir  string `json:"cache_dir"`
}

// String names the source without any password or token in its URL.
func (s Source) String() string {
	if s.URL == "" {
		return "the embedded guest"
	}
	redacted, _ := open(C.berth_redact(lend([]byte(s.URL))))
	return string(redacted)
}

// Fetch returns a component's bytes.
func Fetch(source Source) ([]byte, error) {
	encoded, err := json.Marshal(source)
	if err != nil {
		return nil, err
	}
	return open(C.berth_fetch(lend(encoded)))
}

// Guest is a compiled and configured component.
type Guest struct {
	Declarations
	handle unsafe.Pointer
}

// Load compiles a component, or takes the compiled code from cacheDir, and configures it.
// A guest that refuses the configuration gives the fault Reported.
func Load(component []byte, config, cacheDir string) (*Guest, error) {
	result := C.berth_load(lend(component), lend([]byte(config)), lend([]byte(cacheDir)))
	declarations, err := open(result)
	if err != nil {
		return nil, err
	}
	guest := &Guest{handle: result.handle}
	runtime.AddCleanup(guest, func(handle unsafe.Pointer) { C.berth_guest_free(handle) }, guest.handle)
	if err := json.Unmarshal(declarations, &guest.Declarations); err != nil {
		return nil, err
	}
	return guest, nil
}
