package e2e

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

// The cases share a control plane, on which a stand-in for OpenShift's admission is in force throughout.
func TestChartFromAFailedInstallToARollback(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	f.Create(testenv.Namespace(chartNamespace))
	standInForOpenShift(f)
	furnishBare(f, 1)
	release := newGateRelease(f, false)
	release.limitTo("default")
	step := func(name string, check func(*testenv.Fixture)) {
		if !t.Run(name, func(t *testing.T) { check(f.For(t)) }) {
			t.FailNow()
		}
	}

	// Without a kubelet no pod starts, as with an image that cannot be pulled.
	f.Must(testenv.ContainsAll(release.install(), "helm test berth", "set image.digest"))
	step("a release whose pods never start can be uninstalled", checkUninstallWithoutAnImage)

	// Revision 1 has no gate.
	installChart(f, testenv.Fields{"scheduler": testenv.Fields{"enabled": false}})
	release.install()
	release.scale(1)
	step("on a stand-in for OpenShift", checkOnOpenShift)
	step("an upgrade passes on a stand-in for AKS", func(f *testenv.Fixture) {
		standInForAKS(f)
		installChart(f, release.values)
	})
	step("a claim that a later webhook adds is gated", checkLaterWebhook)
	step("the check of the webhook reaches it, and can store no pod", checkDryRunsOnly)
	t.Run("helm test passes only while the webhook answers", func(t *testing.T) {
		f := f.For(t)
		release.leader()
		if passed, log := helmTest(f); !passed {
			t.Errorf("it fails on a healthy installation:\n%s", log)
		}
		release.killAll()
		if passed, log := helmTest(f); passed {
			t.Errorf("it passes without a controller:\n%s", log)
		}
	})

	step("a rollback to a release without the gate leaves no pod gated", func(f *testenv.Fixture) {
		pod := asKubeVirt(testenv.Gated(testenv.Pod("default", "held", "missing")))
		f.Create(pod)
		helmWithJobs(f, jobChecks{ungateJob: nil}, "rollback", "berth", "1", "--namespace", chartNamespace)
		if f.Get(pod); testenv.HasGate(pod) || !apierrors.IsNotFound(f.Env.Get(f.T.Context(), webhookConfiguration())) {
			f.T.Error("the gate or the webhook is left")
		}
		awaitDenied(f, ungateJob, "patch pods")
	})
}

func checkUninstallWithoutAnImage(f *testenv.Fixture) {
	// The Job of version 0.2.0 had the controller's account, and may still be there.
	const deleteWebhook = "delete mutatingwebhookconfigurations.admissionregistration.k8s.io berth-webhook"
	awaitDenied(f, "berth-controller", deleteWebhook)
	command := f.Run(testenv.Command{Program: "helm", Args: []string{"uninstall", "berth", "--namespace", chartNamespace}})
	job := awaitJob(f, command)
	if job == nil {
		f.T.Fatalf("Helm created no Job: %s", command.Log())
	}
	awaitDenied(f, job.Spec.Template.Spec.ServiceAccountName, deleteWebhook)
	failJob(f, job)
	command.Wait()
	const kinds = "mutatingwebhookconfigurations,clusterrolebindings,deployments,jobs"
	left := f.Kubectl("get", kinds, "-A", "-l", "app.kubernetes.io/name=berth", "-o", "name") +
		f.Kubectl("get", "secrets", "-A", "-l", "owner=helm", "-o", "name")
	if left != "" {
		f.T.Errorf("these are left:\n%s\n%s", left, command.Log())
	}
}

// helmTest runs `helm test`, and meanwhile its pod, with that pod's service account.
func helmTest(f *testenv.Fixture) (passed bool, log string) {
	f.T.Helper()
	command := f.Run(testenv.Command{Program: "helm", Args: []string{"test", "berth", "--namespace", chartNamespace}})
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: chartNamespace, Name: "berth-test"}}
	f.Eventually("Helm to create the test's pod", func(ctx context.Context) error {
		if !command.Running() {
			return testenv.GiveUp(fmt.Errorf("it ended: %s", command.Log()))
		}
		err := f.Env.Get(ctx, pod)
		if err == nil && pod.Status.Phase != corev1.PodPending {
			return fmt.Errorf("the last test's pod is still there: %s", command.Log())
		}
		return err
	})
	result := f.Exec(asProcess(f, pod.Spec, pod.Spec.Containers[0].Command))
	log = result.Stdout + result.Stderr
	phase, isVerdict := map[int]corev1.PodPhase{0: corev1.PodSucceeded, 1: corev1.PodFailed}[result.ExitCode]
	if !isVerdict {
		f.T.Fatalf("the test's pod gives no verdict:\n%s", log)
	}
	f.T.Log(log)
	f.Patch(pod, testenv.Fields{"status": testenv.Fields{"phase": phase}}, "status")
	return command.Wait() == 0, log
}
