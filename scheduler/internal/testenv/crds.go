package testenv

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// CRD is a custom resource with a status subresource and no schema, so that every field is kept.
type CRD struct {
	schema.GroupVersionKind
	Namespaced bool
}

const snapshotGroup = "snapshot.storage.k8s.io"

// The custom resources that Berth reads.
var (
	Snapshots = CRD{schema.GroupVersionKind{Group: snapshotGroup, Version: "v1", Kind: "VolumeSnapshot"}, true}
	Contents  = CRD{schema.GroupVersionKind{Group: snapshotGroup, Version: "v1", Kind: "VolumeSnapshotContent"}, false}
	Grants    = CRD{
		schema.GroupVersionKind{Group: "gateway.networking.k8s.io", Version: "v1beta1", Kind: "ReferenceGrant"}, true,
	}
)

// Resource names the CRD's objects to a dynamic client.
func (c CRD) Resource() schema.GroupVersionResource {
	return c.GroupVersion().WithResource(strings.ToLower(c.Kind) + "s")
}

// New builds an object of this kind from its top-level fields, such as spec.
func (c CRD) New(namespace, name string, fields Fields) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(c.GroupVersionKind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

func (c CRD) definition() *unstructured.Unstructured {
	scope := "Cluster"
	if c.Namespaced {
		scope = "Namespaced"
	}
	return &unstructured.Unstructured{Object: Fields{
		"apiVersion": "apiextensions.k8s.io/v1",
		"kind":       "CustomResourceDefinition",
		"metadata": Fields{
			"name": c.Resource().GroupResource().String(),
			// The API server demands this of a CRD in a k8s.io group.
			"annotations": Fields{"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
		},
		"spec": Fields{
			"group": c.Group,
			"scope": scope,
			"names": Fields{"kind": c.Kind, "plural": c.Resource().Resource},
			"versions": []any{Fields{
				"name":         c.Version,
				"served":       true,
				"storage":      true,
				"subresources": Fields{"status": Fields{}},
				"schema": Fields{
					"openAPIV3Schema": Fields{"type": "object", "x-kubernetes-preserve-unknown-fields": true},
				},
			}},
		},
	}}
}

func orAll(crds []CRD) []CRD {
	if len(crds) == 0 {
		return []CRD{Snapshots, Contents, Grants}
	}
	return crds
}

// InstallCRDs adds the CRDs, by default all that Berth reads, and waits until they are served.
func (e *Env) InstallCRDs(ctx context.Context, crds ...CRD) error {
	for _, crd := range orAll(crds) {
		if err := e.Create(ctx, crd.definition()); err != nil {
			return err
		}
	}
	for _, crd := range orAll(crds) {
		err := Eventually(ctx, crd.Kind+" to be served", func(ctx context.Context) error {
			_, err := e.Dynamic.Resource(crd.Resource()).List(ctx, metav1.ListOptions{})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// RemoveCRDs deletes the CRDs, by default all, with their objects, and waits until they are gone.
func (e *Env) RemoveCRDs(ctx context.Context, crds ...CRD) error {
	for _, crd := range orAll(crds) {
		if err := e.Delete(ctx, crd.definition()); err != nil {
			return err
		}
		err := Eventually(ctx, crd.Kind+" to go", func(ctx context.Context) error {
			if err := e.Get(ctx, crd.definition()); !apierrors.IsNotFound(err) {
				return errors.Join(errors.New("the CRD is still there"), err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
