package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

func expectAnswer(f *testenv.Fixture, result testenv.Result, status int, texts ...string) {
	f.T.Helper()
	f.Must(testenv.ContainsAll(result.Stdout+result.Stderr, texts...))
	if result.ExitCode != status {
		f.T.Errorf("status %d, not %d:\n%s%s", result.ExitCode, status, result.Stdout, result.Stderr)
	}
}

func TestLiveAnswersInAnInstalledCluster(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	s := furnishLive(f)
	f.Create(testenv.Pod(s.name, "wrong", "wrong"))
	explain := func(f *testenv.Fixture, args ...string) testenv.Result {
		return explainLive(f, f.Kubeconfig, append(args, "-n", s.name)...)
	}

	t.Run("a restore is checked before it is applied, and nothing is written", func(t *testing.T) {
		f := f.For(t)
		file := f.Path(f.WriteFile("restore.yaml", fmt.Appendf(nil, `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  template: {spec: {containers: [{name: db, image: db}]}}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      storageClassName: %s
      dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
`, s.name)))
		result := explain(f, "--with", file)
		expectAnswer(f, result, 0, "Pod "+s.name+"/db-0 (of StatefulSet", "goes to "+s.b.Name)
		if strings.Contains(result.Stdout, "pinned") || f.Env.Get(t.Context(), testenv.Claim(s.name, "data-db-0")) == nil {
			t.Errorf("it judged or wrote more:\n%s", result.Stdout)
		}
	})

	t.Run("rights in one namespace give all that can be told", func(t *testing.T) {
		f := f.For(t)
		kubeconfig := f.Path(f.UserKubeconfig(t.Context(), "tenant"))
		meta := metav1.ObjectMeta{Namespace: s.name, Name: "tenant"}
		f.Create(
			&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
				testenv.Rule("", "pods persistentvolumeclaims events", "list"),
			}},
			&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "tenant"},
				Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: "tenant"}}},
		)
		refused := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "no room at all"}
		f.Patch(testenv.Pod(s.name, "plain"), testenv.Fields{"status": testenv.Fields{"conditions": []any{refused}}}, "status")
		ask := func(name string) testenv.Result { return explainLive(f, kubeconfig, "-n", s.name, name) }
		f.Eventually("the rights", func(context.Context) error { return testenv.ContainsAll(ask("plain").Stdout, "Pod") })
		expectAnswer(f, ask("plain"), 1, "no room at all", "missing permission to list nodes")
		expectAnswer(f, ask("wrong"), 1, "code = NotFound", "missing permission to list persistentvolumes")
		expectAnswer(f, ask("pvc/data"), 2, "cannot be judged")
		expectSameOffline(f, kubeconfig, "-n", s.name, "-o", "json")
		expectAnswer(f, explainLive(f, kubeconfig, "-n", s.name, "-A"), 2, "ask about one namespace")
	})

	t.Run("the controller's own settings and guest decide", func(t *testing.T) {
		f := f.For(t)
		expectAnswer(f, explain(f, "pvc/wrong"), 1, "would release the node", "No controller was found running")
		config := f.Path(f.WriteFile("config.yaml", []byte("drivers: {"+testenv.Driver+": {restore: preferred}}")))
		controller := launchController(f, "--scheduler-name=berth", "--plugin-config="+config, "--grace=1h")
		controller.awaitLog(f, "leading as")
		expectAnswer(f, explain(f, "pvc/wrong"), 1, "would keep the node", "which --scheduler-name does not name")
		f.Must(testenv.ContainsAll(explain(f, "restore").Stdout, "preferred: the guest's configuration"))
		expectSameOffline(f, f.Kubeconfig, "-n", s.name)
		idle := f.Path(testenv.Guest("idle"))
		f.Must(testenv.ContainsAll(explain(f, "--plugin", idle).Stderr, "the controller runs the guest sha256:"))

		elsewhere := f.NewNamespace()
		trial := launchController(f, "--leader-elect-namespace="+elsewhere, "--grace=2h")
		trial.awaitLog(f, "leading as")
		expectAnswer(f, f.Berth("audit", "--kubeconfig", f.Kubeconfig), 2, elsewhere+"/", "--controller-namespace")
		expectAnswer(f, explain(f, "pvc/wrong", "--controller-namespace", elsewhere), 1, "Lease "+elsewhere+"/", "would release")
		trial.Stop()
		f.Kubectl("delete", "leases", "-n", elsewhere, "--all")
		controller.Stop()
		expectAnswer(f, explain(f, "pvc/wrong"), 1, "But it is not running")
		f.Kubectl("delete", "leases", "-A", "-l", "berth.sched/controller")
	})

	t.Run("audit and the controller's metrics count the same", func(t *testing.T) {
		f := f.For(t)
		audit := func(args ...string) testenv.Result {
			return f.Berth(append([]string{"audit", "--kubeconfig", f.Kubeconfig}, args...)...)
		}
		expectAnswer(f, audit(), 0, "1 restorable")
		expectAnswer(f, audit("--without", s.b.Name), 1, "1 of 1 snapshots cannot be restored", s.name+"/source")
		controller := startController(f, "--dry-run")
		awaitCounts := func(want string) {
			f.Eventually("the counts", func(context.Context) error {
				count := func(name string, labels ...string) float64 { return controller.metric(f, name, labels...) }
				return testenv.ContainsAll(fmt.Sprint(count("snapshots", `verdict="restorable"`),
					count("snapshots", `verdict="unrestorable"`), count("unreachable_claims"), count("stuck_claims")), want)
			})
		}
		awaitCounts("1 0 0 4")
		f.Delete(s.b)
		awaitCounts("0 1 1 5")
		expectAnswer(f, audit(), 1, "Now, 1 of 1 snapshots cannot be restored. Claims out of reach: 1")
	})
}
