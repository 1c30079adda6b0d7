package e2e

import (
	"fmt"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
)

// cluster-autoscaler cannot be built for the tests. The cases therefore also check what it goes by: which pods are gated,
// what their affinity names, and its mark on a node.
func TestKarpenter(t *testing.T) {
	t.Parallel()
	testenv.InLoopbackNamespace(t, func(t *testing.T) {
		f := testenv.New(t, testenv.Options{InUseProtection: true})
		local, ebs, cinder := f.For(t), f.For(t), f.For(t)
		local.StartStorage(testenv.StorageOptions{})
		ebs.StartStorage(testenv.StorageOptions{Driver: "ebs.csi.aws.com", Layout: testenv.Zonal})
		cinder.StartStorage(testenv.StorageOptions{Driver: "cinder.csi.openstack.org", Layout: testenv.Zonal})
		f.Must(cinder.Storage.UseTopologyKey("topology.cinder.csi.openstack.org/zone"))

		f.Run(testenv.Command{Program: "kube-controller-manager", Args: []string{
			"--kubeconfig=" + f.Kubeconfig, "--secure-port=0", "--leader-elect=false", "--controllers=replicaset",
		}})
		f.StartScheduler(testenv.SchedulerOptions{Stock: true})
		f.StartScheduler(testenv.SchedulerOptions{Name: "berth"})
		installGate(f, false).scale(1)
		f.StartKarpenter(instanceTypes()...)
		machines{f.Env, local.Storage, []*testenv.Storage{ebs.Storage, cinder.Storage}}.run(f)

		var running subtests
		for storage, cases := range map[*testenv.Fixture]map[string]func(*poolFixture){
			local: localPoolCases, ebs: zonalPoolCases, cinder: unknownKeyPoolCases,
		} {
			for name, play := range cases {
				running.start(t, name, func(t *testing.T) { play(newPoolFixture(storage.For(t))) })
			}
		}
		running.Wait()
	})
}

var zonalPoolCases = map[string]func(*poolFixture){
	"a full zone gets one node": func(s *poolFixture) {
		s.launch(cheapZone, smallMachine)
		s.fill(s.launch(dearZone, smallMachine))
		claim, pod := s.cloneFrom(dearZone), requestingCPU(s.pod("app", nil), "1")
		s.Create(pod)
		if required := s.awaitRequirements(pod); len(required) > 0 {
			s.T.Errorf("the pod requires %v, though its volume says where it belongs", required)
		}
		s.expectCopyIn(dearZone, claim, pod)
		s.expectNodeCount(3)
	},
	"an empty zone gets a node for a pod of berth-scheduler": func(s *poolFixture) {
		s.launch(cheapZone, smallMachine)
		claim, pod := s.cloneFrom(emptyZoneForBerthsPod), s.pod("app", nil)
		pod.Spec.SchedulerName = "berth"
		s.Create(pod)
		s.expectCopyIn(emptyZoneForBerthsPod, claim, pod)
		s.expectNodeCount(2)
	},
	"a held pod gets no node until its source is there": func(s *poolFixture) {
		claim, pod := s.add(testenv.Clone(s.name, "data", "source"), nil), s.startPod()
		s.awaitEvent(pod, "Normal GateHeld", "waits for its source")
		s.expectNodeCount(0)
		s.expectStillGated(pod)

		s.source = s.add(testenv.Claim(s.name, "source"), nil)
		s.Must(s.Storage.Import(s.T.Context(), s.source, dearZone))
		s.expectCopyIn(dearZone, claim, pod)
		s.expectNodeCount(1)
	},
}

// Karpenter does not know this driver's zone key, and launches no node for a pod that requires it.
var unknownKeyPoolCases = map[string]func(*poolFixture){
	"an empty zone gets one node": func(s *poolFixture) {
		s.launch(cheapZone, smallMachine)
		claim, pod := s.cloneFrom(emptyZone), s.startPod()
		want := testenv.LabelIn(corev1.LabelTopologyZone, emptyZone).NodeSelectorTerms[0].MatchExpressions
		if required := s.awaitRequirements(pod); !reflect.DeepEqual(required, want) {
			s.T.Fatalf("the pod requires %v, not %v", required, want)
		}
		s.expectCopyIn(emptyZone, claim, pod)
		s.expectNodeCount(2)
	},
}

