package e2e

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
)

func TestChartRoutesPodsWithClaimsInChosenNamespaces(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	if !f.AtLeast("1.36") {
		f.Must(f.RestartAPIServer(t.Context(),
			"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"))
	}
	labelled := testenv.Namespace("labelled")
	labelled.Labels = map[string]string{"scheduler": "berth"}
	f.Create(testenv.Namespace("chosen"), testenv.Namespace("other"), labelled)

	routes := func(ctx context.Context, pod *corev1.Pod, want string) error {
		admitted, err := f.DryRun(ctx, pod)
		if err == nil && admitted.Spec.SchedulerName != want {
			return fmt.Errorf("%s/%s went to %s, not %s", pod.Namespace, pod.Name, admitted.Spec.SchedulerName, want)
		}
		return err
	}
	awaitRoute := func(namespace, want string) {
		f.Eventually("the policy to be in force", func(ctx context.Context) error {
			return routes(ctx, testenv.Pod(namespace, "app", "data"), want)
		})
	}

	installChart(f, testenv.Fields{"routing": testenv.Fields{"enabled": true, "namespaces": []string{"chosen"}}})
	awaitRoute("chosen", "berth")
	const stock = corev1.DefaultSchedulerName
	ephemeral := corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
		VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: testenv.Claim("", "").Spec},
	}}
	for name, c := range map[string]struct {
		change func(*corev1.Pod)
		want   string
	}{
		"ephemeral-claim": {func(p *corev1.Pod) { p.Spec.Volumes[0].VolumeSource = ephemeral }, "berth"},
		"default-by-name": {func(p *corev1.Pod) { p.Spec.SchedulerName = stock }, "berth"},
		"no-volumes":      {func(p *corev1.Pod) { p.Spec.Volumes = nil }, stock},
		"no-claim":        {func(p *corev1.Pod) { p.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{} }, stock},
		"other-namespace": {func(p *corev1.Pod) { p.Namespace = "other" }, stock},
		"other-scheduler": {func(p *corev1.Pod) { p.Spec.SchedulerName = "batch" }, "batch"},
		"already-placed":  {func(p *corev1.Pod) { p.Spec.NodeName = "n1" }, stock},
		"berths-own":      {func(p *corev1.Pod) { p.Labels = chartDeployment(f, "berth-scheduler").Spec.Template.Labels }, stock},
	} {
		pod := testenv.Pod("chosen", name, "data")
		c.change(pod)
		if err := routes(t.Context(), pod, c.want); err != nil {
			t.Error(err)
		}
	}

	scheduler := startChartPod(f, "berth-scheduler")
	furnish(f, 3)
	f.Create(testenv.Clone("chosen", "copy", f.Source("chosen", "source", "n2").Name))
	mover := testenv.Pod("chosen", "mover", "copy")
	f.Create(mover)
	if node := f.WaitScheduled(mover); node != "n2" {
		t.Errorf("the routed pod is on %s, not with its source on n2", node)
	}

	selector := testenv.Fields{"matchLabels": labelled.Labels}
	installChart(f, testenv.Fields{"routing": testenv.Fields{"enabled": true, "namespaceSelector": selector}})
	awaitRoute("labelled", "berth")
	awaitRoute("chosen", stock)

	// No kubelet stops it, and it would be refused its next renewal of the lease.
	scheduler.Kill()
	uninstallChart(f, nil)
	awaitRoute("labelled", stock)
}
