package testenv

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
)

// Outcome is how one call to the storage driver ends.
type Outcome string

const (
	// Succeed makes the volume, provided that the claim's source is on the selected node.
	Succeed Outcome = "Succeed"
	// FailFinally reports the code Internal. The claim keeps its node, and is tried again.
	FailFinally Outcome = "FailFinally"
	// TimeOut reports DeadlineExceeded, after which a real call may still be running.
	TimeOut Outcome = "TimeOut"
	// Hang reports the start of the call and no result, until the next SetPolicy.
	Hang Outcome = "Hang"
	// HandBack reports ResourceExhausted and removes the selected node from the claim.
	HandBack Outcome = "HandBack"

	// WrongNode is what Succeed becomes when the source is elsewhere. It reports NotFound, which is final.
	WrongNode Outcome = "WrongNode"
	// NoSource is what Succeed becomes when the source is missing or not ready. It reports no gRPC code.
	NoSource Outcome = "NoSource"
)

// Policy decides an attempt's outcome. It is called from several goroutines.
type Policy func(claim *corev1.PersistentVolumeClaim, node string) Outcome

// Attempt is one try at provisioning a claim.
type Attempt struct {
	Namespace, Claim, Node string
	Outcome                Outcome
}

// Provisioner stands in for external-provisioner with a node-local driver, whatever the class calls it, and for the
// controller that binds a claim to the volume that names it. It learns where data is from volume and snapshot handles
// alone, so it is an independent judge of placement.
type Provisioner struct {
	env      *Env
	claims   listers.PersistentVolumeClaimLister
	classes  storagelisters.StorageClassLister
	volumes  cache.Indexer
	queue    workqueue.TypedRateLimitingInterface[cache.ObjectName]
	recorder record.EventRecorder
	stop     func()

	mutex    sync.Mutex
	policy   Policy
	attempts []Attempt
	hanging  map[cache.ObjectName]bool
}

const byClaim = "claim"

// StartProvisioner runs a provisioner until the context ends or Stop is called. A nil policy always succeeds.
func (e *Env) StartProvisioner(ctx context.Context, policy Policy) (*Provisioner, error) {
	const workers = 8
	ctx, cancel := context.WithCancel(ctx)
	factory := informers.NewSharedInformerFactory(e.Client, 0)
	claims, volumes := factory.Core().V1().PersistentVolumeClaims(), factory.Core().V1().PersistentVolumes().Informer()
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: e.Client.CoreV1().Events("")})
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](time.Second, 5*time.Minute)
	p := &Provisioner{
		env:      e,
		claims:   claims.Lister(),
		classes:  factory.Storage().V1().StorageClasses().Lister(),
		volumes:  volumes.GetIndexer(),
		queue:    workqueue.NewTypedRateLimitingQueue(backoff),
		recorder: events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: Driver}),
		policy:   policy,
		hanging:  map[cache.ObjectName]bool{},
	}
	var running sync.WaitGroup
	p.stop = func() {
		cancel()
		running.Wait()
	}
	context.AfterFunc(ctx, p.queue.ShutDown)
	if err := p.watch(claims.Informer(), volumes); err != nil {
		cancel()
		return nil, err
	}
	factory.Start(ctx.Done())
	syncCtx, cancelSync := context.WithTimeout(ctx, Timeout)
	defer cancelSync()
	for kind, synced := range factory.WaitForCacheSync(syncCtx.Done()) {
		if !synced {
			cancel()
			return nil, fmt.Errorf("the provisioner cannot list %v", kind)
		}
	}
	for range workers {
		running.Add(1)
		go func() {
			defer running.Done()
			p.work(ctx)
		}()
	}
	return p, nil
}

// Stop returns once no attempt is under way.
func (p *Provisioner) Stop() {
	p.stop()
}

// SetPolicy applies to later attempts. It starts calls that hang afresh; failed ones wait for their backoff, or for
// an update of the claim.
func (p *Provisioner) SetPolicy(policy Policy) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.policy = policy
	for name := range p.hanging {
		p.queue.Add(name)
	}
	clear(p.hanging)
}

// Always is the policy with one outcome.
func Always(outcome Outcome) Policy {
	return func(*corev1.PersistentVolumeClaim, string) Outcome { return outcome }
}

// Attempts lists the attempts so far with one of these outcomes, or all if none is given.
func (p *Provisioner) Attempts(outcomes ...Outcome) []Attempt {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(p.attempts), func(attempt Attempt) bool {
		return len(outcomes) > 0 && !slices.Contains(outcomes, attempt.Outcome)
	})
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