// In these cases a node is draining if it has the annotation that is named after the fixture.
var localPoolCases = map[string]func(*poolFixture){
	"a full node gets no neighbour, and no volume": func(s *poolFixture) {
		s.b = s.launch(cheapZone, smallMachine)
		claim, pod, filler := s.waitForRoomOnB()
		s.awaitEvent(pod, "Normal GateHeld")
		s.expectNodeCount(1)
		s.expectStillGated(pod)
		s.expectNoVolumeFor(claim)

		s.Delete(filler)
		s.expectCopyIn(s.b.Labels[testenv.TopologyKey], claim, pod)
	},
	"a node that is rejected for good gets a neighbour": func(s *poolFixture) {
		rejected := s.launch(cheapZone, smallMachine)
		claim := s.add(testenv.Annotated(testenv.Claim(s.name, "data"), testenv.RejectedNodes, fmt.Sprintf("[%q]", rejected.Name)), nil)
		pod := s.startPod()
		s.awaitLabel(rejected, s.awaitRuleLabel(pod), "fails")
		if node := s.WaitScheduled(pod); node == rejected.Name {
			s.T.Fatal("the pod is on the rejected node")
		}
		s.WaitBound(claim)
		s.expectNodeCount(2)
	},
	"a pod that needs an annotation gets no node, and takes one that comes": func(s *poolFixture) {
		pod := s.rulePod("app", s.name+"=yes")
		s.Create(pod)
		s.awaitEvent(pod, "Normal GateHeld", s.name)
		s.expectNodeCount(0)
		s.expectStillGated(pod)

		node := s.launch(cheapZone, smallMachine)
		s.Annotate(node, s.name, "yes")
		s.expectPodOn(node, pod)
	},
	"an annotation rule through scale-up and drift": func(s *poolFixture) {
		draining := s.launchDraining()
		s.replicate(s.rulePod("app", "!"+s.name))
		pod := s.awaitReplica()
		s.awaitLabel(draining, s.awaitRuleLabel(pod), "fails")
		first := s.awaitNodeOf(pod)
		if first.Name == draining.Name {
			s.T.Fatal("the pod is on the draining node")
		}
		s.expectNodeCount(2)

		s.drift()
		s.awaitRemoved(first)
		if second := s.awaitNodeOf(s.awaitReplica()); second.Labels[generationLabel] == firstGeneration {
			s.T.Fatalf("the new pod is on the old node %s", second.Name)
		}
		s.expectNodeCount(2)
	},
	"an annotation rule through consolidation": func(s *poolFixture) {
		draining, large := s.launchDraining(), s.launch(cheapZone, largeMachine)
		s.replicate(s.rulePod("app", "!"+s.name))
		s.expectPodOn(large, s.awaitReplica())

		s.consolidate()
		s.awaitRemoved(large)
		node := s.awaitNodeOf(s.awaitReplica())
		if node.Name == draining.Name || node.Labels[corev1.LabelInstanceTypeStable] != smallMachine {
			s.T.Fatalf("the new pod is on %s, with the labels %v", node.Name, node.Labels)
		}
		s.expectNodeCount(2)
	},
	"the node with the only snapshot stays while a restore waits": func(s *poolFixture) {
		s.b = s.launch(cheapZone, smallMachine)
		idle := s.launch(dearZone, smallMachine)
		s.addSource()
		s.ReadySnapshot(s.source, "nightly")
		claim, pod := s.add(testenv.Restore(s.name, "data", "nightly"), nil), s.pod("app", nil)
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/quota"}}
		s.Create(pod)
		s.awaitProtected(s.b)

		// Both nodes are empty and b is the older, so without its mark Karpenter would remove b no later than the other.
		s.consolidate()
		s.awaitRemoved(idle)
		if s.Get(s.b); s.b.DeletionTimestamp != nil || len(s.b.Spec.Taints) > 0 {
			s.T.Fatalf("Karpenter is removing the snapshot's node: %s", s.eventsOf(s.T.Context(), s.b))
		}

		s.Patch(pod, testenv.Fields{"spec": testenv.Fields{"schedulingGates": []corev1.PodSchedulingGate{{Name: testenv.Gate}}}})
		s.expectCopyIn(s.b.Labels[testenv.TopologyKey], claim, pod)
		s.Delete(pod)
		s.awaitRemoved(s.b)
	},
}
