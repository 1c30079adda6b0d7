package plugin

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	strictjson "sigs.k8s.io/json"

	"berth.sched/scheduler/internal/guest"
)

type failurePolicy string

const (
	// fail retries the pod with backoff.
	fail failurePolicy = "Fail"
	// ignore places the pod without Berth.
	ignore failurePolicy = "Ignore"
)

const minReloadInterval = time.Second

var sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// args are a profile's arguments for Berth. docs/scheduler.md describes them.
type args struct {
	GuestURL            string        `json:"guestURL"`
	GuestSHA256         string        `json:"guestSHA256"`
	GuestConfig         string        `json:"guestConfig"`
	GuestPlainHTTP      bool          `json:"guestPlainHTTP"`
	GuestCAFile         string        `json:"guestCAFile"`
	GuestCacheDir       string        `json:"guestCacheDir"`
	GuestReloadInterval string        `json:"guestReloadInterval"`
	FailurePolicy       failurePolicy `json:"failurePolicy"`

	reloadInterval time.Duration
}

// parseArgs refuses unknown fields, which the scheduler's own decoder would ignore.
func parseArgs(object runtime.Object) (args, error) {
	raw := json.RawMessage("{}")
	if unknown, ok := object.(*runtime.Unknown); ok && len(unknown.Raw) > 0 {
		raw = unknown.Raw
	} else if !ok && object != nil {
		return args{}, fmt.Errorf("args: want plain fields, got %T", object)
	}
	a := args{FailurePolicy: fail, GuestReloadInterval: "1m"}
	faults, err := strictjson.UnmarshalStrict(raw, &a)
	if err := errors.Join(append(faults, err)...); err != nil {
		return args{}, fmt.Errorf("args: %w", err)
	}
	err = a.complete()
	return a, err
}

func (a *args) complete() error {
	if a.FailurePolicy != fail && a.FailurePolicy != ignore {
		return fmt.Errorf("failurePolicy: %q is neither %s nor %s", a.FailurePolicy, fail, ignore)
	}
	if a.GuestURL != "" && !strings.Contains(a.GuestURL, "://") {
		return fmt.Errorf("guestURL: %q does not start with file://, https:// or oci://", a.source())
	}
	if given := a.GuestSHA256; given != "" {
		a.GuestSHA256 = strings.TrimPrefix(strings.ToLower(given), "sha256:")
		if !sha256Pattern.MatchString(a.GuestSHA256) {
			return fmt.Errorf("guestSHA256: %q is not 64 hexadecimal digits", given)
		}
	}
	var err error
	a.reloadInterval, err = time.ParseDuration(a.GuestReloadInterval)
	if err != nil || a.reloadInterval != 0 && a.reloadInterval < minReloadInterval {
		return fmt.Errorf("guestReloadInterval: %q is neither 0s nor a duration of %v or more",
			a.GuestReloadInterval, minReloadInterval)
	}
	return nil
}

func (a *args) source() guest.Source {
	return guest.Source{
		URL:       a.GuestURL,
		SHA256:    a.GuestSHA256,
		PlainHTTP: a.GuestPlainHTTP,
		CAFile:    a.GuestCAFile,
		CacheDir:  a.GuestCacheDir,
	}
}
