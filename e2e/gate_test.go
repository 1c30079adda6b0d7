package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

func TestTheGateOnTheStockScheduler(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{InUseProtection: true})
	f.StartScheduler(testenv.SchedulerOptions{Stock: true, Flags: []string{testenv.NoFlush}})
	release := installGate(f, false)
	release.scale(2)

	t.Run("copies are right the first time", func(t *testing.T) { checkPlacement(t, f) })
	t.Run("node annotations choose the node", func(t *testing.T) { checkAnnotations(t, f) })
	for name, group := range map[string]struct {
		storage testenv.StorageOptions
		cases   map[string]func(*repairFixture)
	}{
		"node-local":             {testenv.StorageOptions{}, gateCases},
		"deciding on the claim":  {testenv.StorageOptions{}, selectionCases},
		"with Available volumes": {testenv.StorageOptions{}, copyCases(false)},
		"choosing for a copy":    {testenv.StorageOptions{}, choiceCases},
		"zonal":                  {testenv.StorageOptions{Driver: "ebs.csi.aws.com", Layout: testenv.Zonal}, zonalGateCases},
	} {
		t.Run(name, func(t *testing.T) {
			f := f.For(t)
			f.StartStorage(group.storage)
			playAtOnce(t, f, group.cases)
		})
	}
	t.Run("beside a volume's holder", func(t *testing.T) {
		f := f.For(t)
		startAttaching(f)
		playAtOnce(t, f, holderCases)
	})
	t.Run("it can read no other Secret", func(t *testing.T) {
		awaitDenied(f.For(t), "berth-controller", "get secrets other", "list secrets", "create secrets", "delete pods",
			"update mutatingwebhookconfigurations.admissionregistration.k8s.io other")
	})
	t.Run("the certificate", func(t *testing.T) { checkCertificate(f.For(t), release) })
	t.Run("crashes lose no pod", func(t *testing.T) { checkGateCrashes(f.For(t), release) })

	// The hook must do without the controller.
	leavesNoGate := func(args ...string) {
		pod := testenv.Pod(f.NewNamespace(), "app", "missing")
		if f.Create(pod); !testenv.HasGate(pod) {
			t.Fatal("the pod was not gated")
		}
		release.killAll()
		release.helmWithHook(func() {
			if f.Get(pod); testenv.HasGate(pod) || f.Env.Get(t.Context(), webhookConfiguration()) == nil {
				t.Errorf("helm %s leaves the gate or the webhook", args[0])
			}
		}, args...)
	}
	off := testenv.Fields{"scheduler": testenv.Fields{"enabled": false}}
	leavesNoGate(append([]string{"upgrade"}, chartArgs(t, off)...)...)
	release = installGate(f, false)
	release.scale(1)
	leavesNoGate("uninstall", "berth", "--namespace", chartNamespace)
}

func webhookConfiguration() *admissionv1.MutatingWebhookConfiguration {
	return &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: webhookMeta().Name}}
}

