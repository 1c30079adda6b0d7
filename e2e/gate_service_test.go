package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

func servedCertificate(f *testenv.Fixture, address string) string {
	f.T.Helper()
	connection, err := tls.Dial("tcp", address, probeTransport.TLSClientConfig)
	f.Must(err)
	defer connection.Close()
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: connection.ConnectionState().PeerCertificates[0].Raw}))
}

// These pods bring their own gate, as from a template.
func TestTheGateWithoutAWebhook(t *testing.T) {
	t.Parallel()
	shared := testenv.New(t, testenv.Options{})
	start := func(t *testing.T, flags ...string) (*repairFixture, *controllerReplica, *corev1.Pod) {
		s := newRepairFixture(shared.For(t))
		// The gate writes a preference into the pod, where it would only select a required node.
		s.Annotate(s.clone(nil), testenv.SourceTopology, "preferred")
		pod := testenv.Gated(s.pod("app", nil))
		controller := startController(s.Fixture, append(flags, "--gate")...)
		s.Create(pod)
		return s, controller, pod
	}
	expectGate := func(s *repairFixture, pod *corev1.Pod, want bool) {
		s.T.Helper()
		if s.Get(pod); testenv.HasGate(pod) != want || pod.Spec.Affinity != nil {
			s.T.Errorf("the pod has the gates %v and the affinity %v", pod.Spec.SchedulingGates, pod.Spec.Affinity)
		}
	}

	trapping := "--plugin=" + shared.Path(testenv.Guest("trap-in-pre-filter"))
	t.Run("a guest that fails keeps the gate, until berth ungate", func(t *testing.T) {
		s, controller, pod := start(t, trapping)
		s.awaitEvent(pod, "Warning GateFailed", "policy is Fail", "trapped")
		expectGate(s, pod, true)
		s.Eventually("the pod to be counted", func(context.Context) error {
			count, age := controller.metric(s.Fixture, "gated_pods"), controller.metric(s.Fixture, "oldest_gated_pod_age_seconds")
			if count != 1 || age < 1 {
				return fmt.Errorf("%v pods, %v seconds", count, age)
			}
			return nil
		})
		s.Must(testenv.ContainsAll(s.Berth("ungate").Stdout, "No pod"))
		s.Must(testenv.ContainsAll(s.Berth("ungate", "-A").Stdout, s.name+"/app"))
		expectGate(s, pod, false)
	})
	t.Run("or is ignored", func(t *testing.T) {
		s, _, pod := start(t, trapping, "--gate-failure-policy=Ignore")
		s.awaitEvent(pod, "Warning BerthIgnored", "trapped")
		expectGate(s, pod, false)
	})

	refuseAffinity(shared)
	t.Run("an update that is refused keeps the gate", func(t *testing.T) {
		s, _, pod := start(t)
		s.awaitEvent(pod, "Warning GateFailed", "no affinity here")
		expectGate(s, pod, true)
	})
	t.Run("or is made without affinity", func(t *testing.T) {
		s, _, pod := start(t, "--gate-failure-policy=Ignore")
		s.awaitEvent(pod, "Warning BerthIgnored", "no affinity here")
		expectGate(s, pod, false)
	})
}

// refuseAffinity does as GKE Autopilot does with keys that it does not list.
func refuseAffinity(f *testenv.Fixture) {
	name := metav1.ObjectMeta{Name: "no-affinity"}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name}
	policy.Spec.Validations = []admissionv1.Validation{{Expression: "!has(object.spec.affinity)", Message: "no affinity here"}}
	policy.Spec.MatchConstraints = &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
		RuleWithOperations: onPods(admissionv1.Create, admissionv1.Update),
	}}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name}
	binding.Spec.PolicyName, binding.Spec.ValidationActions = name.Name, []admissionv1.ValidationAction{admissionv1.Deny}
	f.Create(policy, binding)
	f.Eventually("the policy to be in force", func(ctx context.Context) error {
		pod := preferring(testenv.Pod("default", "probe"), testenv.Node("n1"))
		_, err := f.DryRun(ctx, pod)
		return testenv.ContainsAll(fmt.Sprint(err), "no affinity here")
	})
}

func TestTheWebhookWithACertificateFromAFolder(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	certManager := standInForCertManager(f)
	release := installGate(f, true)
	certManager.publish(certManager.issueAll())
	release.scale(1)
	awaitDenied(f, "berth-controller", "get secrets berth-webhook-tls", "get secrets berth-webhook-ca", "get secrets berth-webhook")
	certManager.checkRenewal(release.running()[0].webhook)

	client, url := http.Client{Transport: probeTransport}, "https://"+release.running()[0].webhook+"/mutate"
	const oddPod = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
		"uid": "u", "operation": "CREATE", "userInfo": {}, "kind": {"group": "", "version": "v1", "kind": "Pod"},
		"resource": {"group": "", "version": "v1", "resource": "pods"}, "object": {"metadata": {}, "spec": 1}}}`
	for body, want := range map[string]int{
		"":                           http.StatusBadRequest,
		`{"request": 1}`:             http.StatusBadRequest,
		strings.Repeat("[", 100_000): http.StatusBadRequest,
		strings.Repeat(" ", 4<<20+1): http.StatusRequestEntityTooLarge,
		oddPod:                       http.StatusOK,
	} {
		response, err := client.Post(url, "application/json", bytes.NewBufferString(body))
		f.Must(err)
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%.40q is answered with %s, not %d", body, response.Status, want)
		}
	}

	result := f.Berth("controller", "--gate", "--listen=127.0.0.1:0", "--webhook-listen=127.0.0.1:0", "--webhook-cert-dir="+t.TempDir())
	if result.ExitCode != 2 || !strings.Contains(result.Stderr, "tls.crt") {
		t.Errorf("with an empty folder: %+v", result)
	}
}
