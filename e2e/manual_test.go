package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"berth.sched/e2e/testenv"
)

// Berth's status 1 is an answer, such as that a pod is stuck. Any other failure ends the script.
const strictShell = `trap 'status=$?; [[ $BASH_COMMAND == berth* && $status == 1 ]] || { kill %1; exit $status; }' ERR` + "\n"

func manualPage(f *testenv.Fixture, name string) string {
	page, err := os.ReadFile(filepath.Join(f.Path(testenv.RepoRoot()), "docs", name))
	f.Must(err)
	return string(page)
}

// codeBlocks joins the blocks of one language.
func codeBlocks(text, language string) (code string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		code += block[1]
	}
	return code
}

func TestTheTutorial(t *testing.T) {
	t.Parallel()
	f := &testenv.Fixture{T: t}
	page := manualPage(f, "tutorial.md")
	try, steps := startTry(t, "-stock")
	ctx, cancel := context.WithTimeout(t.Context(), 2*testenv.Timeout)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-c", strictShell+steps[0]+"\n"+codeBlocks(page, "sh"))
	shell.Dir, shell.WaitDelay = f.Path(testenv.RepoRoot()), testenv.Timeout
	output, err := shell.CombinedOutput()
	t.Logf("%s", output)
	f.Must(err)
	rest := string(output)
	for shown := range strings.Lines(strings.ReplaceAll(codeBlocks(page, "text"), "...\n", "")) {
		var found bool
		if _, rest, found = strings.Cut(rest, strings.TrimSpace(shown)); !found {
			t.Fatalf("the commands do not print %q in its turn", shown)
		}
	}
	f.Must(try.Process.Signal(os.Interrupt))
	f.Must(try.Wait())
}

// drill is a cluster with the names that the runbook uses.
type drill struct {
	*testenv.Fixture
	page, folder string
	source       *corev1.PersistentVolumeClaim
	pod          *corev1.Pod
}

// follow runs the commands under a heading, and checks what they print.
func (d *drill) follow(heading string, texts ...string) {
	d.T.Helper()
	_, section, _ := strings.Cut(d.page, "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	commands := codeBlocks(section, "sh")
	path := "PATH=" + filepath.Dir(d.Path(testenv.Dist("berth"))) + ":" + os.Getenv("PATH")
	result := d.Exec(testenv.Command{Program: "bash", Args: []string{"-c", strictShell + `cd "$0"` + "\n" + commands + "true", d.folder}, Env: []string{path}})
	if err := testenv.ContainsAll(result.Stdout, texts...); err != nil || commands == "" || result.ExitCode != 0 {
		d.T.Fatalf("%s: %v: %+v", heading, err, result)
	}
}

// begin replaces the pod and its claim.
func (d *drill) begin(snapshot string, otherClaims ...string) {
	d.Kubectl("delete", "pod/db", "pvc/db-restored", "--force", "--ignore-not-found")
	d.pod = testenv.Pod("default", "db", append(otherClaims, "db-restored")...)
	d.Create(testenv.Restore("default", "db-restored", snapshot), requestingCPU(d.pod, "20"))
}

func (d *drill) writeManifest(objects ...testenv.Object) {
	var text []byte
	for _, object := range objects {
		manifest, err := testenv.Manifest(object)
		d.Must(err)
		document, err := yaml.Marshal(manifest)
		d.Must(err)
		text = fmt.Appendf(text, "---\n%s", document)
	}
	d.Must(os.WriteFile(filepath.Join(d.folder, "restore.yaml"), text, 0o600))
}

func (d *drill) expectRestored(node string, source *corev1.PersistentVolumeClaim) {
	d.T.Helper()
	pod, claim := testenv.Pod("default", "db"), testenv.Claim("default", "db-restored")
	if got := d.WaitScheduled(pod); got != node {
		d.T.Fatalf("the pod is on %s, not %s", got, node)
	}
	d.Get(claim)
	d.CheckCopy(claim, source)
}

// startDrill gives a cluster with the gate, two nodes, and a source on n2.
func startDrill(t *testing.T, options testenv.Options) (*drill, *testenv.Controller) {
	f := testenv.New(t, options)
	f.StartStorage(testenv.StorageOptions{})
	f.AddNodes(testenv.Node("n1"), testenv.Node("n2"))
	f.Create(testenv.Class())
	f.StartScheduler(testenv.SchedulerOptions{Stock: true})
	controller, err := f.StartGate(t.Context())
	f.Must(err)
	return &drill{Fixture: f, page: manualPage(f, "runbook.md"), folder: t.TempDir(), source: f.Source("default", "data", "n2")}, controller
}

func TestTheRunbookReplacesOneClaimOfAStatefulSet(t *testing.T) {
	t.Parallel()
	d, _ := startDrill(t, testenv.Options{Controllers: []string{"statefulset", "garbagecollector"}})
	d.ReadySnapshot(d.source, "nightly")
	labels, deletes := map[string]string{"app": "db"}, appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}, Spec: appsv1.StatefulSetSpec{
		Replicas:             ptr.To[int32](2),
		PodManagementPolicy:  appsv1.ParallelPodManagement,
		Selector:             &metav1.LabelSelector{MatchLabels: labels},
		Template:             corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: testenv.Pod("", "").Spec},
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*testenv.Claim("", "data")},
		PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
			WhenDeleted: deletes, WhenScaled: deletes,
		},
	}}
	d.Create(testenv.Restore("default", "data-db-0", "lost"), set)
	d.WaitScheduled(testenv.Pod("default", "db-1"))
	otherReplica := func() string {
		return d.Kubectl("get", "pod/db-1", "pvc/data-db-1", "-o", "jsonpath={.items[*].metadata['uid','deletionTimestamp']}")
	}
	before := otherReplica()
	d.Must(testenv.ContainsAll(d.Berth("explain", "db-0").Stdout, "kubectl delete statefulset -n default db --cascade=orphan"))

	claim := testenv.Restore("default", "data-db-0", "nightly")
	d.writeManifest(claim)
	d.follow("For a pod of a StatefulSet", `"name":"nightly"`)
	d.WaitScheduled(testenv.Pod("default", "db-0"))
	d.Get(claim)
	d.CheckCopy(claim, d.source)
	if after := otherReplica(); after != before {
		t.Errorf("the other replica's pod and claim were %s, and are %s", before, after)
	}
}

