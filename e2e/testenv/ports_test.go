package testenv

import (
	"context"
	"net"
	"slices"
	"testing"
)

func TestAPortIsHandedOutOnce(t *testing.T) {
	batches := make([][]int, 50)
	err := InParallel(t.Context(), len(batches), func(_ context.Context, i int) (err error) {
		batches[i], err = FreePorts(4)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	ports := slices.Compact(slices.Sorted(slices.Values(slices.Concat(batches...))))
	if len(ports) != 4*len(batches) {
		t.Errorf("only %d ports are distinct", len(ports))
	}
	low, high := ephemeralRange()
	for _, port := range ports {
		if low <= port && port <= high {
			t.Errorf("%d is an ephemeral port", port)
		}
		if reserve(port) == nil {
			t.Errorf("%d could be reserved again", port)
		}
		listener, err := net.Listen("tcp", Address(port))
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
