package e2e

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

func TestChartFollowsTheClustersVersion(t *testing.T) {
	t.Parallel()
	const routing, refusal = "routing.enabled=true,routing.namespaces={a}", "set scheduler.enabled=false and gate.enabled=true"
	const beta, stable = "k8s.io/v1beta1\nkind: MutatingAdmissionPolicy\n", "k8s.io/v1\nkind: MutatingAdmissionPolicy\n"
	for _, c := range []struct {
		cluster, set string
		says, lacks  []string
	}{
		{"1.30.0", "gate.enabled=true,scheduler.enabled=false", []string{"kind: MutatingWebhookConfiguration"}, nil},
		{"1.33.9", "gate.enabled=true", []string{refusal}, []string{"kind:"}},
		{"v1.34.1+k3s1", routing, []string{"command: [berth-scheduler]", beta}, []string{"resourceclaims/binding"}},
		{"v1.35.3-gke.1200", routing, []string{"[berth-scheduler-1.35]", beta}, []string{"resourceclaims/binding"}},
		{"v1.36.2-eks-abc", routing, []string{"[berth-scheduler-1.36]", stable, "resourceclaims/binding"}, []string{"devicetaintrules"}},
		{"v1.37.0-rc.1", routing, []string{"[berth-scheduler-1.37]", stable, "resourceclaims/binding", "devicetaintrules"}, nil},
		{"1.38.0", routing, []string{"[berth-scheduler-1.37]", "devicetaintrules"}, nil},
		{"1.39.0", routing, []string{refusal, "taken for 1.39"}, []string{"kind:"}},
		{"1.39.0", "gate.enabled=true,scheduler.enabled=false", []string{"kind: MutatingWebhookConfiguration"}, nil},
		{"1.39.0", routing + ",kubernetesVersion=1.35", []string{"[berth-scheduler-1.35]", beta}, nil},
		{"1.34.0", "kubernetesVersion=v1.36.2-eks-abc", []string{"[berth-scheduler-1.36]"}, nil},
		{"1.34.0", "kubernetesVersion=latest", []string{"kubernetesVersion"}, []string{"kind:"}},
	} {
		args := append([]string{"template", "--kube-version", c.cluster, "--set", c.set}, chartArgs(t, nil)...)
		output, _ := exec.CommandContext(t.Context(), "helm", args...).CombinedOutput()
		has := func(text string) bool { return strings.Contains(string(output), text) }
		if err := testenv.ContainsAll(string(output), c.says...); err != nil || slices.ContainsFunc(c.lacks, has) {
			t.Errorf("on %s with %s, want %q and not %q, got:\n%s", c.cluster, c.set, c.says, c.lacks, output)
		}
	}
}

// checkStockResources fails if kube-scheduler's roles name a resource that the chart's lack. Verbs are not compared.
func checkStockResources(f *testenv.Fixture) {
	resources := func(names ...string) (all []string) {
		for _, name := range names {
			role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}}
			f.Get(role)
			for _, rule := range role.Rules {
				all = append(all, rule.Resources...)
			}
		}
		return all
	}
	// The Lease is in a Role. The others are not used with the default feature gates.
	granted := append(resources("berth-scheduler", "berth-guest"), "leases", "leasecandidates", "bindings")
	if !f.AtLeast("1.36") {
		granted = append(granted, "pods/finalizers")
	}
	for _, resource := range resources("system:kube-scheduler", "system:volume-scheduler") {
		if !slices.Contains(granted, resource) {
			f.T.Errorf("kube-scheduler has a right to %s, and the chart gives none", resource)
		}
	}
}

func TestTheReleasedChartUpgradesInPlace(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	f.SchedulerName = "storage"
	furnish(f, 3)
	root := f.Path(testenv.RepoRoot())
	release := []string{"berth", "--namespace", chartNamespace}
	helm(f, slices.Concat([]string{"install", "--create-namespace"}, release, []string{
		filepath.Join(root, "testdata/released-chart/berth-0.1.0.tgz"),
		"--set=image.repository=registry.example.com/berth,schedulerName=storage,scheduler.weight=7,controller.grace=1s",
	})...)
	before := chartDeployment(f, "berth-scheduler")
	old := startChartPod(f, "berth-scheduler")
	holder := awaitLeader(f, "berth-scheduler", "")

	// The upgrade would switch the gate on, and no kube-proxy leads to the webhook's Service.
	helm(f, slices.Concat([]string{"upgrade", "--reset-then-reuse-values", "--set=gate.enabled=false"}, release, []string{filepath.Join(root, "deploy/berth")})...)
	if after := chartDeployment(f, "berth-scheduler"); after.UID != before.UID || after.Generation == before.Generation {
		t.Error("the Deployment was not rolled in place")
	}
	startChartPod(f, "berth-scheduler")
	startChartPod(f, "berth-controller")
	old.Stop()
	awaitLeader(f, "berth-scheduler", holder)
	checkCloneLandsWithItsSource(f)
}
