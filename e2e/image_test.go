package e2e

import (
	"encoding/json"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

// pulledImage is an image's files and settings, as a container runtime would have them.
type pulledImage struct {
	root   string
	Config struct {
		User            string
		Env, Entrypoint []string
	}
}

func TestTheImageRunsTheChartsPods(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	f.SchedulerName = "berth"
	registry := startRegistry(f)
	repository := strings.TrimPrefix(registry.repository, "oci://")
	pinned := pushImage(f, registry, repository+":v1")
	if again := pushImage(f, registry, repository+":v1"); again != pinned {
		t.Errorf("the same programs gave %s, and then %s", pinned, again)
	}
	image := pullImage(f, registry, repository, pinned)

	result := f.Exec(image.command(nil, append(image.Config.Entrypoint, "inspect")...))
	if result.ExitCode != 0 || !strings.Contains(result.Stdout, "volumesnapshots") {
		t.Errorf("the entry point gives %+v", result)
	}

	installChart(f, testenv.Fields{"controller": testenv.Fields{"grace": "1s"}})
	for _, name := range chartDeployments {
		startReplica(f, name, image.runs)
	}
	furnish(f, 3)
	checkCloneLandsWithItsSource(f)

	namespace := f.NewNamespace()
	claim, pod := testenv.Claim(namespace, "data"), testenv.Pod(namespace, "placed", "data")
	pod.Spec.NodeName = "n3"
	f.Create(claim, pod)
	if node := awaitSelected(f, claim); node != "n3" {
		t.Errorf("the controller selected %s for a pod on n3", node)
	}
}

func pushImage(f *testenv.Fixture, registry *privateRegistry, reference string) (pinned string) {
	// Not Exec: the first run compiles, for longer than that allows.
	command := exec.CommandContext(f.T.Context(), filepath.Join(f.Path(testenv.RepoRoot()), "scripts/image"), reference)
	dist := filepath.Dir(f.Path(testenv.Dist("berth")))
	command.Env = slices.Concat(os.Environ(), registry.env, []string{"BERTH_DIST=" + dist, "SSL_CERT_FILE=" + registry.caFile})
	var errors strings.Builder
	command.Stderr = &errors
	output, err := command.Output()
	if err != nil {
		f.T.Fatalf("scripts/image: %v\n%s", err, &errors)
	}
	return strings.TrimSpace(string(output))
}

func pullImage(f *testenv.Fixture, registry *privateRegistry, repository, pinned string) *pulledImage {
	run := func(program string, args ...string) []byte {
		result := f.Exec(testenv.Command{Program: program, Args: args, Env: registry.env})
		if result.ExitCode != 0 {
			f.T.Fatalf("%s %v: %s", program, args, result.Stderr)
		}
		return []byte(result.Stdout)
	}
	image, trust := &pulledImage{root: f.T.TempDir()}, "--ca-file="+registry.caFile
	var manifest struct{ Layers []struct{ Digest string } }
	f.Must(json.Unmarshal(run("oras", "manifest", "fetch", trust, pinned), &manifest))
	f.Must(json.Unmarshal(run("oras", "manifest", "fetch-config", trust, pinned), image))
	archive := filepath.Join(f.T.TempDir(), "layer.tar.gz")
	for _, layer := range manifest.Layers {
		run("oras", "blob", "fetch", trust, "--output="+archive, repository+"@"+layer.Digest)
		run("tar", "--extract", "--preserve-permissions", "--file="+archive, "--directory="+image.root)
	}
	// In the sandbox its user owns the files, which would hide a mode that shuts others out.
	f.Must(filepath.Walk(image.root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path != image.root && info.Mode()&0o7 != info.Mode()>>6&0o5 {
			f.T.Errorf("%s has the mode %s", path, info.Mode())
		}
		return err
	}))
	if image.Config.User != "65532:65532" {
		f.T.Fatalf("the image's user is %q", image.Config.User)
	}
	return image
}

// command sees nothing of this machine but its network, and what bubblewrap's options add.
func (i *pulledImage) command(options []string, words ...string) testenv.Command {
	user, group, _ := strings.Cut(i.Config.User, ":")
	args := []string{"--unshare-user", "--uid", user, "--gid", group, "--unshare-pid", "--die-with-parent", "--clearenv",
		"--bind", i.root, "/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/"}
	for _, variable := range i.Config.Env {
		name, value, _ := strings.Cut(variable, "=")
		args = append(args, "--setenv", name, value)
	}
	return testenv.Command{Program: "bwrap", Args: slices.Concat(args, options, []string{"--remount-ro", "/", "--"}, words)}
}

// runs is a containerRuntime. As in a pod, the program finds the API server by its service account's files.
func (i *pulledImage) runs(f *testenv.Fixture, spec corev1.PodSpec, words []string) testenv.Command {
	token, err := f.Client.CoreV1().ServiceAccounts(chartNamespace).CreateToken(f.T.Context(),
		spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	f.Must(err)
	server, err := url.Parse(f.Config.Host)
	f.Must(err)
	account := writeFiles(f, f.T.TempDir(),
		map[string]string{"token": token.Status.Token, "ca.crt": string(f.Config.CAData), "namespace": chartNamespace})
	options := []string{"--ro-bind", account, "/var/run/secrets/kubernetes.io/serviceaccount",
		"--setenv", "KUBERNETES_SERVICE_HOST", server.Hostname(), "--setenv", "KUBERNETES_SERVICE_PORT", server.Port()}
	for _, variable := range spec.Containers[0].Env {
		options = append(options, "--setenv", variable.Name, variable.Value)
	}
	for _, mount := range spec.Containers[0].VolumeMounts {
		bind := map[bool]string{true: "--ro-bind", false: "--bind"}[mount.ReadOnly]
		options = append(options, bind, writeFiles(f, f.T.TempDir(), volumeFiles(f, spec, mount)), mount.MountPath)
	}
	return i.command(options, words...)
}
