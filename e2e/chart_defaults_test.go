package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// A version, or an API group, stands in for each platform here. No kubelet runs these pods.
func TestChartDefaultsFollowOtherValuesAndThePlatform(t *testing.T) {
	t.Parallel()
	const (
		webhook, gateFlag = "kind: MutatingWebhookConfiguration", "- --gate\n"
		eks, openShift    = "--kube-version=v1.34.2-eks-abc", "--api-versions=security.openshift.io/v1"
		cache             = "--set=cacheVolume.persistentVolumeClaim.claimName=cache"
	)
	type texts = []string
	for name, c := range map[string]struct{ flags, says, lacks texts }{
		"the gate and the scheduler are on": {nil, texts{webhook, gateFlag, "command: [berth-scheduler]", "listen=:10250"}, nil},
		"the gate can be switched off":      {texts{"--set=gate.enabled=false"}, nil, texts{webhook, gateFlag, "[pods], verbs: [create]"}},
		"a dry run has no gate":             {texts{"--set=controller.dryRun=true"}, nil, texts{webhook, gateFlag}},
		"no controller has no gate":         {texts{"--set=controller.enabled=false"}, nil, texts{webhook}},
		"no replica has no gate":            {texts{"--set=controller.replicas=0"}, nil, texts{webhook, gateFlag}},
		"reused values lack the new keys": {
			texts{"--set=gate.enabled=true,gate.hostNetwork=null,gate.skipPlainPods=null,openShift=null"}, texts{webhook}, nil,
		},

		"the gate alone grants no user anything": {texts{"--set=scheduler.enabled=false"}, texts{webhook}, texts{"kind: User"}},
		"a scheduler's user can be named": {
			texts{"--set=scheduler.enabled=false,scheduler.externalUser=alice"}, texts{`kind: User, name: "alice"`}, nil,
		},

		"a drain needs no flag":             {nil, nil, texts{"emptyDir"}},
		"a downloaded guest has a volume":   {texts{"--set=guest.url=oci://registry.example.com/guest:v1"}, texts{"emptyDir"}, nil},
		"a rollout spreads the replicas":    {nil, texts{"matchLabelKeys: [pod-template-hash]"}, nil},
		"a normal start precedes the probe": {nil, texts{"initialDelaySeconds: 5"}, nil},
		"a cache is writable, and stays private": {
			texts{cache}, texts{`"fsGroup":65532,"fsGroupChangePolicy":"OnRootMismatch"`}, nil,
		},

		"EKS leaves Fargate's kubelet its port": {texts{eks}, texts{"listen=:9443", "port: 9443"}, texts{"10250"}},
		"a port that is set is kept":            {texts{eks, "--set=gate.port=10250"}, texts{"listen=:10250"}, texts{"9443"}},
		"the node's network has free ports, and needs no spare node": {
			texts{eks, "--set=gate.hostNetwork=true,scheduler.enabled=false,monitoring.services=true"},
			texts{"hostNetwork: true", "ClusterFirstWithHostNet", "listen=:10260", "listen=:10261", "maxSurge: 0"},
			texts{"10250", "8080"},
		},

		"OpenShift chooses the user and the group": {texts{openShift, cache}, texts{"verbs: [use]", "OnRootMismatch"}, texts{"65532"}},
		"OpenShift can be set, with a user and SCCs": {
			texts{"--set=openShift.enabled=true,openShift.securityContextConstraints={anyuid},podSecurityContext.runAsUser=1000"},
			texts{`resourceNames: ["anyuid"]`, `"runAsUser":1000`}, nil,
		},
		"OpenShift can be switched off": {texts{openShift, "--set=openShift.enabled=false"}, texts{"65532"}, texts{"verbs: [use]"}},
	} {
		args := slices.Concat(texts{"template", "--kube-version=1.34.0"}, c.flags, chartArgsWithDefaults(t))
		output, err := exec.CommandContext(t.Context(), "helm", args...).CombinedOutput()
		if err != nil {
			t.Errorf("%s: %s", name, output)
			continue
		}
		for _, text := range slices.Concat(c.says, c.lacks) {
			if want := slices.Contains(c.says, text); strings.Contains(string(output), text) != want {
				t.Errorf("%s: that the chart has %q should be %t", name, text, want)
			}
		}
	}
}
