package plugin

import (
	"slices"
	"testing"

	"berth.sched/scheduler/internal/guest"
)

func TestAChangeFindsOnlyTheWaitersThatMayHaveReadIt(t *testing.T) {
	r, first, second := newReaders(), &waiter{uid: "first"}, &waiter{uid: "second"}
	expect := func(when string, read guest.Read, want ...*waiter) {
		t.Helper()
		if got := r.of([]guest.Read{read, read}); !slices.Equal(got, want) {
			t.Errorf("%s, %d finds %v, want %v", when, read, got, want)
		}
	}
	r.add(first, []guest.Read{1})
	r.add(second, []guest.Read{2})
	expect("at first", 1, first)
	expect("at first", 3)

	r.during(first, func() []guest.Read {
		expect("during a hint", 3, first)
		r.during(first, func() []guest.Read { return []guest.Read{1, 3, 4} })
		return []guest.Read{1, 3}
	})
	expect("after two hints that overlap", 4, first)
	expect("after them", 2, second)

	r.during(second, func() []guest.Read {
		r.remove(second)
		return []guest.Read{2, 5}
	})
	r.remove(first)
	if len(r.byRead)+len(r.reads)+len(r.hinting) != 0 {
		t.Errorf("this is left: %v %v %v", r.byRead, r.reads, r.hinting)
	}
}
