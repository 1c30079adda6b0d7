package e2e

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"berth.sched/e2e/testenv"
)

func TestTheStepsThatTryPrintsWork(t *testing.T) {
	t.Run("with berth-scheduler", func(t *testing.T) { checkTry(t, "FailedScheduling") })
	t.Run("with the gate", func(t *testing.T) { checkTry(t, "GateLifted", "-gate") })
}

// startTry runs scripts/try, and returns the commands that it prints. The first chooses the cluster.
func startTry(t *testing.T, flags ...string) (*exec.Cmd, []string) {
	f := &testenv.Fixture{T: t}
	// This allows for compiling the program.
	ctx, cancel := context.WithTimeout(t.Context(), 3*testenv.Timeout)
	t.Cleanup(cancel)
	try := exec.CommandContext(ctx, filepath.Join(f.Path(testenv.RepoRoot()), "scripts", "try"), flags...)
	try.Cancel = func() error { return try.Process.Signal(syscall.SIGTERM) }
	try.Stderr = os.Stderr
	stdout, err := try.StdoutPipe()
	f.Must(err)
	f.Must(try.Start())

	var steps []string
	for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.Contains(lines.Text(), "Ctrl-C"); {
		if step, indented := strings.CutPrefix(lines.Text(), "  "); indented && !strings.HasPrefix(step, "-") {
			steps = append(steps, step)
		}
	}
	if len(steps) == 0 || !strings.HasPrefix(steps[0], "export KUBECONFIG=") {
		t.Fatalf("the steps do not start by choosing the cluster: %q", steps)
	}
	return try, steps
}

func checkTry(t *testing.T, event string, flags ...string) {
	must := (&testenv.Fixture{T: t}).Must
	try, steps := startTry(t, flags...)
	script := strings.Join(append(steps, `echo "$KUBECONFIG"`), "\n")
	output, err := exec.CommandContext(t.Context(), "bash", "-c", script).CombinedOutput()
	t.Logf("%s", output)
	must(err)
	for _, wanted := range []string{`(?m)^restored .* n2 `, `example\.com/dataset`, `(?m)^trainer .* n3 `, event} {
		if !regexp.MustCompile(wanted).Match(output) {
			t.Errorf("the output does not match %s", wanted)
		}
	}

	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	kubeconfig := lines[len(lines)-1]
	_, err = os.Stat(kubeconfig)
	must(err)
	must(try.Process.Signal(os.Interrupt))
	must(try.Wait())
	if _, err := os.Stat(filepath.Dir(kubeconfig)); !os.IsNotExist(err) {
		t.Errorf("Ctrl-C left %s behind", filepath.Dir(kubeconfig))
	}
}
