package e2e

import (
	"context"
	"slices"
	"strings"

	"berth.sched/e2e/testenv"
)

// controllerReplica is a running `berth controller`.
type controllerReplica struct{ *testenv.Controller }

// launchController starts one with a short grace and few limits. Each flag, as --name=value, replaces its default.
func launchController(f *testenv.Fixture, flags ...string) *controllerReplica {
	args := slices.Clone(flags)
	defaults := map[string]string{"--kubeconfig=": f.Kubeconfig, "--grace=": "1s", "--writes-per-second=": "200"}
	for name, value := range defaults {
		if !strings.Contains(strings.Join(flags, " "), name) {
			args = append(args, name+value)
		}
	}
	controller, err := f.LaunchController(args...)
	f.Must(err)
	f.T.Cleanup(controller.Kill)
	return &controllerReplica{controller}
}

// startController starts one without an election, and waits until it has read the cluster.
func startController(f *testenv.Fixture, flags ...string) *controllerReplica {
	f.T.Helper()
	c := launchController(f, append(flags, "--leader-elect=false")...)
	f.Must(c.WaitForURL(f.T.Context(), c.URL+"/readyz"))
	return c
}

func (c *controllerReplica) awaitLog(f *testenv.Fixture, texts ...string) {
	f.T.Helper()
	f.Eventually("the controller's log", func(context.Context) error { return testenv.ContainsAll(c.Log(), texts...) })
}

func (c *controllerReplica) metric(f *testenv.Fixture, name string, labels ...string) float64 {
	f.T.Helper()
	metrics, err := f.Env.Metrics(f.T.Context(), c.URL+"/metrics")
	f.Must(err)
	return metrics.Sum("berth_controller_"+name, labels...)
}

// controllerRights makes a user with exactly the rights that the manual lists, and returns its kubeconfig.
func controllerRights(f *testenv.Fixture, user string) string {
	kubeconfig := readerRights(f, user, "list watch", "")
	f.Must(f.Grant(f.T.Context(), user,
		testenv.Rule("", "persistentvolumeclaims persistentvolumes", "patch"),
		testenv.Rule("", "events", "create patch"),
		testenv.Rule("snapshot.storage.k8s.io", "volumesnapshotcontents", "patch"),
		testenv.Rule("coordination.k8s.io", "leases", "get create update"),
	))
	return kubeconfig
}

// readerRights makes a user who can read what Berth reads, except the resource named, and returns its kubeconfig.
func readerRights(f *testenv.Fixture, user, verbs, except string) string {
	kubeconfig := f.Path(f.UserKubeconfig(f.T.Context(), user))
	for group, resources := range map[string]string{
		"":                          "nodes pods persistentvolumeclaims persistentvolumes events namespaces",
		"resource.k8s.io":           "deviceclasses",
		"storage.k8s.io":            "storageclasses csidrivers csistoragecapacities csinodes volumeattachments",
		"coordination.k8s.io":       "leases",
		"snapshot.storage.k8s.io":   "volumesnapshots volumesnapshotcontents volumesnapshotclasses",
		"gateway.networking.k8s.io": "referencegrants",
	} {
		rule := testenv.Rule(group, resources, verbs)
		rule.Resources = slices.DeleteFunc(rule.Resources, func(name string) bool { return name == except })
		if len(rule.Resources) > 0 {
			f.Must(f.Grant(f.T.Context(), user, rule))
		}
	}
	return kubeconfig
}
