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

	"berth.sched/e2e/testenv"
)

// A comparison measures the rows that set Berth against the baselines.
type comparison struct {
	settings
	report    *report
	workloads []workload
	// names are the schedulers'. There are as many clusters.
	names    []string
	clusters []*cluster
	// samples has one for each round, by workload and then by scheduler. usage is read as a round ends.
	samples map[string]map[string][]sample
	usage   map[string][]testenv.Usage
}

func compare(ctx context.Context, s settings, report *report) error {
	workloads := slices.DeleteFunc(s.workloads(), func(w workload) bool { return !s.wants(w.name) })
	if len(workloads) == 0 {
		if !s.wants("memory") {
			return nil
		}
		workloads = s.workloads()[:1]
	}
	c := &comparison{
		settings: s, report: report, workloads: workloads, names: append(slices.Clone(s.baselines), berth),
		samples: map[string]map[string][]sample{}, usage: map[string][]testenv.Usage{},
	}
	for _, w := range workloads {
		c.samples[w.name] = map[string][]sample{}
	}
	return withClusters(ctx, s, len(c.names), func(clusters []*cluster) error {
		c.clusters = clusters
		for _, cluster := range clusters {
			// Only Berth watches these. Their volumes would slow every scheduler's VolumeBinding.
			if err := cluster.addSnapshots(ctx, max(0, s.snapshots-sourceCount), false); err != nil {
				return err
			}
		}
		return c.run(ctx)
	})
}

func (c *comparison) run(ctx context.Context) error {
	for round := range c.rounds {
		err := c.withRunners(ctx, round, func(runners []runner) error { return c.measure(ctx, round, runners) })
		if err != nil {
			return err
		}
	}
	c.summarise()
	if c.profileDir == "" {
		return nil
	}
	return c.withRunners(ctx, 0, func(runners []runner) error {
		for _, w := range c.workloads {
			for _, r := range runners {
				if err := c.profile(ctx, r, w); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// withRunners starts the schedulers afresh, each on the next cluster and the next place in the order for each round.
func (c *comparison) withRunners(ctx context.Context, round int, work func([]runner) error) error {
	runners := make([]runner, len(c.clusters))
	for i, cluster := range c.clusters {
		name := c.names[(i+round)%len(c.names)]
		scheduler, err := cluster.startScheduler(ctx, name)
		if err != nil {
			return err
		}
		defer scheduler.Kill()
		runners[i] = runner{name, cluster, scheduler}
	}
	// Some work is done only once, such as copying every node in the first cycle.
	warmUps := slices.Clone(c.workloads)
	for i := range warmUps {
		warmUps[i].count = 10
	}
	// More plain pods for each round keep the garbage collections from falling at the same points in all.
	shift := c.settings.workloads()[0]
	shift.count = 1 + c.pods/2*round/c.rounds
	for i, w := range append(warmUps, shift) {
		w.name = fmt.Sprintf("warm-up-%d", i)
		if _, err := race(ctx, runners, w, c.turn); err != nil {
			return err
		}
	}
	return work(runners)
}

func (c *comparison) measure(ctx context.Context, round int, runners []runner) error {
	for _, w := range c.workloads {
		samples, err := race(ctx, runners, w, c.turn)
		if err != nil {
			return err
		}
		var shown []string
		for _, name := range c.names {
			c.samples[w.name][name] = append(c.samples[w.name][name], samples[name])
			shown = append(shown, fmt.Sprintf("%s %.2f", name, samples[name].perPod(w)))
		}
		log.Printf("round %d of %d, %s, ms a pod: %s", round+1, c.rounds, w.name, strings.Join(shown, ", "))
	}
	for _, r := range runners {
		usage, err := r.scheduler.Usage()
		if err != nil {
			return err
		}
		c.usage[r.name] = append(c.usage[r.name], usage)
		if round > 0 {
			continue
		}
		metrics, err := r.scheduler.Metrics(ctx)
		if err != nil {
			return err
		}
		c.report.note("%-5s is %s %s, built by %s", r.name, r.scheduler.Name,
			buildLabel(metrics, "git_version"), buildLabel(metrics, "go_version"))
	}
	return nil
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

// profile runs a scheduler alone, for about as long as the last round took it.
func (c *comparison) profile(ctx context.Context, r runner, w workload) error {
	path := filepath.Join(c.profileDir, fmt.Sprintf("%s-%s.pprof", w.name, r.name))
	takes := c.samples[w.name][r.name][c.rounds-1].elapsed + time.Second
	saved := make(chan error, 1)
	go func() {
		url := fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", r.scheduler.URL, math.Ceil(takes.Seconds()))
		profile, err := r.cluster.env.Fetch(ctx, url)
		if err == nil {
			err = os.WriteFile(path, profile, 0o644)
		}
		saved <- err
	}()
	log.Printf("saving %s", path)
	_, err := race(ctx, []runner{r}, w, c.turn)
	return errors.Join(err, <-saved)
}

func (s sample) perPod(w workload) float64 {
	return 1000 * s.cpu.Seconds() / float64(w.count)
}

// series holds one figure for each round, by scheduler.
type series map[string][]float64

func seriesOf[T any](rounds map[string][]T, read func(T) float64) series {
	values := series{}
	for name, each := range rounds {
		for _, round := range each {
			values[name] = append(values[name], read(round))
		}
	}
	return values
}

func (c *comparison) summarise() {
	show := func(label string, values series) {
		for _, name := range c.names {
			c.report.show(label+", "+name, mean(values[name]))
		}
	}
	for _, w := range c.workloads {
		perPod := seriesOf(c.samples[w.name], func(s sample) float64 { return s.perPod(w) })
		rate := seriesOf(c.samples[w.name], func(s sample) float64 { return float64(w.count) / s.elapsed.Seconds() })
		c.report.section("%s, %d pods a round", w.name, w.count)
		show("CPU a pod, ms", perPod)
		show("pods a second", rate)
		for _, name := range c.baselines {
			c.report.show("pods a second, berth / "+name, paired(rate[berth], rate[name], ratio))
			label, share := "CPU, berth / "+name, paired(perPod[berth], perPod[name], ratio)
			if w.target == 0 {
				c.report.show(label, share)
			} else {
				c.report.judge(label, share, w.target)
			}
		}
	}
	if !c.wants("memory") {
		return
	}
	peak := seriesOf(c.usage, func(u testenv.Usage) float64 { return float64(u.PeakResident) / megabyte })
	c.report.section("memory")
	show("peak resident MB", peak)
	show("anonymous MB at the end of a round", seriesOf(c.usage, func(u testenv.Usage) float64 {
		return float64(u.Anonymous) / megabyte
	}))
	for _, name := range c.baselines {
		c.report.judge("peak resident MB, berth - "+name, paired(peak[berth], peak[name], difference), 90)
	}
}
