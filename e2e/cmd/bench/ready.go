package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berth.sched/e2e/testenv"
)

// measureReady profiles the scheduler while parked restores' snapshots turn ready, for the share of its CPU that goes
// into finding the pods that each change affects.
func (c *cluster) measureReady(ctx context.Context, report *report) error {
	const seconds, perSecond = 15, 40
	snapshots, err := c.addWaitingRestores(ctx, c.stuck, func(pod *corev1.Pod) *corev1.Pod { return pod })
	if err != nil {
		return err
	}
	scheduler, err := c.startScheduler(ctx, berth)
	if err != nil {
		return err
	}
	patient, cancel := context.WithTimeout(ctx, 5*testenv.Timeout)
	defer cancel()
	if _, err := scheduler.WaitParked(patient, c.stuck); err != nil {
		return err
	}

	turned, done := min(c.stuck, seconds*perSecond), make(chan error, 1)
	go func() {
		var err error
		for i, start := 0, time.Now(); i < turned && err == nil; i++ {
			time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / perSecond)))
			err = c.env.Patch(ctx, snapshots[i], testenv.Fields{"status": testenv.Fields{"readyToUse": true}}, "status")
		}
		done <- err
	}()
	profile, err := c.env.Fetch(ctx, fmt.Sprintf("%s/debug/pprof/profile?seconds=%d", scheduler.URL, seconds))
	if err := errors.Join(err, <-done); err != nil {
		return err
	}
	if c.profileDir != "" {
		if err := os.WriteFile(filepath.Join(c.profileDir, "ready-berth.pprof"), profile, 0o644); err != nil {
			return err
		}
	}
	if _, err := scheduler.WaitParked(ctx, c.stuck-turned); err != nil {
		return err
	}
	share, err := c.shareOf(ctx, profile, `\(\*loaded\)\.Changed$`, `\(\*loaded\)\.hint$|\(\*Plugin\)\.wake$`)
	if err != nil {
		return err
	}
	report.section("ready, %d snapshots a second with %d restores parked", perSecond, c.stuck)
	report.judge("CPU for finding affected pods, %", exactly(share), 3)
	return nil
}

// addWaitingRestores adds pods whose snapshots are not ready, and returns those snapshots.
func (c *cluster) addWaitingRestores(
	ctx context.Context, count int, shape func(*corev1.Pod) *corev1.Pod,
) ([]*unstructured.Unstructured, error) {
	log.Printf("parking %d restores", count)
	snapshots := make([]*unstructured.Unstructured, count)
	err := testenv.InParallel(ctx, count, func(ctx context.Context, i int) error {
		name := fmt.Sprint("restore-", i)
		volume := testenv.VolumeFor(testenv.Claim(namespace, "of-"+name), nodeName(i%c.nodes))
		content, snapshot := testenv.Snapshot(namespace, name, volume)
		snapshots[i] = testenv.NotReady(snapshot)
		pod := shape(testenv.Pod(namespace, name, name))
		return c.env.Create(ctx, volume, content, snapshot, testenv.Restore(namespace, name, name), pod)
	})
	return snapshots, err
}

// shareOf is the percentage of a profile's samples that are within the first functions, but not the second.
func (c *cluster) shareOf(ctx context.Context, profile []byte, focus, ignore string) (float64, error) {
	path, err := c.env.WriteFile("cpu.pprof", profile)
	if err != nil {
		return 0, err
	}
	result, err := c.env.Exec(ctx, testenv.Command{Program: "go", Args: []string{
		"tool", "pprof", "-top", "-nodefraction=0", "-focus=" + focus, "-ignore=" + ignore, path,
	}})
	match := regexp.MustCompile(`accounting for \S+, ([0-9.]+)% of`).FindStringSubmatch(result.Stdout)
	if err != nil || match == nil || strings.Contains(result.Stderr, "Focus expression matched no samples") {
		return 0, errors.Join(err, fmt.Errorf("pprof gives no share: %s", result.Stderr))
	}
	return strconv.ParseFloat(match[1], 64)
}
