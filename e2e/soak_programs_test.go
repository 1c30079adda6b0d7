package e2e

import (
	"context"
	"fmt"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

const (
	soakScheduler = "berth"
	soakGrace     = time.Second
)

// A soakProgram is one that the soak crashes.
type soakProgram string

const (
	noProgram         soakProgram = ""
	apiServerProgram  soakProgram = "API server"
	schedulerProgram  soakProgram = "scheduler"
	controllerProgram soakProgram = "controller"
)

// crashIn keeps the crashes to the first fifth of the waves, so that the rest show whether memory levels off.
func crashIn(number, waves int) soakProgram {
	switch last := 1 + waves/5; {
	case number == last:
		return apiServerProgram
	case number > last:
		return noProgram
	case losesPool(number):
		return controllerProgram
	case losesPool(number - 1):
		return schedulerProgram
	}
	return noProgram
}

// soakPrograms are Berth's two programs, through their crashes.
type soakPrograms struct {
	env   *testenv.Env
	guest string

	// outage keeps the test's own requests clear of a crash, and guards the fields below. The programs' are not spared.
	outage     sync.RWMutex
	scheduler  *testenv.Scheduler
	controller *testenv.Controller
	traps      float64
	crashes    map[soakProgram]int
}

func (p *soakPrograms) startScheduler(ctx context.Context) (err error) {
	p.scheduler, err = p.env.StartScheduler(ctx, testenv.SchedulerOptions{
		Name: soakScheduler, Args: testenv.Fields{"guestURL": "file://" + p.guest}, Flags: []string{testenv.NoFlush},
	})
	return err
}

func (p *soakPrograms) startController(ctx context.Context) (err error) {
	p.controller, err = p.env.StartGate(ctx, "--scheduler-name="+soakScheduler, "--grace="+soakGrace.String(), "--writes-per-second=50")
	return err
}

func (p *soakPrograms) write(change func() error) error {
	p.outage.RLock()
	defer p.outage.RUnlock()
	return change()
}

// crash kills a program, and starts it again.
func (p *soakPrograms) crash(ctx context.Context, which soakProgram) error {
	if which == noProgram {
		return nil
	}
	p.outage.Lock()
	defer p.outage.Unlock()
	p.crashes[which]++
	switch which {
	case schedulerProgram:
		if err := p.countFailures(ctx); err != nil {
			return err
		}
		p.scheduler.Kill()
		return p.startScheduler(ctx)
	case controllerProgram:
		p.controller.Kill()
		// The next one serves on another port.
		webhook := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: testenv.WebhookName}}
		if err := p.env.Delete(ctx, webhook); err != nil {
			return err
		}
		return p.startController(ctx)
	default:
		return p.env.RestartAPIServer(ctx)
	}
}

// countFailures must be called once for each scheduler, before it ends.
func (p *soakPrograms) countFailures(ctx context.Context) error {
	const failures = "scheduler_berth_guest_failures_total"
	metrics, err := p.scheduler.Metrics(ctx)
	traps := metrics.Sum(failures, `kind="trap"`)
	if p.traps += traps; metrics.Sum(failures) > traps {
		return fmt.Errorf("%v failures were no traps, such as a healthy guest's running past its deadline", metrics.Sum(failures)-traps)
	}
	return err
}
