package testenv

import (
	"encoding/json"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Karpenter's custom resources.
var (
	NodePools   = CRD{schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodePool"}, false}
	NodeClaims  = CRD{schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodeClaim"}, false}
	nodeClasses = CRD{schema.GroupVersionKind{Group: "karpenter.kwok.sh", Version: "v1alpha1", Kind: "KWOKNodeClass"}, false}
)

// NodeClassRef is what a NodePool's template must have as its nodeClassRef.
var NodeClassRef = Fields{"group": nodeClasses.Group, "kind": nodeClasses.Kind, "name": "default"}

// OnDemand is true of every InstanceType. A NodePool must require it, or consolidation asks for a spot machine, and the kwok
// provider panics for want of one.
var OnDemand = corev1.NodeSelectorRequirement{
	Key: "karpenter.sh/capacity-type", Operator: corev1.NodeSelectorOpIn, Values: []string{"on-demand"},
}

// InstanceType is a kind of machine that Karpenter can launch.
type InstanceType struct {
	Name string
	CPUs int
	// Prices has the price in each zone that offers it.
	Prices map[string]float64
}

// StartKarpenter runs the real Karpenter with its kwok provider, which launches a machine by creating its Node. The test must
// do the kubelet's part. Karpenter listens on every address, so this refuses to run outside InLoopbackNamespace.
func (f *Fixture) StartKarpenter(types ...InstanceType) *Process {
	f.T.Helper()
	f.Must(checkOnlyLoopback())
	f.Must(f.InstallReleasedCRDs(f.T.Context(), NodePools.Group))
	f.Must(f.InstallReleasedCRDs(f.T.Context(), nodeClasses.Group))
	f.Create(nodeClasses.New("", "default", Fields{"spec": Fields{}}))

	var described []Fields
	for _, each := range types {
		described = append(described, each.describe())
	}
	text, err := json.Marshal(described)
	f.Must(err)
	ports, err := FreePorts(2)
	f.Must(err)
	process := f.Run(Command{Program: "karpenter", Args: []string{
		"--instance-types-file-path=" + f.Path(f.WriteFile("instance-types.json", text)),
		"--health-probe-port=" + strconv.Itoa(ports[0]),
		"--metrics-port=" + strconv.Itoa(ports[1]),
		"--disable-leader-election=true",
		"--disable-cluster-state-observability=true",
		// A node that a pod is expected on is not disrupted for twice this time, and for at least 10 seconds.
		"--batch-max-duration=2s",
	}})
	f.Must(process.WaitForURL(f.T.Context(), "http://"+Address(ports[0])+"/readyz"))
	return process
}

// describe gives an entry of the kwok provider's file of instance types.
func (i InstanceType) describe() Fields {
	var offerings []Fields
	for zone, price := range i.Prices {
		offerings = append(offerings, Fields{"Price": price, "Requirements": []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}},
			OnDemand,
		}})
	}
	return Fields{
		"name": i.Name, "architecture": "amd64", "operatingSystems": []string{"linux"}, "offerings": offerings,
		"resources": Fields{"cpu": strconv.Itoa(i.CPUs), "memory": "16Gi"},
	}
}
