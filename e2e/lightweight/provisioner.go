// Package lightweight provisions and binds volumes with next to no CPU, for the benchmark and the soak. It makes only
// API objects and knows no failure but a wrong node, so no other test should trust it.
package lightweight

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"berth.sched/e2e/testenv"
)

// Unprovisioned is the label of a claim that never gets its volume.
const Unprovisioned = "example.com/unprovisioned"

// Broken starts the name of a node on which no volume is ever made.
const Broken = "broken-"

const byClaim = "claim"

// Provisioner makes a node-local volume for each claim that has a selected node, and binds a claim to the volume that
// names it. It learns where data is from volume and snapshot handles alone.
type Provisioner struct {
	env     *testenv.Env
	claims  listers.PersistentVolumeClaimLister
	volumes cache.Indexer
	queue   workqueue.TypedRateLimitingInterface[cache.ObjectName]
	cancel  context.CancelFunc
	running sync.WaitGroup

	mutex     sync.Mutex
	misplaced []cache.ObjectName
	releases  []Release
}

// Release is a claim that lost its selected node.
type Release struct {
	Claim cache.ObjectName
	Node  string
}

// Start runs a provisioner until the context ends or Stop is called.
func Start(ctx context.Context, env *testenv.Env) (*Provisioner, error) {
	const workers = 8
	ctx, cancel := context.WithCancel(ctx)
	factory := informers.NewSharedInformerFactory(env.Client, 0)
	claims, volumes := factory.Core().V1().PersistentVolumeClaims(), factory.Core().V1().PersistentVolumes().Informer()
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](time.Second, 5*time.Minute)
	p := &Provisioner{
		env:     env,
		claims:  claims.Lister(),
		volumes: volumes.GetIndexer(),
		queue:   workqueue.NewTypedRateLimitingQueue(backoff),
		cancel:  cancel,
	}
	context.AfterFunc(ctx, p.queue.ShutDown)
	if err := p.watch(claims.Informer(), volumes); err != nil {
		cancel()
		return nil, err
	}
	factory.Start(ctx.Done())
	syncCtx, cancelSync := context.WithTimeout(ctx, testenv.Timeout)
	defer cancelSync()
	for kind, synced := range factory.WaitForCacheSync(syncCtx.Done()) {
		if !synced {
			cancel()
			return nil, fmt.Errorf("the provisioner cannot list %v", kind)
		}
	}
	for range workers {
		p.running.Add(1)
		go func() {
			defer p.running.Done()
			p.work(ctx)
		}()
	}
	return p, nil
}

// Stop returns once no claim is being worked on.
func (p *Provisioner) Stop() {
	p.cancel()
	p.running.Wait()
}

// Misplaced lists the copies that were asked for away from their source.
func (p *Provisioner) Misplaced() []cache.ObjectName {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Clone(p.misplaced)
}

// Releases lists all that it has seen.
func (p *Provisioner) Releases() []Release {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Clone(p.releases)
}

func (p *Provisioner) noteRelease(before, after any) {
	old, claim := before.(*corev1.PersistentVolumeClaim), after.(*corev1.PersistentVolumeClaim)
	if node := old.Annotations[testenv.SelectedNode]; node != "" && node != claim.Annotations[testenv.SelectedNode] {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.releases = append(p.releases, Release{cache.MetaObjectToName(claim), node})
	}
}

func (p *Provisioner) watch(claims, volumes cache.SharedIndexInformer) error {
	err := volumes.AddIndexers(cache.Indexers{byClaim: func(object any) ([]string, error) {
		if name, ok := claimOf(object); ok {
			return []string{name.String()}, nil
		}
		return nil, nil
	}})
	if err != nil {
		return err
	}
	enqueue := func(object any) {
		if name, ok := claimOf(object); ok {
			p.queue.Add(name)
		}
	}
	handler := cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }}
	if _, err := claims.AddEventHandler(handler); err != nil {
		return err
	}
	if _, err := claims.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: p.noteRelease}); err != nil {
		return err
	}
	_, err = volumes.AddEventHandler(handler)
	return err
}

func claimOf(object any) (cache.ObjectName, bool) {
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		return cache.MetaObjectToName(object), true
	case *corev1.PersistentVolume:
		if reference := object.Spec.ClaimRef; reference != nil {
			return cache.NewObjectName(reference.Namespace, reference.Name), true
		}
	}
	return cache.ObjectName{}, false
}

func (p *Provisioner) work(ctx context.Context) {
	for {
		name, closed := p.queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		if err := p.sync(ctx, name); err != nil {
			p.queue.AddRateLimited(name)
		} else {
			p.queue.Forget(name)
		}
		p.queue.Done(name)
	}
}
