package testenv

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// Other tests take the provisioner's word on placement, so it is checked here against the stock scheduler.
func TestTheEnvironment(t *testing.T) {
	f := New(t, Options{})
	f.Create(append(Nodes(2), Class())...)
	provisioner := f.StartProvisioner(nil)
	scheduler := f.StartScheduler(SchedulerOptions{Stock: true})
	volume, source := BoundClaim("default", "source", "n1")
	f.Create(volume, source)
	f.Create(Snapshot("default", "nightly", volume))

	t.Run("a copy is made on its source's node", func(t *testing.T) {
		f := f.For(t)
		pod := Pod("default", "app", "clone", "restore")
		pod.Spec.NodeSelector = map[string]string{TopologyKey: "n1"}
		f.Create(Clone("default", "clone", "source"), Restore("default", "restore", "nightly"), pod)
		f.WaitScheduled(pod)
		f.Eventually("the attempt to be counted", func(context.Context) error {
			if f.Metrics(scheduler).Attempts() == 0 {
				return fmt.Errorf("no attempts")
			}
			return nil
		})
	})

	t.Run("each failure has its Event", func(t *testing.T) {
		for name, test := range map[string]struct {
			claim  *corev1.PersistentVolumeClaim
			policy Outcome
			event  string
		}{
			"far-clone":   {Clone("default", "", "source"), Succeed, "code = NotFound"},
			"far-restore": {Restore("default", "", "nightly"), Succeed, "code = NotFound"},
			"no-source":   {Clone("default", "", "absent"), Succeed, `"absent" not found`},
			"final":       {Claim("default", ""), FailFinally, "code = Internal"},
			"slow":        {Claim("default", ""), TimeOut, "code = DeadlineExceeded"},
			"hanging":     {Claim("default", ""), Hang, "is provisioning volume"},
			"full":        {Claim("default", ""), HandBack, "code = ResourceExhausted"},
		} {
			f := f.For(t)
			provisioner.SetPolicy(Always(test.policy))
			test.claim.Name = name
			f.Create(Annotated(test.claim, SelectedNode, "n2"))
			f.Eventually("the Event of "+name, func(context.Context) error {
				f.Get(test.claim)
				if kept := test.claim.Annotations[SelectedNode] != ""; kept == (test.policy == HandBack) {
					return fmt.Errorf("the claim's annotations are %v", test.claim.Annotations)
				}
				return ContainsAll(f.Kubectl("get", "events", "--field-selector=involvedObject.name="+name), test.event)
			})
			f.Delete(test.claim)
		}
	})

	t.Run("a user has only the rights that were granted", func(t *testing.T) {
		f := f.For(t)
		list := Command{Program: "kubectl", Args: []string{
			"get", "nodes", "--kubeconfig", f.Path(f.UserKubeconfig(t.Context(), "reader")),
		}}
		f.Must(ContainsAll(f.Exec(list).Stderr, "Forbidden"))
		f.Must(f.Grant(t.Context(), "reader", Rule("", "nodes", "list")))
		f.Must(ContainsAll(f.Exec(list).Stdout, "n1"))
	})

	t.Run("objects outlive the API server, but not their CRD", func(t *testing.T) {
		f := f.For(t)
		provisioner.Stop()
		f.Must(f.RestartAPIServer(t.Context()))
		snapshot := Snapshots.New("default", "nightly", nil)
		f.Get(snapshot)
		f.Must(f.RemoveCRDs(t.Context(), Snapshots))
		if f.Env.Get(t.Context(), snapshot) == nil {
			t.Error("the snapshot is still there")
		}
	})
}
