package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"

	"berth.sched/e2e/testenv"
)

// operatorObject is what the test reads of a ServiceMonitor or a PrometheusRule.
type operatorObject struct {
	Kind string
	Spec struct {
		Selector  metav1.LabelSelector
		Endpoints []struct {
			Port, Scheme, BearerTokenFile string
			TLSConfig                     struct{ InsecureSkipVerify bool }
		}
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations map[string]string
			}
		}
	}
}

var ageLimit = regexp.MustCompile(`(_age_seconds\{.*\}\) > )\d+$`)

// The test stands in for the Prometheus Operator. Prometheus itself is real, and every alert fires on what the programs serve.
func TestChartMonitoring(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	f.SchedulerName = "berth"
	release := newGateRelease(f, false)
	delete(release.values, "scheduler")
	release.values["monitoring"] = testenv.Fields{"services": true, "dashboard": true}
	release.limitTo("default")
	release.install()
	release.scale(1)
	replicas := map[string]*chartPod{"berth-controller": release.running()[0], "berth-scheduler": startChartPod(f, "berth-scheduler")}

	var jobs, rules []testenv.Fields
	queries := dashboardQueries(f)
	manual, err := os.ReadFile(filepath.Join(f.Path(testenv.RepoRoot()), "docs/runbook.md"))
	f.Must(err)
	for _, object := range renderOperatorObjects(f) {
		if object.Kind == "ServiceMonitor" {
			jobs = append(jobs, scrapeJob(f, object, replicas))
		}
		for _, group := range object.Spec.Groups {
			for _, rule := range group.Rules {
				// Without `for`, and with a second as the limit of any age, it fires at once.
				impatient := ageLimit.ReplaceAllString(rule.Expr, "${1}1")
				rules = append(rules, testenv.Fields{"alert": rule.Alert, "expr": impatient, "annotations": rule.Annotations})
				queries = append(queries, rule.Expr)
				if link := rule.Annotations["runbook_url"]; link != "docs/runbook.md#"+strings.ToLower(rule.Alert) ||
					!strings.Contains(string(manual), "\n### "+rule.Alert+"\n") {
					t.Errorf("%s links to %s, which does not say what to do", rule.Alert, link)
				}
			}
		}
	}
	if len(jobs) != len(replicas) || len(rules) == 0 {
		t.Fatalf("there are %d ServiceMonitors and %d rules", len(jobs), len(rules))
	}
	query := startPrometheus(f, jobs, rules)
	var fired []string
	awaitAlerts := func(want ...string) {
		t.Helper()
		fired = append(fired, want...)
		f.Eventually(fmt.Sprint("the alerts ", want), func(ctx context.Context) error {
			firing, err := query(ctx, "sum by (alertname) (ALERTS)", "alertname")
			if err == nil && !slices.Equal(firing, want) {
				return fmt.Errorf("%v fire", firing)
			}
			return err
		})
	}

	for _, expression := range queries {
		_, err := query(t.Context(), expression, "")
		f.Must(err)
		for _, name := range regexp.MustCompile(`\w*berth_\w+`).FindAllString(expression, -1) {
			f.Eventually("the metric "+name, func(ctx context.Context) error {
				if found, err := query(ctx, name, "__name__"); len(found) == 0 {
					return fmt.Errorf("Prometheus has none: %v", err)
				}
				return nil
			})
		}
	}
	awaitAlerts()

	furnishBare(f, 1)
	ungated := f.NewNamespace()
	large := requestingCPU(testenv.Pod(ungated, "large", "clone"), "1000")
	f.Create(testenv.BoundClaim(ungated, "source", "n1"))
	f.Create(testenv.Clone(ungated, "clone", "source"), large)
	gated := testenv.Pod("default", "gated", "missing")
	gated.Spec.SchedulerName = corev1.DefaultSchedulerName
	_, withoutContent := testenv.Snapshot("default", "lost", testenv.Volume("lost", "n1"))
	f.Create(gated, withoutContent)
	awaitAlerts("BerthNodeProtectedLong", "BerthPodsGated", "BerthRestoreWaiting", "BerthSnapshotsUnrestorable")
	f.Delete(large, gated, withoutContent)
	awaitAlerts()

	// The volume controller has bound this clone to a volume that was there before.
	spare, unfilled := testenv.BoundClaim(ungated, "unfilled", "n1")
	unfilled.Spec.DataSource = testenv.Clone(ungated, "", "source").Spec.DataSource
	const boundByController = "pv.kubernetes.io/bound-by-controller"
	f.Create(testenv.Annotated(spare, boundByController, "yes"), testenv.Annotated(unfilled, boundByController, "yes"))
	awaitAlerts("BerthBoundWithoutSource")

	stuck := testenv.Claim("default", "stuck")
	// No repair frees it, so its alert lasts.
	stuck.Spec.VolumeName = "absent"
	replicas["berth-controller"].Kill()
	awaitAlerts("BerthBoundWithoutSource", "BerthControllerDown")

	// Both programs start again without the right to read snapshots, which this restore needs. The webhook's Service
	// does not lead to the new controller.
	replicas["berth-scheduler"].Kill()
	f.Create(stuck, testenv.Restore("default", "copy", "nightly"), testenv.Pod("default", "app", "copy"))
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "berth-guest"}}
	f.Get(role)
	f.Patch(role, testenv.Fields{"rules": slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Resources, "volumesnapshots")
	})})
	for _, name := range chartDeployments {
		awaitDenied(f, name, "list volumesnapshots.snapshot.storage.k8s.io")
		f.Run(replicas[name].command)
	}
	awaitAlerts("BerthBoundWithoutSource", "BerthClaimsStuck", "BerthGuestFailing", "BerthResourceUnreadable",
		"BerthRestoreWaiting", "BerthWebhookUnreachable")

	for _, rule := range rules {
		if !slices.Contains(fired, rule["alert"].(string)) {
			t.Errorf("no case makes %s fire", rule["alert"])
		}
	}
}

