package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
)

func TestDoctorFromAnEmptyClusterToABrokenWebhook(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	s := newRepairFixture(f)
	awaitDoctor := func(status int, texts ...string) {
		t.Helper()
		f.Eventually("the doctor's answer", func(context.Context) error {
			result := f.Berth("doctor")
			if err := testenv.ContainsAll(result.Stdout, texts...); err != nil || result.ExitCode != status {
				return errors.Join(err, fmt.Errorf("status %d: %s", result.ExitCode, result.Stderr))
			}
			return nil
		})
	}
	awaitDoctor(0, s.name, "helm upgrade --install berth", "controller is not installed")

	release := installGate(f, false)
	awaitDoctor(1, "No replica of the Deployment "+chartNamespace+"/berth-controller leads")
	release.scale(1)
	awaitDoctor(0, "A replica leads", "can read and write all", "No pod is left gated", "came back gated")

	gone := testenv.ClaimEvent(testenv.Claim(chartNamespace, "gone"), "GuestLoaded", time.Now())
	gone.InvolvedObject.Kind, gone.Action = "Pod", "sha256:earlier"
	f.Create(gone)
	awaitDoctor(0, "No berth-scheduler has reported")
	scheduler := f.StartScheduler(testenv.SchedulerOptions{})
	awaitDoctor(0, "The controller and the scheduler both run sha256:")
	scheduler.Kill()
	f.StartScheduler(testenv.SchedulerOptions{Args: testenv.Fields{"guestURL": "file://" + f.Path(testenv.Guest("maintenance"))}})
	awaitDoctor(1, "Give both the same one")

	leader := release.leader()
	awaitReachable := func(want float64, log string) {
		t.Helper()
		f.Eventually("the controller's own check", func(ctx context.Context) error {
			metrics, err := f.Env.Metrics(ctx, leader.url+"/metrics")
			if got := metrics.Sum("berth_controller_webhook_reachable"); got != want {
				err = fmt.Errorf("the metric is %v", got)
			}
			return errors.Join(err, testenv.ContainsAll(leader.Log(), log))
		})
	}
	awaitReachable(1, "")
	held, other := testenv.Pod(s.name, "held", "missing"), testenv.Pod(s.name, "other", "missing")
	f.Create(held, other)
	f.Must(testenv.ContainsAll(f.Berth("ungate", "-n", s.name, "held").Stdout, s.name+"/held"))
	if f.Get(other); !testenv.HasGate(other) || f.Berth("ungate", "-n", s.name, "misspelt").ExitCode != 2 {
		t.Error("ungate does not keep to the names that it is given")
	}

	f.Delete(&corev1.Service{ObjectMeta: webhookMeta()})
	f.Must(f.RestartAPIServer(t.Context()))
	awaitDoctor(1, "the API server does not reach the webhook")
	awaitReachable(0, "does not reach the webhook")
	if strings.Contains(leader.Log(), "failed with error") {
		t.Errorf("the outage is logged without a subject:\n%s", leader.Log())
	}
	s.clone(nil)
	missed := s.pod("missed", nil)
	missed.Spec.SchedulerName = corev1.DefaultSchedulerName
	f.Create(missed)
	f.Must(testenv.ContainsAll(f.Berth("explain", "-n", s.name, "missed").Stdout, "the webhook missed this pod"))

	f.Delete(webhookConfiguration())
	awaitDoctor(1, "MutatingWebhookConfiguration berth-webhook is missing")
	awaitReachable(0, "berth-webhook is missing")

	// This user cannot tell whether the webhook is still configured.
	leader.Stop()
	reader := "--kubeconfig=" + readerRights(f, "reader", "list", "")
	f.Must(testenv.ContainsAll(f.Berth("doctor", reader).Stdout, "If you removed Berth, delete that Lease"))
}
