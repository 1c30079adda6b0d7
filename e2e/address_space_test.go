package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"berth.sched/e2e/testenv"
)

// within2GB returns a script that runs one of Berth's programs with that much address space.
func within2GB(f *testenv.Fixture, name string) string {
	script := filepath.Join(f.T.TempDir(), name)
	text := fmt.Sprintf("#!/bin/sh\nulimit -v 1953125 && exec '%s' \"$@\"\n", f.Path(testenv.Dist(name)))
	f.Must(os.WriteFile(script, []byte(text), 0o700))
	return script
}

func TestBothProgramsRunIn2GBOfAddressSpace(t *testing.T) {
	shared := testenv.New(t, testenv.Options{})

	t.Run("the controller", func(t *testing.T) {
		s := newRepairFixture(shared.For(t))
		controller := s.Run(testenv.Command{Program: within2GB(s.Fixture, "berth"), Args: []string{
			"controller", "--kubeconfig=" + s.Kubeconfig, "--leader-elect=false", "--listen=127.0.0.1:0",
		}})
		defer controller.Stop()
		claim := s.clone(nil)
		s.Create(s.pod("app", s.b))
		s.awaitPinned(claim, s.b)
	})

	t.Run("the scheduler, through reloads", func(t *testing.T) {
		f := shared.For(t)
		// Nodes that all differ are judged by many instances at once.
		for i := range 100 {
			f.Create(testenv.Annotated(testenv.Node(fmt.Sprint("n", i)), "number", fmt.Sprint(i)))
		}
		path := filepath.Join(t.TempDir(), "berth.wasm")
		f.Path(testenv.WriteRevision(path, 0))
		scheduler := f.StartScheduler(testenv.SchedulerOptions{
			Program: within2GB(f, testenv.Versioned("berth-scheduler")),
			// Each core adds threads, and each thread its stack.
			Env:  []string{"GOMAXPROCS=2", "RAYON_NUM_THREADS=2"},
			Args: testenv.Fields{"guestURL": "file://" + path, "guestReloadInterval": "1s", "guestCacheDir": t.TempDir()},
		})
		for i := 1; i <= 10; i++ {
			awaitGuest(f, scheduler, f.Path(testenv.WriteRevision(path, i%2)))
			expectScheduledOn(f, pluginPod(f, "", fmt.Sprint("number=", i)), fmt.Sprint("n", i))
		}
	})
}
