package testenv

import (
	"context"
	"errors"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"
)

// WebhookName is that of the configuration that StartGate creates.
const WebhookName = "berth-webhook"

// Controller is a running `berth controller`.
type Controller struct {
	*Process
	// URL serves /metrics and /readyz.
	URL string
}

// LaunchController runs one with these flags, on a free port.
func (e *Env) LaunchController(flags ...string) (*Controller, error) {
	program, distErr := Dist("berth")
	ports, err := FreePorts(1)
	if err := errors.Join(distErr, err); err != nil {
		return nil, err
	}
	address := Address(ports[0])
	process, err := e.Run(Command{Program: program, Args: append([]string{"controller", "--listen=" + address}, flags...)})
	return &Controller{process, "http://" + address}, err
}

// StartController runs one as the administrator and without an election, and waits until it is ready.
func (e *Env) StartController(ctx context.Context, flags ...string) (*Controller, error) {
	controller, err := e.LaunchController(append(flags, "--kubeconfig="+e.Kubeconfig, "--leader-elect=false")...)
	if err != nil {
		return nil, err
	}
	return controller, controller.WaitForURL(ctx, controller.URL+"/readyz")
}

// StartGate is StartController with the gate, and with a webhook that is called for every pod and claim.
func (e *Env) StartGate(ctx context.Context, flags ...string) (*Controller, error) {
	ports, err := FreePorts(1)
	if err != nil {
		return nil, err
	}
	address := Address(ports[0])
	configuration := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: named("", WebhookName)}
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
		pod, err := e.DryRun(ctx, Pod("default", "probe", "missing"))
		if err == nil && HasGate(pod) != want {
			return errors.New("it has not")
		}
		return err
	})
}