func checkCertificate(f *testenv.Fixture, release *gateRelease) {
	secret, configuration := &corev1.Secret{ObjectMeta: webhookMeta()}, webhookConfiguration()
	f.Get(secret)
	first := string(secret.Data["tls.crt"])
	installChart(f, release.values)
	f.Get(secret)
	f.Get(configuration)
	if string(secret.Data["tls.crt"]) != first || string(configuration.Webhooks[0].ClientConfig.CABundle) != first {
		f.T.Fatal("an upgrade took back what the controller wrote")
	}

	due := testenv.Fields{"metadata": testenv.Fields{"annotations": testenv.Fields{"gate.berth.sched/renew-after": "2020-01-01T00:00:00Z"}}}
	emptied := testenv.Fields{"data": testenv.Fields{"tls.crt": "", "tls.key": "", "ca.crt": ""}}
	await := func(what string, check func() error) {
		f.Eventually(what, func(ctx context.Context) error {
			pod, err := f.DryRun(ctx, testenv.Pod("default", "probe", "missing"))
			if err != nil || !testenv.HasGate(pod) {
				return testenv.GiveUp(fmt.Errorf("a pod was missed: %v", err))
			}
			f.Get(secret)
			return check()
		})
	}
	// Each change follows at once on the renewal before it, while a replica may still serve an earlier certificate.
	for _, change := range []testenv.Fields{due, due, emptied} {
		earlier := string(secret.Data["tls.crt"])
		f.Patch(secret, change)
		await("a new certificate", func() error {
			if stored := string(secret.Data["tls.crt"]); stored == "" || stored == earlier {
				return errors.New("there is none")
			}
			return nil
		})
	}
	await("each replica to serve the last one", func() error {
		for _, replica := range release.running() {
			if servedCertificate(f, replica.webhook) != string(secret.Data["tls.crt"]) {
				return fmt.Errorf("%s does not", replica.webhook)
			}
		}
		return nil
	})
	release.killAll()
	release.scale(2)
}

// A pod that the webhook misses while both replicas are down is left to redirect.
func checkGateCrashes(f *testenv.Fixture, release *gateRelease) {
	copies := prepareCopies(f)
	crashes := map[int]func(){
		10: func() { release.leader().Kill() },
		20: func() { release.scale(2); release.killAll() },
		30: func() { release.scale(2) },
		40: func() { f.Must(f.RestartAPIServer(f.T.Context())) },
	}
	// Each pod comes first, so that a crash finds some held.
	for i, each := range copies {
		if f.Create(each.pod); i >= 3 {
			f.Create(copies[i-3].claim)
		}
		if crash := crashes[i]; crash != nil {
			crash()
		}
	}
	for _, each := range copies[len(copies)-3:] {
		f.Create(each.claim)
	}
	for _, each := range copies {
		each.check(f)
	}
	if failed := f.Kubectl("get", "events", "-A", "--field-selector=reason=GateFailed", "-o=jsonpath={..message}"); failed != "" {
		f.T.Errorf("a restart gave Warnings: %s", failed)
	}
}

