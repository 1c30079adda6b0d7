package testenv

import "testing"

func TestTheEnvironment(t *testing.T) {
	f := New(t, Options{})
	f.Create(Node("n1"))
	f.Create(Snapshot("default", "nightly", Volume("source", "n1")))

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
		f.Must(f.RestartAPIServer(t.Context()))
		snapshot := Snapshots.New("default", "nightly", nil)
		f.Get(snapshot)
		f.Must(f.RemoveCRDs(t.Context(), Snapshots))
		if f.Env.Get(t.Context(), snapshot) == nil {
			t.Error("the snapshot is still there")
		}
	})
}
