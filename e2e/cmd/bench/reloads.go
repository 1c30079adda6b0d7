package main

import (
	"context"
	"log"
	"path/filepath"

	"berth.sched/e2e/testenv"
)

const (
	reloads     = 100
	reloadNodes = 100
)

// measureReloads replaces the guest again and again, and has each one place a pod.
func (c *cluster) measureReloads(ctx context.Context, report *report) error {
	log.Printf("reloading the guest %d times", reloads)
	path := filepath.Join(c.env.Dir, "guest.wasm")
	if _, err := testenv.WriteRevision(path, 0); err != nil {
		return err
	}
	scheduler, err := c.env.StartScheduler(ctx, testenv.SchedulerOptions{Args: testenv.Fields{
		"guestURL": "file://" + path, "guestReloadInterval": "1s", "guestCacheDir": filepath.Join(c.env.Dir, "cache"),
	}})
	if err != nil {
		return err
	}
	var resident, mapped []float64
	for revision := 1; revision <= reloads; revision++ {
		digest, err := testenv.WriteRevision(path, revision)
		if err != nil {
			return err
		}
		if err := scheduler.WaitGuest(ctx, digest); err != nil {
			return err
		}
		if err := c.placeAnnotated(ctx, testenv.AnnotationSelector, numberKey+">0"); err != nil {
			return err
		}
		metrics, err := scheduler.Metrics(ctx)
		if err != nil {
			return err
		}
		resident = append(resident, metrics.Sum("process_resident_memory_bytes")/megabyte)
		mapped = append(mapped, metrics.Sum("process_virtual_memory_bytes")/megabyte)
	}
	const quarter = reloads / 4
	second, last := mean(resident[quarter:2*quarter]), mean(resident[3*quarter:])
	report.section("reloads, %d of them on %d nodes", reloads, c.nodes)
	report.show("resident in the last quarter, MB", last)
	report.judge("the same against the second quarter", exactly(last.value/second.value), 1.1)
	report.judge("address space in the last quarter, MB", mean(mapped[3*quarter:]), 2000)
	return nil
}
