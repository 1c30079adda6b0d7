package e2e

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/testenv"
)

// checkLaterWebhook adds a webhook that runs after Berth's, and gives a claim to each pod that has its label.
func checkLaterWebhook(f *testenv.Fixture) {
	patch, err := json.Marshal([]testenv.Fields{{"op": "add", "path": "/spec/volumes", "value": testenv.Pod("", "", "missing").Spec.Volumes}})
	f.Must(err)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review reviewv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &reviewv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, Patch: patch, PatchType: ptr.To(reviewv1.PatchTypeJSONPatch),
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer server.Close()
	pod := testenv.Pod("default", "injected")
	pod.Labels = map[string]string{"inject": "claim"}
	later := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "zz-injector"}}
	later.Webhooks = []admissionv1.MutatingWebhook{{
		Name: "injector.example.com",
		ClientConfig: admissionv1.WebhookClientConfig{
			URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		},
		Rules:          []admissionv1.RuleWithOperations{onPods(admissionv1.Create)},
		ObjectSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		SideEffects:    ptr.To(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
	}}
	f.Create(later)
	defer f.Delete(later)
	awaitGated(f, pod)

	plain, err := f.DryRun(f.T.Context(), testenv.Pod("default", "plain"))
	if f.Must(err); testenv.HasGate(plain) {
		f.T.Error("a pod with no claim is gated")
	}
}

func awaitGated(f *testenv.Fixture, pod *corev1.Pod) {
	f.T.Helper()
	f.Eventually("the webhook to gate "+pod.Name, func(ctx context.Context) error {
		admitted, err := f.DryRun(ctx, pod)
		if err == nil && !testenv.HasGate(admitted) {
			return errors.New("it does not")
		}
		return err
	})
}

// checkDryRunsOnly needs a release whose gate.namespaceSelector leaves out its own namespace.
func checkDryRunsOnly(f *testenv.Fixture) {
	pod := testenv.Pod(chartNamespace, "berth-webhook-check", "missing")
	admitted, err := f.DryRun(f.T.Context(), pod)
	if f.Must(err); testenv.HasGate(admitted) {
		f.T.Error("an ordinary pod is gated in a namespace that is left out")
	}
	pod.Labels = map[string]string{"berth.sched/webhook-check": "true"}
	awaitGated(f, pod)

	for _, account := range []string{"berth-controller", "berth-test"} {
		create := func(namespace string, dryRun ...string) error {
			pod := testenv.Pod(namespace, "stored")
			_, err := chartClient(f, account).CoreV1().Pods(namespace).Create(f.T.Context(), pod, metav1.CreateOptions{DryRun: dryRun})
			return err
		}
		f.Must(create(chartNamespace, metav1.DryRunAll))
		f.Must(testenv.ContainsAll(fmt.Sprint(create(chartNamespace)), "Berth may create a pod only as a dry run"))
		f.Must(testenv.ContainsAll(fmt.Sprint(create("default", metav1.DryRunAll)), `cannot create resource "pods"`))
	}
}
