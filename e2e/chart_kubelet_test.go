package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

// chartPod is a replica of one of the chart's Deployments, run as a kubelet would, but on loopback ports.
type chartPod struct {
	*testenv.Process
	command testenv.Command
	url     string
	// webhook is its address, if it serves one.
	webhook string
}

// A kubelet does not verify the certificate of what it probes.
var probeTransport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}

func chartDeployment(f *testenv.Fixture, name string) *appsv1.Deployment {
	f.T.Helper()
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: chartNamespace, Name: name}}
	f.Get(deployment)
	return deployment
}

// A containerRuntime makes the command that runs these words as the pod's container.
type containerRuntime func(f *testenv.Fixture, spec corev1.PodSpec, words []string) testenv.Command

// asProcess runs the program in dist, with other paths for the volumes, and a kubeconfig for the service account.
func asProcess(f *testenv.Fixture, spec corev1.PodSpec, words []string) testenv.Command {
	container, root := spec.Containers[0], f.T.TempDir()
	kubeconfig := f.Path(f.ServiceAccountKubeconfig(f.T.Context(), chartNamespace, spec.ServiceAccountName))
	changes := []string{"/dev/shm", root + "/dev/shm"}
	for _, mount := range container.VolumeMounts {
		changes = append(changes, mount.MountPath, root+mount.MountPath)
	}
	localise := strings.NewReplacer(changes...).Replace
	for _, mount := range container.VolumeMounts {
		files := volumeFiles(f, spec, mount)
		if config, ok := files["scheduler.yaml"]; ok {
			files["scheduler.yaml"] = localise(config) + "clientConnection: {kubeconfig: " + kubeconfig + "}\n"
		}
		writeFiles(f, root+mount.MountPath, files)
	}

	command := testenv.Command{
		Program: f.Path(testenv.Dist(words[0])),
		Env:     []string{"KUBECONFIG=" + kubeconfig, "HOME=" + root, "DOCKER_CONFIG="},
	}
	for _, variable := range container.Env {
		command.Env = append(command.Env, variable.Name+"="+localise(variable.Value))
	}
	for _, arg := range words[1:] {
		command.Args = append(command.Args, localise(arg))
	}
	if container.Name == "scheduler" {
		command.Args = append(command.Args, "--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig)
	}
	return command
}

func startChartPod(f *testenv.Fixture, deployment string) *chartPod {
	f.T.Helper()
	return startReplica(f, deployment, asProcess)
}

// startReplica returns once every probe passes. The test fails if the program is ever forbidden anything.
func startReplica(f *testenv.Fixture, deployment string, runtime containerRuntime) *chartPod {
	f.T.Helper()
	spec := chartDeployment(f, deployment).Spec.Template.Spec
	container := spec.Containers[0]
	ports, err := testenv.FreePorts(2)
	f.Must(err)
	words := slices.Concat(container.Command, container.Args)
	for i, declared := range container.Ports {
		port := strconv.Itoa(int(declared.ContainerPort))
		toLoopback := strings.NewReplacer("=:"+port, "="+testenv.Address(ports[i]), "="+port, "="+strconv.Itoa(ports[i]))
		for j, word := range words {
			words[j] = toLoopback.Replace(word)
		}
	}
	if container.Name == "scheduler" {
		words = append(words, "--bind-address=127.0.0.1")
	}

	command := runtime(f, spec, words)
	pod := &chartPod{Process: f.Run(command), command: command, webhook: testenv.Address(ports[1])}
	f.T.Cleanup(func() { failOnForbidden(f, pod.Process) })
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if probe.HTTPGet.Port.String() != container.Ports[0].Name {
			f.T.Fatalf("%s probes the port %s, which it lacks", deployment, &probe.HTTPGet.Port)
		}
		pod.url = strings.ToLower(string(probe.HTTPGet.Scheme)) + "://" + testenv.Address(ports[0])
		f.Eventually(deployment+" to pass "+probe.HTTPGet.Path, func(ctx context.Context) error {
			return pod.probe(ctx, probe.HTTPGet.Path)
		})
	}
	return pod
}

func writeFiles(f *testenv.Fixture, dir string, files map[string]string) string {
	f.Must(os.MkdirAll(dir, 0o700))
	for name, content := range files {
		f.Must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func volumeFiles(f *testenv.Fixture, spec corev1.PodSpec, mount corev1.VolumeMount) map[string]string {
	volume := spec.Volumes[slices.IndexFunc(spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })]
	files := map[string]string{}
	switch {
	case volume.ConfigMap != nil:
		config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: chartNamespace, Name: volume.ConfigMap.Name}}
		f.Get(config)
		files = config.Data
	case volume.Secret != nil:
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: chartNamespace, Name: volume.Secret.SecretName}}
		f.Get(secret)
		for _, item := range volume.Secret.Items {
			files[item.Path] = string(secret.Data[item.Key])
		}
	}
	return files
}

func failOnForbidden(f *testenv.Fixture, process *testenv.Process) {
	for line := range strings.Lines(process.Log()) {
		stamp, _, _ := strings.Cut(line, " ")
		at, _ := time.Parse(time.RFC3339Nano, stamp)
		if strings.Contains(strings.ToLower(line), "forbidden") && !f.WasStarting(at) {
			f.T.Errorf("%s lacks a right: %s", process.Name, line)
			return
		}
	}
}

func (p *chartPod) probe(ctx context.Context, path string) error {
	if !p.Running() {
		return testenv.GiveUp(fmt.Errorf("it ended:\n%s", p.Log()))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url+path, nil)
	if err != nil {
		return err
	}
	response, err := probeTransport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", path, response.Status)
	}
	return nil
}

// scraped lets the shared cases read the scheduler's metrics, through a proxy that presents a token as Prometheus would.
func (p *chartPod) scraped(f *testenv.Fixture) *testenv.Scheduler {
	target, err := url.Parse(p.url)
	f.Must(err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Transport: probeTransport, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Set("Authorization", "Bearer "+f.Config.BearerToken)
	}})
	f.T.Cleanup(proxy.Close)
	return &testenv.Scheduler{Process: p.Process, URL: proxy.URL}
}
