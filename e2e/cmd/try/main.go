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

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth.sched/e2e/testenv"
)

//go:embed example.yaml
var example []byte

const intro = `A control plane is running, with:
  - the nodes n1, n2 and n3, which have no kubelet, so pods are placed but never start;
  - the node-local StorageClass "local", with the real CSI sidecars and a driver that keeps data in folders;
  - the claim "db", whose data is on n2, and its snapshot "nightly".

In another terminal:

  export KUBECONFIG=%s PATH=%s:"$PATH"

%s
Delete pods with --force, since no kubelet confirms it. The logs are in %s.
Press Ctrl-C to stop and remove everything.
`

const steps = `  # "restored" goes to n2, where its snapshot is. "trainer" waits for a node annotation.
  kubectl apply -f %s
  kubectl wait --for=condition=PodScheduled pod/restored --timeout=2m
  kubectl get pods -o wide
  berth explain trainer

  # The annotation wakes it.
  kubectl annotate node n3 example.com/dataset=images
  kubectl wait --for=condition=PodScheduled pod/trainer --timeout=2m
  kubectl get pods -o wide
  kubectl events --for pod/trainer
`

// way is how Berth runs.
type way int

const (
	withScheduler way = iota
	withGate
	withoutBerth
)

func main() {
	gate := flag.Bool("gate", false, "run the stock scheduler behind Berth's scheduling gate, not berth-scheduler")
	stock := flag.Bool("stock", false, "run the stock scheduler and no Berth, for docs/tutorial.md")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: scripts/try [-gate | -stock]\n\nRuns Berth on a control plane on this machine until Ctrl-C.")
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() > 0 || *gate && *stock {
		flag.Usage()
		os.Exit(2)
	}
	chosen := withScheduler
	if *gate {
		chosen = withGate
	} else if *stock {
		chosen = withoutBerth
	}
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	if err := run(ctx, chosen); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "try:", err)
		os.Exit(2)
	}
}

func run(ctx context.Context, chosen way) error {
	berth, err := testenv.Dist("berth")
	if err != nil {
		return err
	}
	kubectl, err := exec.LookPath("kubectl")
	if err != nil {
		return err
	}
	fmt.Println("Starting a control plane and the CSI sidecars...")
	env, err := testenv.Start(ctx, testenv.Options{})
	if err != nil {
		return err
	}
	defer env.Stop()
	if err := populate(ctx, env, chosen); err != nil {
		return err
	}
	manifest, err := env.WriteFile("example.yaml", example)
	if err != nil {
		return err
	}
	path := quote(filepath.Dir(berth)) + ":" + quote(filepath.Dir(kubectl))
	next := fmt.Sprintf(steps, quote(manifest))
	if chosen == withoutBerth {
		next = "Berth is not running. Go on with docs/tutorial.md.\n"
	}
	fmt.Printf("\n"+intro, quote(env.Kubeconfig), path, next, env.Dir)
	return env.Supervise(ctx)
}

func populate(ctx context.Context, env *testenv.Env, chosen way) error {
	if err := addStorage(ctx, env); err != nil {
		return err
	}
	if _, err := env.StartScheduler(ctx, testenv.SchedulerOptions{Stock: chosen != withScheduler}); err != nil || chosen == withoutBerth {
		return err
	}
	start := env.StartController
	if chosen == withGate {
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
		env.Create(ctx, testenv.Class(), claim, busyPod("batch", "n2", "16"), busyPod("web", "n3", "8")),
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

// busyPod takes some of a node's CPUs, so that the stock scheduler always likes n1 best.
func busyPod(name, node, cpus string) *corev1.Pod {
	pod := testenv.Pod("default", name)
	pod.Spec.NodeName = node
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus)}
	return pod
}

// quote makes a path safe to paste into a shell.
func quote(path string) string {
	if !strings.ContainsAny(path, " \t\n'\"\\$`!&;|<>()*?[]{}#~") {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