func renderOperatorObjects(f *testenv.Fixture) (objects []operatorObject) {
	values := testenv.Fields{"monitoring": testenv.Fields{"serviceMonitors": true, "alerts": true}}
	text := helm(f, append([]string{"template", "--show-only=templates/monitoring.yaml", "--kube-version=1.34.0"},
		chartArgs(f.T, values)...)...)
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		var object operatorObject
		err := decoder.Decode(&object)
		if err == io.EOF {
			return objects
		}
		f.Must(err)
		objects = append(objects, object)
	}
}

// scrapeJob follows a ServiceMonitor to its Service, and that to a replica's port.
func scrapeJob(f *testenv.Fixture, monitor operatorObject, replicas map[string]*chartPod) testenv.Fields {
	selecting := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&monitor.Spec.Selector)}
	services, err := f.Client.CoreV1().Services(chartNamespace).List(f.T.Context(), selecting)
	if err != nil || len(services.Items) != 1 {
		f.T.Fatalf("%s selects %v: %v", selecting.LabelSelector, services, err)
	}
	service, endpoint := services.Items[0].Spec, monitor.Spec.Endpoints[0]
	for name, replica := range replicas {
		template := chartDeployment(f, name).Spec.Template
		if labels.SelectorFromSet(service.Selector).Matches(labels.Set(template.Labels)) &&
			service.Ports[0].Name == endpoint.Port &&
			service.Ports[0].TargetPort.String() == template.Spec.Containers[0].Ports[0].Name {
			_, address, _ := strings.Cut(replica.url, "://")
			job := testenv.Fields{
				"job_name":       name,
				"tls_config":     testenv.Fields{"insecure_skip_verify": endpoint.TLSConfig.InsecureSkipVerify},
				"static_configs": []testenv.Fields{{"targets": []string{address}, "labels": labels.Set{"namespace": chartNamespace}}},
			}
			if endpoint.Scheme != "" {
				job["scheme"] = endpoint.Scheme
			}
			if endpoint.BearerTokenFile != "" {
				job["bearer_token"] = f.Config.BearerToken
			}
			return job
		}
	}
	f.T.Fatalf("%s leads to no replica's port", selecting.LabelSelector)
	return nil
}

func dashboardQueries(f *testenv.Fixture) (queries []string) {
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: chartNamespace, Name: "berth-dashboard"}}
	f.Get(config)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	f.Must(json.Unmarshal([]byte(config.Data["berth.json"]), &dashboard))
	variables := strings.NewReplacer("$namespace", chartNamespace, "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		f.T.Fatal("the dashboard asks nothing")
	}
	return queries
}

// startPrometheus returns a function that gives one label of each series that an expression yields, sorted.
func startPrometheus(
	f *testenv.Fixture, jobs, rules []testenv.Fields,
) func(ctx context.Context, expression, label string) ([]string, error) {
	write := func(name string, content testenv.Fields) string {
		text, err := json.Marshal(content)
		f.Must(err)
		return f.Path(f.WriteFile(name, text))
	}
	config := write("prometheus.yml", testenv.Fields{
		"global":         testenv.Fields{"scrape_interval": "1s", "evaluation_interval": "1s"},
		"rule_files":     []string{write("rules.yml", testenv.Fields{"groups": []testenv.Fields{{"name": "berth", "rules": rules}}})},
		"scrape_configs": jobs,
	})
	ports, err := testenv.FreePorts(1)
	f.Must(err)
	address := testenv.Address(ports[0])
	process := f.Run(testenv.Command{Program: "prometheus", Args: []string{
		"--config.file=" + config, "--storage.tsdb.path=" + filepath.Join(f.Dir, "prometheus"), "--web.listen-address=" + address,
	}})
	f.Must(process.WaitForURL(f.T.Context(), "http://"+address+"/-/ready"))
	return func(ctx context.Context, expression, label string) (values []string, err error) {
		text, err := f.Fetch(ctx, "http://"+address+"/api/v1/query?query="+url.QueryEscape(expression))
		if err != nil {
			return nil, err
		}
		var answer struct {
			Data struct {
				Result []struct{ Metric map[string]string }
			}
		}
		err = json.Unmarshal(text, &answer)
		for _, series := range answer.Data.Result {
			values = append(values, series.Metric[label])
		}
		slices.Sort(values)
		return values, err
	}
}
