package watch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"berth.sched/e2e/testenv"
	"berth.sched/scheduler/internal/guest"
)

var (
	byHandle = guest.Index{Name: "handle", Fields: [][]string{
		{"spec", "csi", "driver"}, {"spec", "csi", "volumeHandle"},
	}}
	volumes = guest.Resource{Name: "persistentvolumes", Version: "v1", Indexes: []guest.Index{byHandle}}

	widgetCRD = func() testenv.CRD {
		crd := testenv.Snapshots
		crd.Group, crd.Kind = "example.com", "Widget"
		return crd
	}()
	// The cluster serves v1 only.
	widgets = guest.Resource{Name: "widgets.example.com", Version: "v9", Indexes: []guest.Index{
		{Name: "colour", Fields: [][]string{{"spec", "colour"}}},
	}}
)

func widget(name, colour string) testenv.Object {
	return widgetCRD.New("default", name, testenv.Fields{"spec": testenv.Fields{"colour": colour}})
}

// heard is a listener that keeps a line for each call.
type heard struct {
	mutex sync.Mutex
	lines []string
}

func (h *heard) Changed(event guest.Event, describe func() guest.Change) {
	c := describe()
	h.note(fmt.Sprint(event.Action, " ", c.Name, " ", c.Keys))
}

func (h *heard) Reset() { h.note("reset") }

func (h *heard) note(line string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.lines = append(h.lines, line)
}

// await waits for a line, and drops it and all before it.
func (h *heard) await(f *testenv.Fixture, line string) {
	f.T.Helper()
	f.Eventually(line, func(context.Context) error {
		h.mutex.Lock()
		defer h.mutex.Unlock()
		at := slices.Index(h.lines, line)
		if at < 0 {
			return fmt.Errorf("heard %q", h.lines)
		}
		h.lines = h.lines[at+1:]
		return nil
	})
}

type failingLists struct{ http.RoundTripper }

func (f failingLists) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, "/widgets") {
		return nil, errors.New("broken")
	}
	return f.RoundTripper.RoundTrip(request)
}

