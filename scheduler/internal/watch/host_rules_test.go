package watch

import (
	"encoding/json"
	"os"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berth.sched/scheduler/internal/guest"
)

// hostRules are the cases that the Rust tests run too.
type hostRules struct {
	Concerns []struct {
		Name     string
		Concerns *guest.Concerns
		Pod      v1.Pod
		Included bool
	}
	Events []struct {
		Registered, Event guest.Event
		Covered           bool
	}
	Nodes []struct {
		Name  string
		Keys  guest.NodeKeys
		Pair  [2]metav1.ObjectMeta
		Alike bool
	}
	Index struct {
		Volume json.RawMessage
		Keys   []struct {
			Path []string
			Key  string
		}
	}
}

func TestGoAgreesWithRustOnTheRulesThatItRepeats(t *testing.T) {
	var rules hostRules
	var typed v1.PersistentVolume
	var untyped unstructured.Unstructured
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile("../../../testdata/host-rules.json")
	must(err)
	must(json.Unmarshal(text, &rules))
	must(json.Unmarshal(rules.Index.Volume, &typed))
	must(json.Unmarshal(rules.Index.Volume, &untyped.Object))
	if min(len(rules.Concerns), len(rules.Events), len(rules.Nodes), len(rules.Index.Keys)) == 0 {
		t.Fatal("a group of cases is empty")
	}

	for _, test := range rules.Concerns {
		if got := test.Concerns.Include(&test.Pod); got != test.Included {
			t.Errorf("%s: included is %v", test.Name, got)
		}
	}
	for _, test := range rules.Events {
		declared := guest.Declarations{Events: []guest.Event{test.Registered}}
		if got := declared.Registers(test.Event); got != test.Covered {
			t.Errorf("%v covers %v: got %v", test.Registered, test.Event, got)
		}
	}
	for _, test := range rules.Nodes {
		if got := test.Keys.Alike(&v1.Node{ObjectMeta: test.Pair[0]}, &v1.Node{ObjectMeta: test.Pair[1]}); got != test.Alike {
			t.Errorf("%s: alike is %v", test.Name, got)
		}
	}
	for _, test := range rules.Index.Keys {
		byPath := index{Index: guest.Index{Fields: [][]string{test.Path}}}
		for _, object := range []any{&typed, &untyped} {
			if got := byPath.key(object)[0]; got != test.Key {
				t.Errorf("%v of a %T: got %q", test.Path, object, got)
			}
		}
	}
}
