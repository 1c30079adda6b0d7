package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/testenv"
)

// An API server that is too old for a field drops it, and its scheduler then lacks the filter too.
func TestTheModelsKnowsTheFiltersOfLaterVersions(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	furnishBare(f, 3)
	const declared = "RestartAllContainersOnContainerExits"
	f.Patch(testenv.Node("n2"), testenv.Fields{"status": testenv.Fields{"declaredFeatures": []string{declared}}}, "status")
	f.Kubectl("create", "--validate=false", "-f", f.Path(f.WriteFile("objects.yaml", []byte(`
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: `+testenv.Driver+`}
spec: {preventPodSchedulingIfMissing: true}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: n3}
spec: {drivers: [{name: `+testenv.Driver+`, nodeID: n3}]}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: n1}
spec: {drivers: []}
`))))
	addDevices(f)

	type expectation struct{ since, before, after string }
	want := map[string]expectation{"claim": {"1.37", "n1 n2 n3", "n3"}, "device": {"1.36", "", "n1 n2 n3"}}
	f.Create(testenv.Claim("default", "data"), testenv.Pod("default", "claim", "data"), wantingDevice("default", "device"))
	if f.AtLeast("1.36") {
		pod := testenv.Pod("default", "feature")
		pod.Spec.Containers[0].RestartPolicy = ptr.To(corev1.ContainerRestartPolicyNever)
		pod.Spec.Containers[0].RestartPolicyRules = []corev1.ContainerRestartRule{{
			Action:    "RestartAllContainers",
			ExitCodes: &corev1.ContainerRestartRuleOnExitCodes{Operator: "In", Values: []int32{42}},
		}}
		f.Create(pod)
		want[pod.Name] = expectation{since: "1.36", after: "n2"}
	}

	offers := recordOffers(f, false, len(want))
	dump := f.Path(f.WriteFile("dump.json", []byte(f.Kubectl("get", "-A", "-o", "json",
		"nodes,pods,pvc,storageclasses,csidrivers,csinodes,deviceclasses"))))
	for _, args := range [][]string{{"explain", "-o", "json"}, {"explain", "-o", "json", "-f", dump}} {
		result := f.Berth(args...)
		var report parityReport
		if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || len(report.Pods) != len(want) || result.Stderr != "" {
			t.Fatalf("berth %v: %v %+v", args, err, result)
		}
		for _, pod := range report.Pods {
			nodes := want[pod.Name].before
			if f.AtLeast(want[pod.Name].since) {
				nodes = want[pod.Name].after
			}
			offered := offers["default/"+pod.Name]
			if !slices.Equal(offered, strings.Fields(nodes)) || !slices.Equal(pod.Feasible, offered) {
				t.Errorf("%s should fit %q\nscheduler: %v\nberth %v: %+v", pod.Name, nodes, offered, args, pod)
			}
		}
	}
}
