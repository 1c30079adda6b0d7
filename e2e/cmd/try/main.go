// Command try runs Berth on a small control plane on this machine, to be explored with kubectl. scripts/try runs it.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"berth.sched/e2e/testenv"
)

//go:embed example.yaml
var example []byte

const guide = `Berth is running on a control plane of its own, with:
  - the nodes n1, n2 and n3, which have no kubelet, so pods are placed but never start;
  - the node-local StorageClass "local", with the real CSI sidecars and a driver that keeps data in folders;
  - the claim "db", whose data is on n2, and its snapshot "nightly".

In another terminal:

  export KUBECONFIG=%s PATH=%s:"$PATH"

  # "restored" goes to n2, where its snapshot is. "trainer" waits for a node annotation.
  kubectl apply -f %s
  kubectl wait --for=condition=PodScheduled pod/restored --timeout=2m
  kubectl get pods -o wide
  berth explain trainer

  # The annotation wakes it.
  kubectl annotate node n3 example.com/dataset=images
  kubectl wait --for=condition=PodScheduled pod/trainer --timeout=2m
  kubectl get pods -o wide
  kubectl events --for pod/trainer

Delete pods with --force, since no kubelet confirms it. The logs are in %s.
Press Ctrl-C to stop and remove everything.
`

func main() {
	gate := flag.Bool("gate", false, "run the stock scheduler behind Berth's scheduling gate, not berth-scheduler")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: scripts/try [-gate]\n\nRuns Berth on a control plane on this machine until Ctrl-C.")
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	if err := run(ctx, *gate); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "try:", err)
		os.Exit(2)
	}
}

func run(ctx context.Context, gate bool) error {
	berth, err := testenv.Dist("berth")
	if err != nil {
		return err
	}
	kubectl, err := exec.LookPath("kubectl")
	if err != nil {
		return err
	}
	fmt.Println("Starting a control plane, the CSI sidecars, a scheduler and the controller...")
	env, err := testenv.Start(ctx, testenv.Options{})
	if err != nil {
		return err
	}
	defer env.Stop()
	if err := populate(ctx, env, gate); err != nil {
		return err
	}
	manifest, err := env.WriteFile("example.yaml", example)
	if err != nil {
		return err
	}
	path := quote(filepath.Dir(berth)) + ":" + quote(filepath.Dir(kubectl))
	fmt.Printf("\n"+guide, quote(env.Kubeconfig), path, quote(manifest), env.Dir)
	return env.Supervise(ctx)
}

func populate(ctx context.Context, env *testenv.Env, gate bool) error {
	if err := addStorage(ctx, env); err != nil {
		return err
	}
	if _, err := env.StartScheduler(ctx, testenv.SchedulerOptions{Stock: gate}); err != nil {
		return err
	}
	start := env.StartController
	if gate {
		start = env.StartGate
	}
	_, err := start(ctx)
	return err
}

func addStorage(ctx context.Context, env *testenv.Env) error {
	storage, err := env.StartStorage(testenv.StorageOptions{Layout: testenv.PerNode})
	if err != nil {
		return err
	}
	claim := testenv.Claim("default", "db")
	err = errors.Join(
		storage.AddNode(ctx, testenv.Node("n1")),
		storage.AddNode(ctx, testenv.Node("n2")),
		storage.AddNode(ctx, testenv.Node("n3")),
		env.Create(ctx, testenv.Class(), claim),
	)
	if err != nil {
		return err
	}
	if err := storage.Import(ctx, claim, "n2"); err != nil {
		return err
	}
	snapshot, err := storage.TakeSnapshot(ctx, claim, "nightly")
	if err != nil {
		return err
	}
	return env.WaitReady(ctx, snapshot)
}

// quote makes a path safe to paste into a shell.
func quote(path string) string {
	if !strings.ContainsAny(path, " \t\n'\"\\$`!&;|<>()*?[]{}#~") {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
