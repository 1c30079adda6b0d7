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

// chartPod is a replica of one of the chart's Deployments, run as a kubelet would but without a container. Only
// paths, the port and the way to the API server differ from the Deployment.
type chartPod struct {
	*testenv.Process
	url string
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

// startChartPod returns once every probe passes. The test fails if the program is ever forbidden anything.
func startChartPod(f *testenv.Fixture, deployment string) *chartPod {
	f.T.Helper()
	spec := chartDeployment(f, deployment).Spec.Template.Spec
	container := spec.Containers[0]
	kubeconfig := f.Path(f.ServiceAccountKubeconfig(f.T.Context(), chartNamespace, spec.ServiceAccountName))
	ports, err := testenv.FreePorts(2)
	f.Must(err)

	root := f.T.TempDir()
	var changes []string
	for i, declared := range container.Ports {
		port := strconv.Itoa(int(declared.ContainerPort))
		changes = append(changes, "=:"+port, "="+testenv.Address(ports[i]), "="+port, "="+strconv.Itoa(ports[i]))
	}
	for _, mount := range container.VolumeMounts {
		changes = append(changes, mount.MountPath, root+mount.MountPath)
	}
	localise := strings.NewReplacer(changes...).Replace
	for _, mount := range container.VolumeMounts {
		f.Must(os.MkdirAll(root+mount.MountPath, 0o700))
		volume := slices.IndexFunc(spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
		for name, content := range volumeFiles(f, spec.Volumes[volume]) {
			if name == "scheduler.yaml" {
				content = localise(content) + "clientConnection: {kubeconfig: " + kubeconfig + "}\n"
			}
			f.Must(os.WriteFile(filepath.Join(root, mount.MountPath, name), []byte(content), 0o600))
		}
	}

	command := testenv.Command{
		Program: f.Path(testenv.Dist(container.Command[0])),
		Env:     []string{"KUBECONFIG=" + kubeconfig, "HOME=" + root, "DOCKER_CONFIG="},
	}
	for _, variable := range container.Env {
		command.Env = append(command.Env, variable.Name+"="+localise(variable.Value))
	}
	for _, arg := range slices.Concat(container.Command[1:], container.Args) {
		command.Args = append(command.Args, localise(arg))
	}
	if container.Name == "scheduler" {
		command.Args = append(command.Args, "--bind-address=127.0.0.1",
			"--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig)
	}

	pod := &chartPod{Process: f.Run(command), webhook: testenv.Address(ports[1])}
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

func volumeFiles(f *testenv.Fixture, volume corev1.Volume) map[string]string {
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
