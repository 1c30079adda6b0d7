package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"berth.sched/e2e/testenv"
)

const chartNamespace = "berth-system"

// chartArgs also switches the gate off unless the values ask for it, since no kube-proxy leads to the webhook's Service.
func chartArgs(t testing.TB, values testenv.Fields) []string {
	t.Helper()
	return chartArgsWithDefaults(t, testenv.Fields{"gate": testenv.Fields{"enabled": false}}, values)
}

// chartArgsWithDefaults names the release and the chart, and sets the one required value and then these.
func chartArgsWithDefaults(t testing.TB, layers ...testenv.Fields) []string {
	t.Helper()
	root, err := testenv.RepoRoot()
	if err != nil {
		t.Fatal(err)
	}
	args := []string{"berth", filepath.Join(root, "deploy", "berth"), "--namespace", chartNamespace}
	for _, layer := range append([]testenv.Fields{{"image": testenv.Fields{"repository": "registry.example.com/berth"}}}, layers...) {
		text, err := json.Marshal(layer)
		file := filepath.Join(t.TempDir(), "values.json")
		if err != nil || os.WriteFile(file, text, 0o600) != nil {
			t.Fatalf("cannot write the values %v", layer)
		}
		args = append(args, "--values", file)
	}
	return args
}

func helm(f *testenv.Fixture, args ...string) string {
	f.T.Helper()
	result := f.Exec(testenv.Command{Program: "helm", Args: args})
	if result.ExitCode != 0 {
		f.T.Fatalf("helm %v: %s", args, result.Stderr)
	}
	return result.Stdout
}

func installChart(f *testenv.Fixture, values testenv.Fields) (notes string) {
	f.T.Helper()
	return helm(f, append([]string{"upgrade", "--install", "--create-namespace"}, chartArgs(f.T, values)...)...)
}

func TestChartRendersOrRefusesValues(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("a", 64)
	for _, c := range []struct {
		set     string
		refused bool
		says    string
	}{
		{"image.repository=", true, "set image.repository"},
		{"scheduler.replica=3", true, "replica"},
		{"scheduler.failurePolicy=Maybe", true, "failurePolicy"},
		{"controller.grace=30", true, "grace"},
		{"guest.url=registry.example.com/berth:v1", true, "url"},
		{"guest.sha256=" + digest, true, "guest.sha256 needs guest.url"},
		{"schedulerName=default-scheduler", true, "must not share the name"},
		{"gate.enabled=true,controller.dryRun=true", true, "pods would stay gated"},
		{"gate.enabled=true,controller.enabled=false", true, "pods would stay gated"},
		{"gate.enabled=true,gate.namespaceSelector.matchLabels.a=b", false, `matchLabels: {"a":"b"}`},
		{"gate.skipPlainPods=true,gate.extraAnnotationPrefixes={a.io/}", false, `"a.io/"].exists(`},
		{"gate.port=8080", true, "must differ"},
		{"gate.hostNetwork=true,gate.port=10250", true, "the kubelet's"},
		{"controller.protectSnapshots=true", false, "- --protect-snapshots\n"},
		{"controller.protectSnapshots=true,controller.patchNodes=false", true, "needs controller.patchNodes"},
		{"controller.patchNodes=null", false, "resources: [nodes], verbs: [patch]"},
		{"routing.enabled=true", true, "routing needs routing.namespaces"},
		{"image.digest=" + digest, false, `"registry.example.com/berth@` + digest},
		{"guest.config.drivers.x.clone=ignored", false, `guestConfig: "drivers:\n  x:\n    clone: ignored"`},
		{"guest.config=drivers: null", false, `guest.yaml: "drivers: null"`},
		{"guest.extraReads[0].apiGroups={a.io},guest.extraReads[0].resources={disks}", false, `["disks"], verbs: [list, watch]`},
		{"scheduler.percentageOfNodesToScore=100", false, "\n    percentageOfNodesToScore: 100\n"},
		{"scheduler.percentageOfNodesToScore=101", true, "percentageOfNodesToScore"},
		{"monitoring.alerts=true,monitoring.labels.release=a", false, "release: a"},
		{"monitoring.alerts=true,monitoring.runbookURL=https://a.example/b", false, `"https://a.example/b#berthpodsgated"`},
		{"cacheVolume.hostPath.path=/cache", false, "path: /cache"},
		{"nodeSelector.role=system", false, `nodeSelector: {"role":"system"}`},
	} {
		args := append([]string{"template", "--kube-version=1.34.0", "--set", c.set}, chartArgsWithDefaults(t)...)
		output, err := exec.CommandContext(t.Context(), "helm", args...).CombinedOutput()
		if (err != nil) != c.refused || !strings.Contains(string(output), c.says) {
			t.Errorf("with %s, want %q and refused=%t, got %v:\n%s", c.set, c.says, c.refused, err, output)
		}
	}
}
