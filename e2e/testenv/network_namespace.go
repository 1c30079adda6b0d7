package testenv

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"
)

// isolatedTest names the test for which this process was started in a namespace.
const isolatedTest = "BERTH_ISOLATED_TEST"

// InLoopbackNamespace runs the body of a top-level test in a network namespace that has only loopback. A namespace belongs to
// a process, so it runs the test's program again, for this test alone, under bubblewrap. The test fails if that cannot be done.
func InLoopbackNamespace(t *testing.T, body func(t *testing.T)) {
	t.Helper()
	if os.Getenv(isolatedTest) == t.Name() {
		if err := checkOnlyLoopback(); err != nil {
			t.Fatal(err)
		}
		body(t)
		return
	}
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	pattern := "^" + regexp.QuoteMeta(t.Name()) + "$"
	if _, subtests, found := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); found {
		pattern += "/" + subtests
	}
	args := []string{"--unshare-user", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/", "--",
		program, "-test.v", "-test.run=" + pattern}
	if deadline, limited := t.Deadline(); limited {
		// The inner test times out first, since only its stacks show what it waited for.
		args = append(args, fmt.Sprint("-test.timeout=", time.Until(deadline)*19/20))
	}
	command := exec.CommandContext(t.Context(), "bwrap", args...)
	command.Env = append(os.Environ(), isolatedTest+"="+t.Name())
	// The parent-death signal fires when the starting thread ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	output, err := command.CombinedOutput()
	t.Logf("in the network namespace:\n%s", output)
	if err != nil {
		t.Fatalf("running the test under bwrap, which scripts/install-tools installs: %v", err)
	}
	if !strings.Contains(string(output), "--- PASS: "+t.Name()+" ") {
		t.Fatal("the test did not run there")
	}
}

func checkOnlyLoopback() error {
	interfaces, err := net.Interfaces()
	for _, each := range interfaces {
		// Some kernels put tunnel devices, which are down, into every namespace.
		if each.Flags&net.FlagLoopback == 0 && each.Flags&net.FlagUp != 0 {
			return fmt.Errorf("the network namespace has the interface %s, and must have only loopback", each.Name)
		}
	}
	return err
}
