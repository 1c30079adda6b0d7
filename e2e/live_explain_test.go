package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"berth.sched/e2e/testenv"
)

const liveSecret = "hunter2"

type liveReport struct {
	Pods []struct {
		Name, Verdict, Message string
		Feasible               []string
	}
	Claims []struct{ Name, Controller string }
}

func explainLive(f *testenv.Fixture, kubeconfig string, args ...string) testenv.Result {
	return f.Berth(append([]string{"explain", "--kubeconfig", kubeconfig}, args...)...)
}

// liveSummary has a line for each pod and for each claim that the controller has something to say about.
func liveSummary(f *testenv.Fixture, result testenv.Result) string {
	f.T.Helper()
	var report liveReport
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		f.T.Fatalf("%v: %s", err, result.Stderr)
	}
	var lines []string
	for _, pod := range report.Pods {
		// These clusters have no scheduler, which explain comes to point out.
		if strings.HasPrefix(pod.Message, "no scheduler has tried") && len(pod.Feasible) > 0 {
			pod.Verdict = "placeable"
		}
		lines = append(lines, fmt.Sprintf("pod %s: %s %v %s", pod.Name, pod.Verdict, pod.Feasible, pod.Message))
	}
	for _, claim := range report.Claims {
		lines = append(lines, fmt.Sprintf("claim %s: %s", claim.Name, claim.Controller))
	}
	return strings.Join(lines, "\n")
}

// expectSameOffline saves what explain reads, and returns the file once -f has given the same answer from it.
func expectSameOffline(f *testenv.Fixture, kubeconfig string, args ...string) string {
	f.T.Helper()
	file := filepath.Join(f.T.TempDir(), "cluster.json")
	live := explainLive(f, kubeconfig, append(args, "--save", file)...)
	if offline := f.Berth(append([]string{"explain", "-f", file}, args...)...); offline != live {
		f.T.Errorf("live: %+v\noffline: %+v", live, offline)
	}
	return file
}

// furnishLive makes a restore that can be placed, a pinned pod, and claims stuck in three ways.
func furnishLive(f *testenv.Fixture) *repairFixture {
	s := newRepairFixture(f)
	volume, source := testenv.BoundClaim(s.name, "source", s.b.Name)
	content, snapshot := testenv.Snapshot(s.name, "nightly", volume)
	secret := map[string]string{"password": liveSecret}
	volume.Spec.CSI.VolumeAttributes = secret
	s.replaceClass(func(class *storagev1.StorageClass) { class.Parameters = secret })
	attachment := &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: s.name},
		Spec:       storagev1.VolumeAttachmentSpec{Attacher: testenv.Driver, NodeName: s.b.Name},
		Status:     storagev1.VolumeAttachmentStatus{AttachmentMetadata: secret},
	}
	attachment.Spec.Source.PersistentVolumeName = &volume.Name
	elsewhere := f.NewNamespace()
	foreign, foreignClaim := testenv.Pod(elsewhere, "foreign"), testenv.Claim(elsewhere, "foreign")
	foreignClaim.Spec.StorageClassName = &s.name
	foreign.Spec.NodeName, foreign.Status.Phase = s.a.Name, corev1.PodRunning
	for _, object := range []testenv.Object{volume, source, content, snapshot, attachment, foreign, foreignClaim} {
		f.Create(testenv.Annotated(object, "example.com/token", liveSecret))
	}
	f.Annotate(s.a, "example.com/token", liveSecret)
	f.Annotate(s.a, "example.com/tier", "gold")
	s.add(testenv.Restore(s.name, "data", "nightly"), nil)
	s.add(testenv.Claim(s.name, "pinned"), nil)
	s.report(s.add(testenv.Clone(s.name, "wrong", "source"), s.a), "NotFound", 0)
	s.report(s.add(testenv.Clone(s.name, "running", "source"), s.a), "DeadlineExceeded", 0)
	s.report(s.add(testenv.Claim(s.name, "orphan"), testenv.Node("gone")), attemptStarted, 0)

	pod := testenv.Annotated(s.pod("restore", nil), corev1.LastAppliedConfigAnnotation, `{"args":["`+liveSecret+`"]}`)
	container, command := &pod.Spec.Containers[0], []string{liveSecret}
	container.Env = []corev1.EnvVar{{Name: liveSecret, Value: liveSecret}}
	container.Command, container.Args = command, command
	pod.Spec.InitContainers = []corev1.Container{{Name: "init", Image: container.Image, Command: command}}
	hook := &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}
	container.Lifecycle = &corev1.Lifecycle{PreStop: hook}
	pinned := testenv.Pod(s.name, "pinned", "pinned")
	pinned.Spec.NodeName = s.a.Name
	f.Create(pod, pinned, testenv.Pod(s.name, "plain"), selecting(s.name, "choosy", "example.com/tier=gold"))
	return s
}