func watching(f *testenv.Fixture, config *rest.Config, declared ...guest.Resource) (*Cluster, *heard) {
	ctx, factory, listener := f.T.Context(), informers.NewSharedInformerFactory(f.Client, 0), &heard{}
	api, err := NewAPI(config, factory)
	f.Must(err)
	api.retry = 100 * time.Millisecond
	cluster, err := api.Watch(ctx, declared, listener)
	f.Must(err)
	f.T.Cleanup(cluster.Close)
	if _, _, err := cluster.NodesWithLabel("a", "b", 1); err == nil {
		f.T.Error("a cache that has not synced gave an answer")
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	if !cluster.WaitUntilSettled(ctx, testenv.Timeout) {
		f.T.Fatal("the resources did not settle")
	}
	return cluster, listener
}

func TestAgainstAnAPIServer(t *testing.T) {
	shared := testenv.New(t, testenv.Options{NoCRDs: true})

	t.Run("a shared resource is found by name and by its fields", func(t *testing.T) {
		f := shared.For(t)
		cluster, listener := watching(f, f.Config, volumes)
		f.Create(testenv.Volume("a", "n1"), testenv.Volume("b", "n1"))
		listener.await(f, "add b [{handle [hostpath.csi.k8s.io n1/b]}]")

		found, err := cluster.Find(volumes.Name, "handle", []string{testenv.Driver, "n1/b"})
		f.Must(err)
		named, err := cluster.Get(volumes.Name, "", "b")
		f.Must(err)
		if len(found) != 1 || !strings.Contains(string(found[0]), `"name":"b"`) {
			t.Errorf("found %s", found)
		}
		if named == nil || strings.Contains(string(named), "managedFields") {
			t.Errorf("got %s", named)
		}
		cached, _, _ := cluster.api.shared[volumes.Name].GetStore().GetByKey("b")
		if cached.(*v1.PersistentVolume).ManagedFields == nil {
			t.Error("the scheduler's own copy was changed")
		}
		// A reload or a second profile declares the same index.
		again, err := cluster.api.Watch(t.Context(), []guest.Resource{volumes}, listener)
		f.Must(err)
		again.Close()
	})

	t.Run("nodes are found by any number of labels", func(t *testing.T) {
		f := shared.For(t)
		for _, node := range testenv.Nodes(3) {
			for i := range 2 * maxIndexedLabels {
				node.GetLabels()[fmt.Sprint("key", i)] = fmt.Sprint(node.GetName() == "n2")
			}
			f.Create(node)
		}
		cluster, _ := watching(f, f.Config)
		for i := range 2 * maxIndexedLabels {
			key := fmt.Sprint("key", i)
			if names, few, err := cluster.NodesWithLabel(key, "true", 1); !few || !slices.Equal(names, []string{"n2"}) {
				t.Errorf("%s: got %v, %v", key, names, err)
			}
			if names, few, _ := cluster.NodesWithLabel(key, "false", 1); few {
				t.Errorf("%s: got %v, which is over the limit", key, names)
			}
		}
		if got := len(cluster.api.nodes.informer.GetIndexer().GetIndexers()); got > maxIndexedLabels+1 {
			t.Errorf("the nodes have %d indexes", got)
		}
	})

	t.Run("a CRD comes, in another version, and goes and comes again", func(t *testing.T) {
		f := shared.For(t)
		cluster, listener := watching(f, f.Config, widgets)
		for range 2 {
			listener.await(f, "reset")
			if object, err := cluster.Get(widgets.Name, "default", "w"); object != nil || err != nil {
				t.Fatalf("with no CRD, got %s, %v", object, err)
			}
			f.Must(f.InstallCRDs(t.Context(), widgetCRD))
			listener.await(f, "reset")
			object := widget("w", "red")
			f.Create(object)
			f.Patch(object, testenv.Fields{"spec": testenv.Fields{"colour": "blue"}})
			listener.await(f, "update w [{colour [red]} {colour [blue]}]")
			found, err := cluster.Find(widgets.Name, "colour", []string{"blue"})
			if len(found) != 1 || strings.Contains(string(found[0]), "managedFields") {
				t.Errorf("found %s, %v", found, err)
			}
			if object, _ := cluster.Get(widgets.Name, "", "default/w"); object != nil {
				t.Error("a name reached into a namespace")
			}
			f.Must(f.RemoveCRDs(t.Context(), widgetCRD))
		}
	})

	t.Run("a resource is unreadable until it may be both listed and watched", func(t *testing.T) {
		f, ctx := shared.For(t), t.Context()
		f.Must(f.InstallCRDs(ctx, widgetCRD))
		f.Create(widget("w", "red"))
		config, err := clientcmd.BuildConfigFromFlags("", f.Path(f.UserKubeconfig(ctx, "limited")))
		f.Must(err)
		f.Must(f.Grant(ctx, "limited", testenv.Rule("example.com", "widgets", "list")))
		cluster, listener := watching(f, config, widgets)
		if _, err := cluster.Get(widgets.Name, "default", "w"); !errors.Is(err, errForbidden) {
			t.Fatalf("got %v", err)
		}
		f.Must(f.Grant(ctx, "limited", testenv.Rule("example.com", "widgets", "watch")))
		listener.await(f, "reset")
		if object, err := cluster.Get(widgets.Name, "default", "w"); object == nil {
			t.Errorf("got no object, and %v", err)
		}
	})

	t.Run("a resource that arrives and cannot be listed is no longer missing", func(t *testing.T) {
		f, ctx := shared.For(t), t.Context()
		f.Must(f.RemoveCRDs(ctx, widgetCRD))
		config := rest.CopyConfig(f.Config)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return failingLists{next} })
		cluster, _ := watching(f, config, widgets)
		f.Must(f.InstallCRDs(ctx, widgetCRD))
		f.Eventually("an error", func(context.Context) error {
			_, err := cluster.Get(widgets.Name, "default", "w")
			return testenv.ContainsAll(fmt.Sprint(err), "has not listed widgets.example.com", "broken")
		})
		f.Must(f.RemoveCRDs(ctx, widgetCRD))
		f.Eventually("it to be absent again", func(context.Context) error {
			_, err := cluster.Get(widgets.Name, "default", "w")
			return err
		})
	})

	t.Run("a synced cache serves through an outage and then catches up", func(t *testing.T) {
		f, ctx := shared.For(t), t.Context()
		configMaps := guest.Resource{Name: "configmaps", Version: "v1"}
		before, after := &v1.ConfigMap{}, &v1.ConfigMap{}
		before.Namespace, before.Name, after.Namespace, after.Name = "default", "before", "default", "after"
		f.Create(before)
		cluster, _ := watching(f, f.Config, configMaps)
		f.StopAPIServer()
		if object, err := cluster.Get(configMaps.Name, "default", "before"); object == nil {
			t.Errorf("got no object, and %v", err)
		}
		f.Must(f.StartAPIServer(ctx))
		f.Create(after)
		f.Eventually("the new object", func(context.Context) error {
			object, _ := cluster.Get(configMaps.Name, "default", "after")
			return testenv.ContainsAll(string(object), "after")
		})
	})
}

func TestAReListIsReportedAsWhatHappened(t *testing.T) {
	listener, informer := &heard{}, cache.NewSharedIndexInformer(nil, nil, 0, nil)
	r := &resource{listener: listener}
	r.view.Store(&view{informer: informer})
	object := func(uid types.UID, version string) *record {
		kept := &record{}
		kept.Name, kept.UID, kept.ResourceVersion = "w", uid, version
		return kept
	}
	handler := r.handler(informer)
	handler.OnUpdate(object("a", "1"), object("a", "1"))
	handler.OnUpdate(object("a", "1"), object("b", "5"))
	handler.OnDelete(cache.DeletedFinalStateUnknown{Key: "w", Obj: object("b", "5")})
	if want := []string{"delete w []", "add w []", "delete w []"}; !slices.Equal(listener.lines, want) {
		t.Errorf("heard %q", listener.lines)
	}
}

func TestAKeyIsTheSameForTypedAndUntypedObjects(t *testing.T) {
	paths := map[string]string{
		"spec.csi.driver":       testenv.Driver,
		"spec.capacity.storage": "1Gi",
		"status.phase":          "Available",
		"spec.claimRef.name":    "",
		"spec.accessModes":      "",
		"metadata.name.deeper":  "",
		"no.such.field":         "",
	}
	typed := testenv.Volume("v", "n1")
	untyped, err := testenv.Manifest(typed)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range paths {
		index := index{Index: guest.Index{Fields: [][]string{strings.Split(path, ".")}}}
		for _, object := range []any{typed, untyped} {
			if got := index.key(object); !reflect.DeepEqual(got, []string{want}) {
				t.Errorf("%s of a %T: got %q, want %q", path, object, got, want)
			}
		}
	}
	if joinKey([]string{"a", "b"}) == joinKey([]string{"ab", ""}) {
		t.Error("two keys have run together")
	}
}
