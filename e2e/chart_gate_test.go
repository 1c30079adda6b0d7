package e2e

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

// gateRelease is the chart with the gate on and no scheduler. It stands in for kube-proxy and the kubelet.
type gateRelease struct {
	*testenv.Fixture
	values testenv.Fields

	mutex    sync.Mutex
	replicas []*chartPod
}

func installGate(f *testenv.Fixture, certManager bool) *gateRelease {
	r := newGateRelease(f, certManager)
	r.install()
	return r
}

// newGateRelease lets a test change the values before it calls install.
func newGateRelease(f *testenv.Fixture, certManager bool) *gateRelease {
	listener, err := net.Listen("tcp", testenv.Address(0))
	f.Must(err)
	f.T.Cleanup(func() { listener.Close() })
	r := &gateRelease{Fixture: f, values: testenv.Fields{
		"scheduler": testenv.Fields{"enabled": false},
		"gate":      testenv.Fields{"enabled": true, "port": listener.Addr().(*net.TCPAddr).Port, "certManager": certManager},
		"controller": testenv.Fields{
			"grace": "1s", "extraArgs": []string{"--writes-per-second=50", "--leader-elect-lease-duration=3s"},
		},
	}}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go r.forward(client)
		}
	}()
	return r
}

// limitTo makes the next install leave every other namespace out of the webhook.
func (r *gateRelease) limitTo(namespace string) {
	selector := testenv.Fields{"matchLabels": testenv.Fields{corev1.LabelMetadataName: namespace}}
	r.values["gate"].(testenv.Fields)["namespaceSelector"] = selector
}

func (r *gateRelease) install() (notes string) {
	notes = installChart(r.Fixture, r.values)
	r.Patch(&corev1.Service{ObjectMeta: webhookMeta()}, testenv.Fields{"spec": testenv.Fields{
		"type": "ExternalName", "externalName": "localhost", "clusterIP": nil, "clusterIPs": nil,
	}})
	return notes
}

func webhookMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: chartNamespace, Name: "berth-webhook"}
}

func (r *gateRelease) forward(client net.Conn) {
	defer client.Close()
	replicas := r.running()
	if len(replicas) == 0 {
		return
	}
	server, err := net.Dial("tcp", replicas[rand.IntN(len(replicas))].webhook)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

func (r *gateRelease) running() []*chartPod {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(r.replicas), func(pod *chartPod) bool { return !pod.Running() })
}

// scale starts replicas until there are this many, and waits for the webhook to answer.
func (r *gateRelease) scale(count int) {
	for len(r.running()) < count {
		pod := startChartPod(r.Fixture, "berth-controller")
		r.mutex.Lock()
		r.replicas = append(r.replicas, pod)
		r.mutex.Unlock()
	}
	r.Must(r.WaitGating(r.T.Context(), true))
}

// restart starts the last replica's container again once it has been killed. Unlike a new replica, it has its compiled guest.
func (r *gateRelease) restart() {
	r.mutex.Lock()
	again := *r.replicas[len(r.replicas)-1]
	r.mutex.Unlock()
	again.Process = r.Run(again.command)
	r.T.Cleanup(func() { failOnForbidden(r.Fixture, again.Process) })
	r.mutex.Lock()
	r.replicas = append(r.replicas, &again)
	r.mutex.Unlock()
	r.Must(r.WaitGating(r.T.Context(), true))
}

func (r *gateRelease) killAll() {
	for _, pod := range r.running() {
		pod.Kill()
	}
}

func (r *gateRelease) leader() (leader *chartPod) {
	r.Eventually("a leader", func(ctx context.Context) error {
		for _, leader = range r.running() {
			if metrics, _ := r.Env.Metrics(ctx, leader.url+"/metrics"); metrics.Sum("berth_controller_leader") == 1 {
				return nil
			}
		}
		return fmt.Errorf("none of %d leads", len(r.running()))
	})
	return leader
}

// helmWithHook runs Helm with its Jobs. check is called once the Job that lifts the gates has ended.
func (r *gateRelease) helmWithHook(check func(), args ...string) {
	r.T.Helper()
	helmWithJobs(r.Fixture, jobChecks{ungateJob: func(string) { check() }}, args...)
}