var gateCases = map[string]func(*repairFixture){
	"a pod is held until its claim, class and source are there": func(s *repairFixture) {
		pod := s.startPod()
		s.awaitEvent(pod, "Normal GateHeld", "claim data is missing")
		s.Delete(s.class)
		claim := s.add(testenv.Clone(s.name, "data", "source"), nil)
		s.awaitEvent(pod, "Normal GateHeld", "StorageClass "+s.name)
		s.class.ObjectMeta = metav1.ObjectMeta{Name: s.name}
		s.Create(s.class)
		s.awaitEvent(pod, "Normal GateHeld", "waits for its source")
		if result := s.Berth("explain", "-n", s.name, pod.Name); result.ExitCode != 1 || !strings.Contains(result.Stdout, testenv.Gate) {
			s.T.Errorf("berth explain: %+v", result)
		}
		s.addSource()
		s.expectFirstTime(claim, pod)
	},
	"an ephemeral clone": func(s *repairFixture) {
		s.addSource()
		claim, pod := testenv.Clone(s.name, "app-data0", "source"), s.pod("app", nil)
		claim.Spec.StorageClassName = &s.name
		pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
			VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim.Spec},
		}}
		s.Create(preferring(pod, s.a))
		s.expectFirstTime(claim, pod)
	},
	"an annotation rule holds the pod until a node matches": func(s *repairFixture) {
		pod := selecting(s.name, "app", s.name+"=yes")
		s.Create(pod)
		s.awaitEvent(pod, "Normal GateHeld", s.name)
		s.Annotate(s.b, s.name, "yes")
		s.expectPodOn(s.b, pod)
	},
	"a restored pod is judged afresh": func(s *repairFixture) {
		s.Annotate(s.a, s.name, "yes")
		pod := selecting(s.name, "app", s.name+"=yes")
		s.Create(pod)
		s.expectPodOn(s.a, pod)
		s.Get(pod)
		s.Annotate(s.a, s.name, nil)
		s.Annotate(s.b, s.name, "yes")
		s.awaitMatch(s.b)
		pod.ObjectMeta = metav1.ObjectMeta{Namespace: s.name, Name: "restored", Annotations: pod.Annotations}
		pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{}
		s.Create(pod)
		s.expectPodOn(s.b, pod)
	},
	"a new Immediate copy is given its node": func(s *repairFixture) {
		s.addSource()
		s.replaceClass(immediate)
		claim := testenv.Clone(s.name, "data", "source")
		claim.Spec.StorageClassName = &s.name
		s.Eventually("the webhook to know the source", func(ctx context.Context) error {
			dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
			admitted, err := s.Client.CoreV1().PersistentVolumeClaims(s.name).Create(ctx, claim, dryRun)
			if err != nil {
				return err
			}
			return testenv.ContainsAll(admitted.Annotations[testenv.SelectedNode], s.b.Name)
		})
		s.CheckCopy(s.add(claim, nil), s.source)
	},
	"a new Immediate copy that an Available volume will take gets a warning": func(s *repairFixture) {
		s.replaceClass(immediate)
		spare, claim := s.availableVolume("spare", s.a, "1Gi"), testenv.Clone(s.name, "data", "source")
		claim.Spec.StorageClassName = &s.name
		s.Eventually("the warning", func(ctx context.Context) error {
			request := s.Client.CoreV1().RESTClient().Post().Namespace(s.name).Resource("persistentvolumeclaims")
			warnings := request.Param("dryRun", metav1.DryRunAll).Body(claim).Do(ctx).Warnings()
			return testenv.ContainsAll(fmt.Sprint(warnings), "will be bound to the existing volume "+spare.Name)
		})
	},
	"pods that need no gate pass untouched": func(s *repairFixture) {
		s.clone(nil)
		s.add(testenv.Claim(s.name, "empty"), nil)
		daemon, own := s.pod("daemon", nil), s.pod("own", nil)
		daemon.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "a", UID: "a"}}
		own.Labels = map[string]string{"app.kubernetes.io/name": "berth"}
		for _, pod := range []*corev1.Pod{
			testenv.Pod(s.name, "plain"), testenv.Pod(s.name, "bound", "source"), testenv.Pod(s.name, "no-source", "empty"),
			s.pod("pinned", s.a), daemon, own, testenv.Pod("kube-system", "system", "data"),
		} {
			// The webhook gates a pod that it cannot judge within a second.
			s.Eventually(pod.Name+" to pass untouched", func(ctx context.Context) error {
				admitted, err := s.DryRun(ctx, pod)
				if err == nil && (testenv.HasGate(admitted) || admitted.Spec.Affinity != nil) {
					return fmt.Errorf("%s was changed", pod.Name)
				}
				return err
			})
		}
	},
}

var zonalGateCases = map[string]func(*repairFixture){
	"a zone with no node is written as a label, for an autoscaler": func(s *repairFixture) {
		s.Delete(s.b)
		claim, pod := s.clone(nil), s.startPod()
		s.awaitEvent(pod, "Normal GateLifted", "required "+corev1.LabelTopologyZone+"="+zoneOf(s.b))
		s.expectCopyOn(s.addNodeBeside(s.b), claim, pod)
	},
}

func (s *repairFixture) expectFirstTime(claim *corev1.PersistentVolumeClaim, pod *corev1.Pod) {
	s.T.Helper()
	s.expectCopyOn(s.b, claim, pod)
	expectCallsOnlyIn(s.Fixture, claim, s.b.Name)
}

// awaitMatch returns once the leader has seen the fixture's annotation on the node.
func (s *repairFixture) awaitMatch(node *corev1.Node) {
	witness := selecting(s.name, "witness", s.name+"=yes")
	witness.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node.Name}
	s.Create(witness)
	s.expectPodOn(node, witness)
}
