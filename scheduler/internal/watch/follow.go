package watch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const (
	syncPoll   = 20 * time.Millisecond
	cannotRead = "Cannot read a resource; pods that need it follow the failure policy"
)

var (
	errAbsent    = errors.New("the cluster does not serve it")
	errForbidden = errors.New("permission denied")
	errUnlisted  = errors.New("the request failed")
)

// follow keeps the view of a resource that may come and go, as may the right to read it.
//
// Each try has its own informer. One left to itself would log every refusal, wait up to a minute
// between tries, and keep a stale cache after a refusal. Until a try ends or syncs, look-ups
// see the outcome of the one before.
func (api *API) follow(ctx context.Context, r *resource) {
	logger := klog.FromContext(ctx).WithValues("resource", r.Name)
	var said error
	for {
		err := api.try(ctx, r, func(informer cache.SharedIndexInformer, version string) {
			logger.Info("Watching a resource", "version", version)
			said = nil
			r.show(&view{informer: informer})
		})
		if ctx.Err() != nil {
			return
		}
		switch {
		case errors.Is(err, errAbsent):
			if !errors.Is(said, errAbsent) {
				logger.Info("The cluster does not serve a resource; its objects count as missing until it does")
				r.show(&view{})
			}
			said = err
		case errors.Is(err, errForbidden):
			if !errors.Is(said, errForbidden) {
				logger.Error(err, cannotRead)
			}
			said = err
			r.show(&view{unreadable: err})
		case errors.Is(err, errUnlisted) || !r.settled.Load():
			err = fmt.Errorf("%w: %w", notSynced(r.Name), err)
			if said != errUnlisted {
				logger.Error(err, cannotRead)
			}
			said = errUnlisted
			r.view.Store(&view{unreadable: err})
		default:
			// An outage says nothing about the resource, so what was last learnt still stands.
			logger.V(2).Info("Cannot discover a resource; trying again", "err", err)
		}
		delay := api.retry
		if !r.settled.Load() {
			// Start-up is waiting.
			delay /= 5
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

func (r *resource) show(next *view) {
	r.view.Store(next)
	r.settled.Store(true)
	if next.unreadable == nil {
		r.listener.Reset()
	}
}

// try watches the resource for as long as it can, and returns why it stopped.
func (api *API) try(parent context.Context, r *resource, synced func(cache.SharedIndexInformer, string)) error {
	name := schema.ParseGroupResource(r.Name)
	version, err := api.servedVersion(parent, name, r.Version)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)

	// With the right to list but not to watch, the cache would sync and then go stale.
	var watching atomic.Bool
	client := api.dynamic.Resource(name.WithVersion(version))
	requests := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
			watch, err := client.Watch(ctx, options)
			if err == nil {
				watching.Store(true)
			}
			return watch, err
		},
	}
	informer := cache.NewSharedIndexInformerWithOptions(requests, &unstructured.Unstructured{},
		cache.SharedIndexInformerOptions{Indexers: r.indexers(), ObjectDescription: r.Name})

	onError := func(ctx context.Context, reflector *cache.Reflector, err error) {
		switch {
		case apierrors.IsNotFound(err):
			stop(errAbsent)
		case apierrors.IsForbidden(err):
			stop(fmt.Errorf("%w: the scheduler needs list and watch on %s in all namespaces", errForbidden, r.Name))
		case r.view.Load().informer != informer:
			stop(fmt.Errorf("%w: %w", errUnlisted, err))
		default:
			// As for the scheduler's own informers, a synced cache serves through an outage.
			cache.DefaultWatchErrorHandler(ctx, reflector, err)
		}
	}
	_, err = informer.AddEventHandler(r.handler(informer))
	err = errors.Join(err, informer.SetTransform(r.compact), informer.SetWatchErrorHandlerWithContext(onError))
	if err != nil {
		return err
	}

	var running wait.Group
	running.StartWithContext(ctx, informer.RunWithContext)
	ready := func(context.Context) (bool, error) { return watching.Load() && informer.HasSynced(), nil }
	if wait.PollUntilContextCancel(ctx, syncPoll, true, ready) == nil {
		synced(informer, version)
	}
	running.Wait()
	return context.Cause(ctx)
}

// servedVersion picks the wanted version of a resource, else the preferred one, else any.
// It asks about one group only, since it runs every few seconds in a cluster without the CRD.
func (api *API) servedVersion(ctx context.Context, name schema.GroupResource, wanted string) (string, error) {
	prefix, versions := "/api", []string{"v1"}
	if name.Group != "" {
		prefix = "/apis/" + name.Group
		var group metav1.APIGroup
		if err := api.discover(ctx, prefix, &group); err != nil {
			return "", err
		}
		versions = []string{wanted, group.PreferredVersion.Version}
		for _, served := range group.Versions {
			versions = append(versions, served.Version)
		}
	}
	for i, version := range versions {
		if slices.Contains(versions[:i], version) {
			continue
		}
		var list metav1.APIResourceList
		if err := api.discover(ctx, prefix+"/"+version, &list); err != nil && !errors.Is(err, errAbsent) {
			return "", err
		}
		for _, served := range list.APIResources {
			if served.Name == name.Resource {
				return version, nil
			}
		}
	}
	return "", errAbsent
}

func (api *API) discover(ctx context.Context, path string, into any) error {
	body, err := api.discovery.Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	switch {
	case apierrors.IsNotFound(err):
		return errAbsent
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w: the scheduler needs get on the URL %s", errForbidden, path)
	case err != nil:
		return err
	}
	return json.Unmarshal(body, into)
}
