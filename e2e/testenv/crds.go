package testenv

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// CRD is a custom resource. InstallCRDs takes the released snapshot CRDs, and gives any other a status and no schema.
type CRD struct {
	schema.GroupVersionKind
	Namespaced bool
}

const snapshotGroup = "snapshot.storage.k8s.io"

// The custom resources that Berth reads.
var (
	Snapshots       = CRD{schema.GroupVersionKind{Group: snapshotGroup, Version: "v1", Kind: "VolumeSnapshot"}, true}
	Contents        = CRD{schema.GroupVersionKind{Group: snapshotGroup, Version: "v1", Kind: "VolumeSnapshotContent"}, false}
	SnapshotClasses = CRD{
		schema.GroupVersionKind{Group: snapshotGroup, Version: "v1", Kind: "VolumeSnapshotClass"}, false,
	}
	Grants = CRD{
		schema.GroupVersionKind{Group: "gateway.networking.k8s.io", Version: "v1beta1", Kind: "ReferenceGrant"}, true,
	}
)

// Resource names the CRD's objects to a dynamic client.
func (c CRD) Resource() schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(c.GroupVersionKind)
	return resource
}

// New builds an object of this kind from its top-level fields, such as spec.
func (c CRD) New(namespace, name string, fields Fields) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(c.GroupVersionKind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

func (c CRD) definition() (*unstructured.Unstructured, error) {
	if c.GroupVersion() != Snapshots.GroupVersion() {
		return c.standIn(), nil
	}
	path, err := Tool("crds/" + c.Group + "_" + c.Resource().Resource + ".yaml")
	if err != nil {
		return nil, err
	}
	return readDefinition(path)
}

func readDefinition(path string) (*unstructured.Unstructured, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	released := &unstructured.Unstructured{}
	err = yaml.Unmarshal(text, &released.Object)
	delete(released.Object, "status")
	return released, err
}

func (c CRD) standIn() *unstructured.Unstructured {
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
		return []CRD{Snapshots, Contents, SnapshotClasses, Grants}
	}
	return crds
}

// InstallCRDs adds the CRDs, by default all that Berth reads, and waits until they are served.
func (e *Env) InstallCRDs(ctx context.Context, crds ...CRD) error {
	for _, crd := range orAll(crds) {
		definition, err := crd.definition()
		if err != nil {
			return err
		}
		if err := e.Create(ctx, definition); err != nil {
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

// InstallReleasedCRDs adds every CRD of an API group that an install script has fetched, such as "velero.io", and
// waits until discovery lists them, since the group's programs look there when they start.
func (e *Env) InstallReleasedCRDs(ctx context.Context, group string) error {
	dir, err := Tool("crds")
	if err != nil {
		return err
	}
	names, err := fs.Glob(os.DirFS(dir), group+"_*.yaml")
	if len(names) == 0 {
		return errors.Join(err, fmt.Errorf("%s has no CRD of %s; run scripts/install-csi and scripts/install-karpenter", dir, group))
	}
	for _, name := range names {
		definition, err := readDefinition(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		if err := e.Create(ctx, definition); err != nil {
			return err
		}
	}
	return Eventually(ctx, "the CRDs of "+group+" to be served", func(context.Context) error {
		served, err := e.Client.Discovery().ServerPreferredResources()
		count := 0
		for _, list := range served {
			if strings.HasPrefix(list.GroupVersion, group+"/") {
				count += len(list.APIResources)
			}
		}
		if count < len(names) {
			return errors.Join(err, fmt.Errorf("%d of %d are", count, len(names)))
		}
		return err
	})
}

// RemoveCRDs deletes the CRDs, by default all, with their objects, and waits until they are gone.
func (e *Env) RemoveCRDs(ctx context.Context, crds ...CRD) error {
	for _, crd := range orAll(crds) {
		if err := e.Delete(ctx, crd.standIn()); err != nil {
			return err
		}
		err := Eventually(ctx, crd.Kind+" to go", func(ctx context.Context) error {
			if err := e.Get(ctx, crd.standIn()); !apierrors.IsNotFound(err) {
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
