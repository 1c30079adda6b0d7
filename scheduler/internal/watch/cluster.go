// Package watch keeps the objects that a guest declares, answers its look-ups and reports changes.
//
// Look-ups take no lock of this package: each resource's view is swapped whole, and the informers' stores guard
// themselves. The one mutex, in nodeLabels, only counts the indexes that have been added.
package watch

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"berth.sched/scheduler/internal/guest"
)

// sharedResources are watched by every stock scheduler, at v1. A second copy would only cost memory.
var sharedResources = []string{
	guest.Nodes,
	guest.Pods,
	"namespaces",
	"persistentvolumeclaims",
	"persistentvolumes",
	"csidrivers.storage.k8s.io",
	"csinodes.storage.k8s.io",
	"csistoragecapacities.storage.k8s.io",
	"storageclasses.storage.k8s.io",
	"volumeattachments.storage.k8s.io",
}

// API is the way to a cluster. It outlives the guests that use it.
type API struct {
	shared    map[string]cache.SharedIndexInformer
	nodes     *nodeLabels
	dynamic   dynamic.Interface
	discovery rest.Interface
	// retry is how often a resource that is absent or forbidden is tried again.
	retry time.Duration
}

// NewAPI must be called before the factory starts.
func NewAPI(config *rest.Config, factory informers.SharedInformerFactory) (*API, error) {
	api := &API{shared: map[string]cache.SharedIndexInformer{}, retry: 5 * time.Second}
	for _, name := range sharedResources {
		informer, err := factory.ForResource(schema.ParseGroupResource(name).WithVersion("v1"))
		if err != nil {
			return nil, err
		}
		api.shared[name] = informer.Informer()
	}
	api.nodes = &nodeLabels{informer: api.shared[guest.Nodes]}
	if err := ensureIndex(api.shared[guest.Pods], byClaim, claimsOfPlacedPod); err != nil {
		return nil, err
	}
	discoveryClient, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	api.discovery = discoveryClient.RESTClient()
	api.dynamic, err = dynamic.NewForConfig(config)
	return api, err
}

// Listener hears of changes after look-ups show them. Each resource calls it from its own goroutine.
type Listener interface {
	// Changed may call describe until it returns. Most changes concern no one, and need no description.
	Changed(event guest.Event, describe func() guest.Change)
	// Reset says that any object may have changed: a resource appeared, vanished or became readable.
	Reset()
}

// Cluster is one guest's view. It implements guest.Cluster.
type Cluster struct {
	api       *API
	resources map[string]*resource
	stop      context.CancelFunc
	running   wait.Group
}

// resource is a declared one.
type resource struct {
	guest.Resource
	indexes  []index
	listener Listener
	view     atomic.Pointer[view]
	// settled is set once the API server has listed the resource, or said why it will not.
	settled atomic.Bool
}

// hasHandler is false for nodes and pods, whose events arrive as the scheduler's queueing hints.
func (r *resource) hasHandler() bool {
	return r.Name != guest.Nodes && r.Name != guest.Pods
}

// view is what look-ups see of a resource. With no field set, the cluster does not serve it.
type view struct {
	informer   cache.SharedIndexInformer
	unreadable error
}

// Watch follows the declared resources until ctx ends or the cluster is closed.
func (api *API) Watch(ctx context.Context, declared []guest.Resource, listener Listener) (*Cluster, error) {
	ctx, stop := context.WithCancel(ctx)
	c := &Cluster{api: api, resources: map[string]*resource{}, stop: stop}
	for _, declaration := range declared {
		r := &resource{Resource: declaration, indexes: indexesOf(declaration), listener: listener}
		c.resources[r.Name] = r
		if informer, ok := api.shared[r.Name]; ok && r.Version == "v1" {
			if err := c.share(ctx, r, informer); err != nil {
				c.Close()
				return nil, fmt.Errorf("watching %s: %w", r.Name, err)
			}
			continue
		}
		r.view.Store(&view{unreadable: notSynced(r.Name)})
		c.running.Start(func() { api.follow(ctx, r) })
	}
	return c, nil
}

func (c *Cluster) share(ctx context.Context, r *resource, informer cache.SharedIndexInformer) error {
	for _, index := range r.indexes {
		if err := ensureIndex(informer, index.id, index.values); err != nil {
			return err
		}
	}
	// The scheduler waits for its own informers before the first cycle.
	r.settled.Store(true)
	r.view.Store(&view{informer: informer})
	if !r.hasHandler() {
		return nil
	}
	registration, err := informer.AddEventHandler(r.handler(informer))
	if err != nil {
		return err
	}
	c.running.Start(func() {
		<-ctx.Done()
		// This fails only for a registration that the informer did not make.
		_ = informer.RemoveEventHandler(registration)
	})
	return nil
}

// WaitUntilSettled returns when every resource is synced, absent or forbidden, or after the timeout.
func (c *Cluster) WaitUntilSettled(ctx context.Context, timeout time.Duration) bool {
	return nil == wait.PollUntilContextTimeout(ctx, syncPoll, timeout, true, func(context.Context) (bool, error) {
		for _, r := range c.resources {
			if !r.settled.Load() {
				return false, nil
			}
		}
		return true, nil
	})
}

// Close stops the watches. Look-ups go on answering, from what was last seen.
func (c *Cluster) Close() {
	c.stop()
	c.running.Wait()
}

// Get implements guest.Cluster.
func (c *Cluster) Get(resource, namespace, name string) ([]byte, error) {
	_, view, err := c.open(resource)
	// A slash in the name would reach into a namespace.
	if view == nil || strings.Contains(name, "/") {
		return nil, err
	}
	object, exists, err := view.informer.GetIndexer().GetByKey(cache.NewObjectName(namespace, name).String())
	if !exists {
		return nil, err
	}
	return encode(object)
}

// Find implements guest.Cluster.
func (c *Cluster) Find(resource, indexName string, key []string) ([][]byte, error) {
	r, view, err := c.open(resource)
	if view == nil {
		return nil, err
	}
	store := view.informer.GetIndexer()
	for _, index := range r.indexes {
		if index.Name != indexName {
			continue
		}
		objects, err := store.ByIndex(index.id, joinKey(key))
		encoded := make([][]byte, len(objects))
		for i := 0; i < len(objects) && err == nil; i++ {
			encoded[i], err = encode(objects[i])
		}
		return encoded, err
	}
	return nil, fmt.Errorf("%s has no index %s", resource, indexName)
}

// IsServed implements guest.Cluster. A resource that cannot be read counts as served.
func (c *Cluster) IsServed(resource string) bool {
	_, view, err := c.open(resource)
	return view != nil || err != nil
}

// NodesWithLabel implements guest.Cluster.
func (c *Cluster) NodesWithLabel(key, value string, limit int) ([]string, bool, error) {
	return c.api.nodes.find(key, value, limit)
}

// open returns no view and no error for a resource that the cluster does not serve.
func (c *Cluster) open(name string) (*resource, *view, error) {
	r, ok := c.resources[name]
	if !ok {
		return nil, nil, fmt.Errorf("%s is not watched", name)
	}
	switch view := r.view.Load(); {
	case view.informer == nil:
		return r, nil, view.unreadable
	case !view.informer.HasSynced():
		return r, nil, notSynced(name)
	default:
		return r, view, nil
	}
}

func notSynced(resource string) error {
	return fmt.Errorf("the scheduler has not listed %s yet", resource)
}
