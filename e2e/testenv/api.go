package testenv

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
)

// Object is a pointer to a built-in type, or to an unstructured.Unstructured. It has a namespace if its kind does.
type Object interface {
	metav1.Object
	runtime.Object
}

// Fields is part of an object, as JSON would hold it.
type Fields = map[string]any

// Create stores the objects in order, with their status, and updates each from the server's answer.
func (e *Env) Create(ctx context.Context, objects ...Object) error {
	for _, object := range objects {
		if err := e.create(ctx, object); err != nil {
			return fmt.Errorf("creating %s: %w", object.GetName(), err)
		}
	}
	return nil
}

func (e *Env) create(ctx context.Context, object Object) error {
	if pod, ok := object.(*corev1.Pod); ok && pod.Spec.SchedulerName == "" {
		pod.Spec.SchedulerName = e.SchedulerName
	}
	wanted, client, err := e.clientFor(object)
	if err != nil {
		return err
	}
	stored, err := client.Create(ctx, wanted, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if err := fill(object, stored); err != nil {
		return err
	}
	// Only a node keeps the status that it was created with.
	if status := wanted.Object["status"]; wanted.GetKind() != "Node" && !blank(status) {
		return e.Patch(ctx, object, Fields{"status": status}, "status")
	}
	return nil
}

// Get refreshes the object from the server.
func (e *Env) Get(ctx context.Context, object Object) error {
	_, client, err := e.clientFor(object)
	if err != nil {
		return err
	}
	stored, err := client.Get(ctx, object.GetName(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	return fill(object, stored)
}

// Patch applies a JSON merge patch, in which nil removes a field, and updates the object from the answer.
func (e *Env) Patch(ctx context.Context, object Object, patch Fields, subresource ...string) error {
	_, client, err := e.clientFor(object)
	if err != nil {
		return err
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	name := object.GetName()
	stored, err := client.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{}, subresource...)
	if err != nil {
		return fmt.Errorf("patching %s: %w", name, err)
	}
	return fill(object, stored)
}

// Annotate sets one annotation, or removes it if the value is nil.
func (e *Env) Annotate(ctx context.Context, object Object, key string, value any) error {
	return e.Patch(ctx, object, Fields{"metadata": Fields{"annotations": Fields{key: value}}})
}

// Delete removes the objects with no grace period, since no kubelet would end it.
func (e *Env) Delete(ctx context.Context, objects ...Object) error {
	for _, object := range objects {
		_, client, err := e.clientFor(object)
		if err == nil {
			err = client.Delete(ctx, object.GetName(), *metav1.NewDeleteOptions(0))
		}
		if err != nil {
			return fmt.Errorf("deleting %s: %w", object.GetName(), err)
		}
	}
	return nil
}

// DeletePods removes every pod in a namespace, with no grace period.
func (e *Env) DeletePods(ctx context.Context, namespace string) error {
	return e.Client.CoreV1().Pods(namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{})
}

// DryRun returns the pod as the API server would store it.
func (e *Env) DryRun(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	return e.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

// InParallel calls work for 0 to count-1, enough at a time to keep an API server busy. It stops at the first error.
func InParallel(ctx context.Context, count int, work func(ctx context.Context, i int) error) error {
	const workers = 16
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var next atomic.Int64
	var group sync.WaitGroup
	for range min(workers, count) {
		group.Add(1)
		go func() {
			defer group.Done()
			for i := int(next.Add(1)) - 1; i < count && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := work(ctx, i); err != nil {
					cancel(err)
				}
			}
		}()
	}
	group.Wait()
	return context.Cause(ctx)
}

// Manifest gives the object as a file would hold it, with apiVersion and kind.
func Manifest(object Object) (*unstructured.Unstructured, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		return nil, err
	}
	// Going through JSON lets an Unstructured hold any Go value, such as a []string.
	text, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	manifest := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(text, &manifest.Object); err != nil {
		return nil, err
	}
	manifest.SetGroupVersionKind(kinds[0])
	return manifest, nil
}

func (e *Env) clientFor(object Object) (*unstructured.Unstructured, dynamic.ResourceInterface, error) {
	manifest, err := Manifest(object)
	if err != nil {
		return nil, nil, err
	}
	resource, _ := meta.UnsafeGuessKindToResource(manifest.GroupVersionKind())
	return manifest, e.Dynamic.Resource(resource).Namespace(object.GetNamespace()), nil
}

func fill(object Object, stored *unstructured.Unstructured) error {
	if custom, ok := object.(*unstructured.Unstructured); ok {
		custom.Object = stored.Object
		return nil
	}
	reflect.ValueOf(object).Elem().SetZero()
	return runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, object)
}

// blank says whether a value is what an untouched Go struct becomes in JSON.
func blank(value any) bool {
	fields, isMap := value.(Fields)
	for _, field := range fields {
		if !blank(field) {
			return false
		}
	}
	return isMap || value == nil || value == int64(0)
}
