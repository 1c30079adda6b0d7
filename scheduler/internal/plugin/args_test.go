package plugin

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

func TestArgsHaveDefaults(t *testing.T) {
	for _, given := range []runtime.Object{nil, &runtime.Unknown{}, &runtime.Unknown{Raw: []byte("null")}} {
		if a, err := parseArgs(given); err != nil || a.FailurePolicy != fail || a.reloadInterval != time.Minute {
			t.Errorf("%v: got %+v, %v", given, a, err)
		}
	}
}

func TestADigestMayHaveAPrefixOrCapitals(t *testing.T) {
	a, err := parseArgs(&runtime.Unknown{Raw: []byte(`{"guestSHA256": "sha256:` + strings.Repeat("aB", 32) + `"}`)})
	if err != nil || a.GuestSHA256 != strings.Repeat("ab", 32) {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestABadArgumentIsNamed(t *testing.T) {
	for given, want := range map[string]string{
		`{"guestUrl": "file:///a"}`:                  `unknown field "guestUrl"`,
		`{"guestConfig": "a", "guestConfig": "b"}`:   `duplicate field "guestConfig"`,
		`{"guestConfig": {"drivers": {}}}`:           "guestConfig",
		`{"guestURL": "berth.wasm"}`:                 `guestURL: "berth.wasm"`,
		`{"guestSHA256": "sha256:"}`:                 "guestSHA256",
		`{"failurePolicy": "ignore"}`:                `failurePolicy: "ignore"`,
		`{"guestPlainHTTP": "yes"}`:                  "guestPlainHTTP",
		`{"guestReloadInterval": 30}`:                "guestReloadInterval",
		`{"guestReloadInterval": "soon"}`:            `guestReloadInterval: "soon"`,
		`{"guestReloadInterval": "1ms"}`:             `guestReloadInterval: "1ms"`,
		`{"guestReloadInterval": "-1m", "other": 1}`: `unknown field "other"`,
	} {
		_, err := parseArgs(&runtime.Unknown{Raw: []byte(given)})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", given, err, want)
		}
	}
}
