package testenv

import (
	"context"
	"errors"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Controller is a running `berth controller`.
type Controller struct {
	*Process
	// URL serves /metrics and /readyz.
	URL string
}

// StartController runs one as the administrator and without an election, and waits until it is ready.
func (e *Env) StartController(ctx context.Context, flags ...string) (*Controller, error) {
	program, distErr := Dist("berth")
	ports, err := FreePorts(1)
	if err := errors.Join(distErr, err); err != nil {
		return nil, err
	}
	address := Address(ports[0])
	args := []string{"controller", "--kubeconfig=" + e.Kubeconfig, "--leader-elect=false", "--listen=" + address}
	process, err := e.Run(Command{Program: program, Args: append(args, flags...)})
	if err != nil {
		return nil, err
	}
	return &Controller{process, "http://" + address}, process.WaitForURL(ctx, "http://"+address+"/readyz")
}

// StartGate is StartController with the gate, and with a webhook that is called for every pod and claim.
func (e *Env) StartGate(ctx context.Context, flags ...string) (*Controller, error) {
	ports, err := FreePorts(1)
	if err != nil {
		return nil, err
	}
	address := Address(ports[0])
	configuration := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: named("", "berth-webhook")}
	configuration.Webhooks = []admissionv1.MutatingWebhook{{
		Name:         "gate.berth.sched",
		ClientConfig: admissionv1.WebhookClientConfig{URL: ptr.To("https://" + address + "/mutate")},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule: admissionv1.Rule{
				APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods", "persistentvolumeclaims"},
			},
		}},
		FailurePolicy: ptr.To(admissionv1.Ignore), SideEffects: ptr.To(admissionv1.SideEffectClassNone),
		AdmissionReviewVersions: []string{"v1"},
	}}
	if err := e.Create(ctx, configuration); err != nil {
		return nil, err
	}
	controller, err := e.StartController(ctx, append(flags, "--gate", "--webhook-listen="+address)...)
	if err != nil {
		return nil, err
	}
	return controller, e.WaitGating(ctx, true)
}

// WaitGating waits until the API server gates a pod whose claim is missing, or no longer does.
func (e *Env) WaitGating(ctx context.Context, want bool) error {
	return Eventually(ctx, "the webhook to take effect", func(ctx context.Context) error {
		dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		pod, err := e.Client.CoreV1().Pods("default").Create(ctx, Pod("default", "probe", "missing"), dryRun)
		if err == nil && HasGate(pod) != want {
			return errors.New("it has not")
		}
		return err
	})
}
