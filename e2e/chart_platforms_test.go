package e2e

import (
	"context"
	"encoding/json"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/testenv"
)

// standInForOpenShift serves OpenShift's API group, and does one thing that its admission does: a pod with a fixed user is
// created or changed only by a caller who may use an SCC. Berth's own pods are held to restricted-v2, whoever creates them.
func standInForOpenShift(f *testenv.Fixture) {
	f.Must(f.InstallCRDs(f.T.Context(), standIn("security.openshift.io", "v1", "SecurityContextConstraints", false)))
	const message = "unable to validate against any security context constraint"
	name := metav1.ObjectMeta{Name: "scc-stand-in"}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name}
	policy.Spec.Validations = []admissionv1.Validation{{Message: message, Expression: `
		!object.spec.?securityContext.?runAsUser.hasValue() || request.namespace != '` + chartNamespace + `' &&
		authorizer.group('security.openshift.io').resource('securitycontextconstraints').name('kubevirt-controller').check('use').allowed()`,
	}}
	policy.Spec.MatchConstraints = &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
		RuleWithOperations: onPods(admissionv1.Create, admissionv1.Update),
	}}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name}
	binding.Spec.PolicyName, binding.Spec.ValidationActions = name.Name, []admissionv1.ValidationAction{admissionv1.Deny}
	f.Create(policy, binding)
	f.Eventually("the stand-in for OpenShift to be in force", func(ctx context.Context) error {
		_, err := f.DryRun(ctx, asKubeVirt(testenv.Pod(chartNamespace, "probe")))
		return testenv.ContainsAll(fmt.Sprint(err), message)
	})
}

func onPods(operations ...admissionv1.OperationType) admissionv1.RuleWithOperations {
	return admissionv1.RuleWithOperations{
		Operations: operations,
		Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
	}
}

// asKubeVirt gives the pod the user of KubeVirt's and CDI's pods.
func asKubeVirt(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: ptr.To[int64](107)}
	return pod
}

func checkOnOpenShift(f *testenv.Fixture) {
	own := chartDeployment(f, "berth-controller").Spec.Template
	own.Namespace, own.Name = chartNamespace, "own"
	_, err := f.DryRun(f.T.Context(), &corev1.Pod{ObjectMeta: own.ObjectMeta, Spec: own.Spec})
	f.Must(err)

	pod := asKubeVirt(testenv.Gated(testenv.Pod("default", "launcher")))
	f.Create(pod)
	f.Eventually("the gate to be lifted", func(ctx context.Context) error {
		if f.Get(pod); testenv.HasGate(pod) {
			return fmt.Errorf("%s has it", pod.Name)
		}
		return nil
	})
}

// standInForAKS does as AKS's admissions enforcer does: it adds to each namespaceSelector, unless an annotation tells it not to.
func standInForAKS(f *testenv.Fixture) {
	configuration := webhookConfiguration()
	if f.Get(configuration); configuration.Annotations["admissions.enforcer/disabled"] == "true" {
		return
	}
	for _, webhook := range configuration.Webhooks {
		webhook.NamespaceSelector.MatchExpressions = append(webhook.NamespaceSelector.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: "control-plane", Operator: metav1.LabelSelectorOpDoesNotExist})
	}
	patch, err := json.Marshal(testenv.Fields{"webhooks": configuration.Webhooks})
	f.Must(err)
	_, err = f.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Patch(f.T.Context(),
		configuration.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "admissionsenforcer"})
	f.Must(err)
}
