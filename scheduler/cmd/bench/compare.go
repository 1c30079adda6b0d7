package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"berth.sched/scheduler/internal/testenv"
)

// A turn is one fresh scheduler's run through the workloads.
type turn struct {
	samples map[string]sample
	usage   testenv.Usage
}

// compare measures the rows that set Berth against the baselines.
func (b *bench) compare(ctx context.Context) error {
	workloads := slices.DeleteFunc(b.workloads(), func(w workload) bool { return !b.wants(w.name) })
	if len(workloads) == 0 {
		if !b.wants("memory") {
			return nil
		}
		workloads = b.workloads()[:1]
	}
	// Berth runs between the baselines and the order flips each round, so that a drift in speed favours no one.
	order := slices.Insert(slices.Clone(b.baselines), 1, berth)
	turns := map[string][]turn{}
	for round := range b.rounds {
		for _, name := range order {
			result := turn{samples: map[string]sample{}}
			err := b.takeTurn(ctx, name, round == 0, workloads, func(scheduler *testenv.Scheduler, w workload) error {
				taken, err := b.play(ctx, scheduler, w, name == berth)
				if err != nil {
					return err
				}
				log.Printf("round %d of %d, %-5s %-11s %6.2f ms a pod, %4.0f pods/s",
					round+1, b.rounds, name, w.name, taken.perPod(w), taken.rate(w))
				result.samples[w.name] = taken
				result.usage, err = scheduler.Usage()
				return err
			})
			if err != nil {
				return err
			}
			turns[name] = append(turns[name], result)
		}
		slices.Reverse(order)
	}
	b.reportTurns(workloads, turns)
	if b.profileDir == "" {
		return nil
	}
	for _, name := range order {
		err := b.takeTurn(ctx, name, false, workloads, func(scheduler *testenv.Scheduler, w workload) error {
			return b.profile(ctx, scheduler, name, w, turns[name][b.rounds-1].samples[w.name].elapsed)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) takeTurn(
	ctx context.Context, name string, introduce bool, workloads []workload,
	each func(*testenv.Scheduler, workload) error,
) error {
	return b.withScheduler(ctx, name, func(scheduler *testenv.Scheduler) error {
		if introduce {
			metrics, err := scheduler.Metrics(ctx)
			if err != nil {
				return err
			}
			b.report.note("%-5s is %s %s, built by %s", name, scheduler.Name,
				buildLabel(metrics, "git_version"), buildLabel(metrics, "go_version"))
		}
		// The first cycle copies every node.
		if _, err := b.play(ctx, scheduler, plain("warm-up", 20), false); err != nil {
			return err
		}
		for _, w := range workloads {
			if err := each(scheduler, w); err != nil {
				return err
			}
		}
		return nil
	})
}

func buildLabel(metrics testenv.Metrics, label string) string {
	for series := range metrics {
		_, rest, found := strings.Cut(series, label+`="`)
		if found && strings.HasPrefix(series, "kubernetes_build_info{") {
			value, _, _ := strings.Cut(rest, `"`)
			return value
		}
	}
	return "unknown"
}

func (b *bench) profile(
	ctx context.Context, scheduler *testenv.Scheduler, name string, w workload, takes time.Duration,
) error {
	path := filepath.Join(b.profileDir, fmt.Sprintf("%s-%s.pprof", w.name, name))
	saved := make(chan error, 1)
	go func() {
		url := fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", scheduler.URL, math.Ceil(takes.Seconds())+1)
		profile, err := b.env.Fetch(ctx, url)
		if err == nil {
			err = os.WriteFile(path, profile, 0o644)
		}
		saved <- err
	}()
	log.Printf("saving %s", path)
	_, err := b.play(ctx, scheduler, w, name == berth)
	return errors.Join(err, <-saved)
}

func (s sample) perPod(w workload) float64 {
	return 1000 * s.cpu.Seconds() / float64(w.count)
}

func (s sample) rate(w workload) float64 {
	return float64(w.count) / s.elapsed.Seconds()
}

func (b *bench) reportTurns(workloads []workload, turns map[string][]turn) {
	series := func(name string, read func(turn) float64) []float64 {
		var values []float64
		for _, each := range turns[name] {
			values = append(values, read(each))
		}
		return values
	}
	show := func(label string, read func(turn) float64) {
		for _, name := range append(slices.Clone(b.baselines), berth) {
			b.report.show(label+", "+name, mean(series(name, read)))
		}
	}
	b.report.note("rounds: %d; ± is the 95%% confidence interval of the mean", b.rounds)
	for _, w := range workloads {
		perPod := func(t turn) float64 { return t.samples[w.name].perPod(w) }
		b.report.section("%s, %d pods a round", w.name, w.count)
		show("CPU a pod, ms", perPod)
		show("pods a second", func(t turn) float64 { return t.samples[w.name].rate(w) })
		for _, name := range b.baselines {
			label, share := "CPU, berth / "+name, paired(series(berth, perPod), series(name, perPod), ratio)
			if w.target == 0 {
				b.report.show(label, share)
			} else {
				b.report.judge(label, share, w.target)
			}
		}
	}
	if !b.wants("memory") {
		return
	}
	peak := func(t turn) float64 { return float64(t.usage.PeakResident) / megabyte }
	b.report.section("memory")
	show("peak resident MB", peak)
	show("anonymous MB at the end of a turn", func(t turn) float64 { return float64(t.usage.Anonymous) / megabyte })
	for _, name := range b.baselines {
		extra := paired(series(berth, peak), series(name, peak), difference)
		b.report.judge("peak resident MB, berth - "+name, extra, 64)
	}
}
