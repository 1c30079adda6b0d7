// Package testenv runs a real Kubernetes control plane on the loopback interface, for tests, benchmarks and
// scripts/try. There is no kubelet: nodes are plain objects. A Storage adds the real CSI sidecars and volume
// controllers, with a driver that keeps its data in folders.
//
// Env returns errors. Fixture wraps it for tests, and fails the test instead.
package testenv

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Options adjusts a control plane. The zero value suits most tests.
type Options struct {
	// APIServerFlags are added to kube-apiserver's, as in "--feature-gates=CrossNamespaceVolumeDataSource=true".
	APIServerFlags []string
	// NoCRDs leaves out the snapshot and ReferenceGrant CRDs.
	NoCRDs bool
	// InUseProtection puts finalizers on claims and volumes, which only a running Storage takes off.
	InUseProtection bool
	// Controllers are kube-controller-manager's that a Storage runs besides the volume ones, such as "job".
	Controllers []string
}

// Env is a running etcd and kube-apiserver, and whatever was started on them.
type Env struct {
	// Dir holds the data, credentials and logs. Stop removes it.
	Dir string
	// Kubeconfig is the path of an administrator's kubeconfig. Config and the clients are the same user's.
	Kubeconfig string
	Config     *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	// SchedulerName is given by Create to pods that name no scheduler.
	SchedulerName string

	apiServer     *Process
	apiServerArgs []string

	controllers                           []string
	controllerManager, snapshotController sharedProcess

	mutex     sync.Mutex
	processes []*Process
	files     int
	// The times at which the API server was started, and found ready.
	starts [][2]time.Time
}

// Start returns once the API server is ready. etcd and kube-apiserver must be on PATH. The context limits only the
// start; call Stop when done.
func Start(ctx context.Context, options Options) (*Env, error) {
	dir, err := os.MkdirTemp("", "berth-env-")
	if err != nil {
		return nil, err
	}
	env := &Env{Dir: dir, controllers: options.Controllers}
	if err := env.start(ctx, options); err != nil {
		env.Stop()
		return nil, err
	}
	return env, nil
}

func (e *Env) start(ctx context.Context, options Options) error {
	ports, err := FreePorts(3)
	if err != nil {
		return err
	}
	etcdURL, peerURL := "http://"+Address(ports[0]), "http://"+Address(ports[1])
	if err := e.connect("https://" + Address(ports[2])); err != nil {
		return err
	}
	etcd, err := e.Run(Command{Program: "etcd", Args: []string{
		"--data-dir=" + e.path("etcd"),
		"--listen-client-urls=" + etcdURL,
		"--advertise-client-urls=" + etcdURL,
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--initial-cluster=default=" + peerURL,
		"--unsafe-no-fsync",
	}})
	if err != nil {
		return err
	}
	if err := etcd.WaitForURL(ctx, etcdURL+"/health"); err != nil {
		return err
	}
	// Each of these leaves work for a controller that is not running.
	disabled := "ServiceAccount,TaintNodesByCondition"
	if !options.InUseProtection {
		disabled += ",StorageObjectInUseProtection"
	}
	e.apiServerArgs = append([]string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + loopback,
		"--advertise-address=" + loopback,
		"--secure-port=" + strconv.Itoa(ports[2]),
		"--tls-cert-file=" + e.path(certFile),
		"--tls-private-key-file=" + e.path(keyFile),
		"--token-auth-file=" + e.path(tokenFile),
		"--authorization-mode=RBAC",
		"--service-account-issuer=" + e.Config.Host,
		"--service-account-key-file=" + e.path(keyFile),
		"--service-account-signing-key-file=" + e.path(keyFile),
		"--service-cluster-ip-range=10.0.0.0/24",
		"--endpoint-reconciler-type=none",
		"--enable-priority-and-fairness=false",
		"--delete-collection-workers=8",
		"--disable-admission-plugins=" + disabled,
	}, options.APIServerFlags...)
	if err := e.StartAPIServer(ctx); err != nil || options.NoCRDs {
		return err
	}
	return e.InstallCRDs(ctx)
}

// StopAPIServer kills the API server, as a crash would. The data stays.
func (e *Env) StopAPIServer() {
	e.apiServer.Kill()
}

// StartAPIServer brings a stopped API server back at the same address.
func (e *Env) StartAPIServer(ctx context.Context) error {
	defer func(began time.Time) {
		e.mutex.Lock()
		defer e.mutex.Unlock()
		e.starts = append(e.starts, [2]time.Time{began, time.Now()})
	}(time.Now())
	process, err := e.Run(Command{Program: Versioned("kube-apiserver"), Args: e.apiServerArgs})
	if err != nil {
		return err
	}
	e.apiServer = process
	return process.waitUntil(ctx, "be ready", func(ctx context.Context) error {
		return e.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// WasStarting tells whether an answer that was logged at this time may be from an API server that was not ready. Until
// it has read the roles, such a server forbids everything.
func (e *Env) WasStarting(at time.Time) bool {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return slices.ContainsFunc(e.starts, func(start [2]time.Time) bool {
		return at.After(start[0]) && at.Before(start[1].Add(time.Second))
	})
}

// RestartAPIServer breaks every watch. It can add flags.
func (e *Env) RestartAPIServer(ctx context.Context, flags ...string) error {
	e.apiServerArgs = append(e.apiServerArgs, flags...)
	e.StopAPIServer()
	return e.StartAPIServer(ctx)
}

// Stop kills every process and removes Dir.
func (e *Env) Stop() {
	for _, process := range slices.Backward(e.started()) {
		process.Kill()
	}
	_ = os.RemoveAll(e.Dir)
}

// Supervise blocks until the context ends, or with an error until one of the processes started so far does.
func (e *Env) Supervise(ctx context.Context) error {
	processes := e.started()
	ended := make(chan *Process, len(processes))
	for _, process := range processes {
		go func() {
			<-process.done
			ended <- process
		}()
	}
	select {
	case <-ctx.Done():
		return nil
	case process := <-ended:
		return fmt.Errorf("%s ended with %s\n%s", process.Name, process.command.ProcessState, process.tail())
	}
}

// Logs gives the end of every process's log.
func (e *Env) Logs() string {
	var text strings.Builder
	for _, process := range e.started() {
		fmt.Fprintf(&text, "--- %s\n%s\n", process.Name, process.tail())
	}
	return text.String()
}

// WriteFile puts a new file in Dir and returns its path, which ends in name.
func (e *Env) WriteFile(name string, content []byte) (string, error) {
	path := e.newPath(name)
	return path, os.WriteFile(path, content, 0o600)
}

func (e *Env) started() []*Process {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return slices.Clone(e.processes)
}

func (e *Env) path(name string) string {
	return filepath.Join(e.Dir, name)
}

func (e *Env) newPath(name string) string {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.files++
	return e.path(fmt.Sprintf("%d-%s", e.files, name))
}
