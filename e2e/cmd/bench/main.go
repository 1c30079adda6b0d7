// Command bench measures berth-scheduler against the stock kube-scheduler on a real control plane.
// scripts/bench runs it, and docs/benchmarks.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"berth.sched/e2e/testenv"
)

var (
	defaultRows = []string{"plain", "copies", "copies-bound", "annotations", "memory", "hints", "lists", "sources", "gate", "size"}
	allRows     = append(slices.Clone(defaultRows), "bound", "distinct", "unique", "by-name", "by-name-bound", "reloads", "releases", "failing", "ready", "restores", "fairness", "rules")
)

type settings struct {
	rows, baselines                                                                               []string
	nodes, snapshots, plain, pods, copies, parked, stuck, volumes, available, lists, rounds, turn int
	profileDir                                                                                    string
}

func main() {
	log.SetFlags(log.Ltime)
	settings, err := parseFlags()
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		err = run(ctx, settings)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
}

func parseFlags() (settings, error) {
	var s settings
	rows := flag.String("rows", strings.Join(defaultRows, ","), "what to measure; these can be added: "+strings.Join(allRows[len(defaultRows):], ", "))
	baselines := flag.String("baselines", stock,
		"what to compare with: stock is kube-scheduler, off is berth-scheduler without the plugin; or both")
	flag.IntVar(&s.nodes, "nodes", 5000, "nodes in the cluster")
	flag.IntVar(&s.snapshots, "snapshots", 5000, "snapshots in the cluster, where schedulers are compared")
	// Its target leaves the least room, so it needs the most garbage collections to average over.
	flag.IntVar(&s.plain, "plain", 3000, "pods a round for the row plain, and plain pods for the row gate")
	flag.IntVar(&s.pods, "pods", 1000, "pods a round for the rows annotations, distinct and unique")
	flag.IntVar(&s.copies, "copies", 300, "pods a round for the row bound and the rows of copies, and of each kind for the row gate")
	flag.IntVar(&s.parked, "parked", 1000, "waiting pods for the rows hints and fairness")
	flag.IntVar(&s.available, "available", 30000, "Available volumes for the row fairness")
	flag.IntVar(&s.stuck, "stuck", 2000, "claims for the rows releases, failing, ready and restores; releases has five volumes for each")
	flag.IntVar(&s.volumes, "volumes", 400, "volumes, and snapshots, for the row sources; then ten times as many")
	flag.IntVar(&s.lists, "lists", 100, "nodes for the row lists")
	flag.IntVar(&s.rounds, "rounds", 10, "times to measure each row")
	flag.IntVar(&s.turn, "turn", 100, "pods that a scheduler places before the next has its turn")
	flag.StringVar(&s.profileDir, "profile", "", "a `folder` for CPU profiles, which are taken in one extra round")
	flag.Parse()
	if flag.NArg() > 0 {
		return s, fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	}
	if min(s.snapshots, s.plain, s.pods, s.copies, s.parked, s.stuck, s.volumes, s.available, s.lists, s.rounds, s.turn) < 1 || s.nodes < 2 {
		return s, errors.New("-nodes must be at least 2, and the other numbers at least 1")
	}
	var rowsErr, baselinesErr error
	s.rows, rowsErr = choose("-rows", *rows, allRows)
	s.baselines, baselinesErr = choose("-baselines", *baselines, []string{stock, off})
	return s, errors.Join(rowsErr, baselinesErr)
}

func choose(flagName, list string, known []string) ([]string, error) {
	chosen := strings.Split(list, ",")
	for _, name := range chosen {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s: %q is not one of %s", flagName, name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !slices.Contains(chosen, name) }), nil
}

func (s settings) wants(row string) bool {
	return slices.Contains(s.rows, row)
}

func run(ctx context.Context, s settings) error {
	out := &report{}
	// Rows that are finished are worth printing even if a later one fails.
	defer out.print(os.Stdout)
	if s.wants("size") {
		if err := measureSize(out); err != nil || len(s.rows) == 1 {
			return err
		}
	}
	if _, err := testenv.Dist(testenv.Versioned("berth-scheduler")); err != nil {
		return err
	}
	if s.profileDir != "" {
		if err := os.MkdirAll(s.profileDir, 0o755); err != nil {
			return err
		}
	}
	out.note("%d nodes, on %d cores (%s/%s)", s.nodes, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	out.note("%d rounds; ± is the 95%% confidence interval of the mean", s.rounds)
	if err := compare(ctx, s, out); err != nil {
		return err
	}
	for _, row := range []struct {
		name    string
		nodes   int
		measure func(*cluster, context.Context, *report) error
	}{
		{"hints", s.nodes, (*cluster).measureHints},
		{"lists", s.lists, (*cluster).measureLists},
		{"reloads", reloadNodes, (*cluster).measureReloads},
		{"gate", s.nodes, (*cluster).measureGate},
		{"releases", sourceCount, (*cluster).measureReleases},
		{"failing", s.nodes, (*cluster).measureFailing},
		{"ready", s.nodes, (*cluster).measureReady},
		{"restores", s.nodes, (*cluster).measureRestores},
		{"fairness", s.nodes, (*cluster).measureFairness},
		{"rules", s.nodes, (*cluster).measureRules},
	} {
		if !s.wants(row.name) {
			continue
		}
		sized := s
		sized.nodes = row.nodes
		if err := withClusters(ctx, sized, 1, func(c []*cluster) error { return row.measure(c[0], ctx, out) }); err != nil {
			return err
		}
	}
	if !s.wants("sources") {
		return nil
	}
	return withClusters(ctx, s, sourceClusters, func(c []*cluster) error { return measureSources(ctx, c, out) })
}

func measureSize(report *report) error {
	path, err := testenv.Dist("berth.wasm")
	if err != nil {
		return err
	}
	file, err := os.Stat(path)
	if err != nil {
		return err
	}
	report.section("size")
	report.show("berth.wasm, MB", exactly(float64(file.Size())/megabyte))
	return nil
}