func TestLiveExplain(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	s := furnishLive(f)
	reader := readerRights(f, "reader", "list", "")
	scope := []string{"-n", s.name, "-o", "json"}

	t.Run("it places pods and says what the controller would do", func(t *testing.T) {
		f := f.For(t)
		result := explainLive(f, reader, scope...)
		f.Must(testenv.ContainsAll(liveSummary(f, result),
			"pod restore: placeable ["+s.b.Name+"]", "pod pinned: stuck", "pod choosy: placeable ["+s.a.Name+"]",
			"claim pinned: The controller would select the node "+s.a.Name,
			"claim wrong: The controller would release the node "+s.a.Name+" in 30s",
			"claim running: The controller would keep the node "+s.a.Name,
			"claim orphan: The controller would release the node gone in ",
		))
		if result.ExitCode != 1 || result.Stderr != "" {
			t.Errorf("status %d: %s", result.ExitCode, result.Stderr)
		}
	})

	t.Run("a saved cluster gives the same answer and holds only what Berth reads", func(t *testing.T) {
		f := f.For(t)
		expectSameOffline(f, reader, "-A")
		file := expectSameOffline(f, reader, scope...)
		text, err := os.ReadFile(file)
		f.Must(err)
		if strings.Contains(string(text), liveSecret) {
			t.Error("the file holds the secret")
		}
		upcoming, err := json.Marshal(testenv.Fields{"apiVersion": "v1", "kind": "Pod",
			"metadata": selecting(s.name, "new", "example.com/token").ObjectMeta, "spec": testenv.Pod("", "").Spec})
		f.Must(err)
		with := []string{"--with", f.Path(f.WriteFile("upcoming.json", upcoming))}
		expectAnswer(f, f.Berth(append([]string{"explain", "-f", file}, with...)...), 2, "was not saved in this dump")
		expectSameOffline(f, reader, with...)
		f.Must(testenv.ContainsAll(f.Kubectl("label", "--local", "-f", file, "a=b", "-o", "name"), "pod/restore",
			"node/"+s.a.Name))
	})

	t.Run("a missing permission is named, and is never a missing object", func(t *testing.T) {
		const resources = "volumesnapshots persistentvolumes persistentvolumeclaims storageclasses"
		for resource := range strings.FieldsSeq(resources) {
			f := f.For(t)
			kubeconfig := readerRights(f, "without-"+resource, "list", resource)
			result := explainLive(f, kubeconfig, scope...)
			summary := liveSummary(f, result)
			f.Must(testenv.ContainsAll(summary, "pod restore: unknown", "missing permission to list "+resource,
				"pod plain: placeable"))
			if result.ExitCode != 2 || resource != "volumesnapshots" && strings.Contains(summary, "would release") {
				t.Errorf("without %s: status %d\n%s", resource, result.ExitCode, summary)
			}
			expectSameOffline(f, kubeconfig, scope...)
		}
		f := f.For(t)
		summary := liveSummary(f, explainLive(f, readerRights(f, "without-events", "list", "events"), scope...))
		f.Must(testenv.ContainsAll(summary, "pod restore: placeable", "claim orphan: The controller cannot tell",
			"list events"))
		result := explainLive(f, readerRights(f, "without-nodes", "list", "nodes"), scope...)
		f.Must(testenv.ContainsAll(fmt.Sprint(result.ExitCode, " ", result.Stderr), "2 ",
			"missing permission to list nodes"))
	})

	t.Run("it works as kubectl berth, with the context's namespace", func(t *testing.T) {
		f := f.For(t)
		config, err := clientcmd.LoadFromFile(reader)
		f.Must(err)
		current := config.Contexts[config.CurrentContext]
		config.Contexts["site"] = &clientcmdapi.Context{Cluster: current.Cluster, AuthInfo: current.AuthInfo,
			Namespace: s.name}
		dir := t.TempDir()
		kubeconfig := filepath.Join(dir, "kubeconfig")
		f.Must(clientcmd.WriteToFile(*config, kubeconfig))
		f.Must(os.Symlink(f.Path(testenv.Dist("berth")), filepath.Join(dir, "kubectl-berth")))
		// kubectl ignores a file in the list that does not exist.
		env := []string{"PATH=" + dir + ":" + os.Getenv("PATH"),
			"KUBECONFIG=" + filepath.Join(dir, "absent") + ":" + kubeconfig}
		run := func(args ...string) testenv.Result {
			return f.Exec(testenv.Command{Program: "kubectl",
				Args: append([]string{"berth", "explain", "restore"}, args...), Env: env})
		}
		f.Must(testenv.ContainsAll(liveSummary(f, run("--context", "site", "-o", "json")), "pod restore: placeable"))
		f.Must(testenv.ContainsAll(run().Stderr, "no pod restore in namespace default"))
	})

	t.Run("it only reads, page by page", func(t *testing.T) {
		f := f.For(t)
		crowd, proxy := f.NewNamespace(), startLaggingProxy(f)
		f.Must(testenv.InParallel(t.Context(), 501, func(ctx context.Context, i int) error {
			return f.Env.Create(ctx, testenv.Pod(crowd, fmt.Sprint("pod", i)))
		}))
		summary := liveSummary(f, explainLive(f, proxy.kubeconfig, "-n", crowd, "-o", "json"))
		if count := strings.Count(summary, "placeable"); count != 501 {
			t.Errorf("it explained %d pods", count)
		}
		requests := proxy.seen()
		unbounded := func(request string) bool {
			isDiscovery := !strings.Contains(request, "?")
			return !strings.HasPrefix(request, "GET ") || !isDiscovery && !strings.Contains(request, "limit=")
		}
		if slices.ContainsFunc(requests, unbounded) || !strings.Contains(fmt.Sprint(requests), "continue=") {
			t.Errorf("it sent %q", requests)
		}
	})

	t.Run("a CRD that is absent is empty, and one of another version is read", func(t *testing.T) {
		f := f.For(t)
		f.Must(f.RemoveCRDs(t.Context(), testenv.Snapshots))
		// No right is needed to what does not exist.
		result := explainLive(f, readerRights(f, "no-snapshots", "list", "volumesnapshots"), scope...)
		f.Must(testenv.ContainsAll(liveSummary(f, result), "pod restore: unplaceable", "nightly"))
		if result.Stderr != "" {
			t.Error(result.Stderr)
		}

		later := testenv.Snapshots
		later.GroupVersionKind = schema.GroupVersionKind{Group: later.Group, Version: "v2", Kind: later.Kind}
		f.Must(f.InstallCRDs(t.Context(), later))
		f.Create(later.New(s.name, "nightly", testenv.Fields{
			"status": testenv.Fields{"readyToUse": true,
				"boundVolumeSnapshotContentName": "content-" + s.name + "-nightly"},
		}))
		f.Must(testenv.ContainsAll(liveSummary(f, explainLive(f, reader, scope...)), "pod restore: placeable"))
	})

	t.Run("a cluster that is down is an error, and an earlier file stays", func(t *testing.T) {
		f := f.For(t)
		file := f.Path(f.WriteFile("cluster.json", []byte("earlier")))
		f.StopAPIServer()
		result := explainLive(f, reader, "--save", file)
		f.Must(f.StartAPIServer(t.Context()))
		text, err := os.ReadFile(file)
		f.Must(err)
		f.Must(testenv.ContainsAll(result.Stderr, "cannot reach the API server"))
		if result.ExitCode != 2 || string(text) != "earlier" {
			t.Errorf("status %d, file %q: %s", result.ExitCode, text, result.Stderr)
		}
	})
}