func TestTheRunbook(t *testing.T) {
	t.Parallel()
	d, controller := startDrill(t, testenv.Options{})
	f := d.Fixture
	other := f.Source("default", "other", "n1")
	f.ReadySnapshot(other, "weekly")

	d.begin("nightly")
	d.follow("A restore is pending", "VolumeSnapshot default/nightly")
	f.ReadySnapshot(d.source, "nightly")
	d.expectRestored("n2", d.source)

	batch := testenv.Pod("default", "batch")
	batch.Spec.NodeName, batch.Spec.Containers[0].Resources = "n2", d.pod.Spec.Containers[0].Resources
	f.Create(batch)
	d.begin("nightly")
	f.Eventually("n2 to be protected", func(context.Context) error {
		return testenv.ContainsAll(f.Kubectl("get", "node", "n2", "-o", "yaml"), "berth.sched/protected")
	})
	d.follow("BerthNodeProtectedLong", "n2")
	d.follow("Keep a node from the autoscaler", "annotated")
	d.follow("It is full", "Insufficient cpu", "batch")
	// No kubelet confirms that the pod has ended.
	f.Kubectl("delete", "pod", "batch", "--force")
	d.expectRestored("n2", d.source)

	d.follow("Copy its data off", "Before you retire n2", "default/nightly")
	d.begin("nightly")
	d.follow("It is cordoned", "uncordon")
	d.expectRestored("n2", d.source)

	f.Source("default", "cache", "n1")
	d.begin("nightly", "cache")
	d.writeManifest(testenv.Claim("default", "cache"), testenv.Pod("default", "db", "cache", "db-restored"))
	d.follow("Two claims are in different places", "cannot be placed")
	d.expectRestored("n2", d.source)

	d.begin("missing")
	f.Create(testenv.Annotated(testenv.Pod("default", "picky"), testenv.AnnotationSelector, "!example.com/draining"))
	f.WaitScheduled(testenv.Pod("default", "picky"))
	d.follow("A cluster is to be restored elsewhere", "default/picky\n", "default/db")

	// Berth's marks would be gone by now, had the runbook's command not taken them over.
	marks := []string{"karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"}
	f.Must(testenv.ContainsAll(f.Kubectl("get", "node", "n2", "-o", "yaml"), marks...))

	f.Kubectl("delete", "node", "n2")
	d.begin("nightly")
	d.writeManifest(testenv.Restore("default", "db-restored", "weekly"), testenv.Pod("default", "db", "db-restored"))
	d.follow("It is lost", "unrestorable")
	d.follow("A claim has to be replaced", "Pending", "goes to n1")
	d.follow("For a pod that you created yourself")
	d.expectRestored("n1", other)

	d.begin("missing")
	controller.Kill()
	d.follow("Berth is down", "No controller lifts the gate of default/db")
	if f.Get(d.pod); testenv.HasGate(d.pod) {
		t.Error("the pod still has the gate")
	}
	d.follow("BerthBoundWithoutSource")
}
