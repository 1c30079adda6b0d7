package plugin

import (
	"bytes"
	"errors"
	"slices"

	"berth.sched/scheduler/internal/guest"
	"berth.sched/scheduler/internal/watch"
)

// lookUps is a cluster that notes what one call of the guest has met in it.
type lookUps struct {
	guest.Cluster
	sawFreeVolume bool
	// tooEarly voids the guest's answer. It is no failure, so that no policy places the pod without Berth.
	tooEarly error
}

func (l *lookUps) Find(resource, index string, key []string) ([][]byte, error) {
	found, err := l.Cluster.Find(resource, index, key)
	if errors.Is(err, watch.ErrGrouping) {
		l.tooEarly = err
	}
	l.sawFreeVolume = l.sawFreeVolume || resource == "persistentvolumes" && slices.ContainsFunc(found, func(volume []byte) bool {
		return bytes.Contains(volume, []byte(`"phase":"Available"`))
	})
	return found, err
}
