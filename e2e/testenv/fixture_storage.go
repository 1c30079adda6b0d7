package testenv

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// StartStorage is Env.StartStorage, and sets the field Storage. When the test or subtest ends, it checks that no
// volume has leaked.
func (f *Fixture) StartStorage(options StorageOptions) {
	f.T.Helper()
	storage, err := f.Env.StartStorage(options)
	f.T.Cleanup(func() {
		defer storage.Stop()
		if f.T.Failed() {
			return
		}
		if err := storage.CheckNoOrphans(context.WithoutCancel(f.T.Context())); err != nil {
			f.T.Error(err)
		}
	})
	f.Must(err)
	f.Storage = storage
}

// AddNodes is Storage.AddNode.
func (f *Fixture) AddNodes(nodes ...Object) {
	f.T.Helper()
	for _, node := range nodes {
		f.Must(f.Storage.AddNode(f.T.Context(), node.(*corev1.Node)))
	}
}

// Source creates a claim, and imports a volume for it.
func (f *Fixture) Source(namespace, name, place string) *corev1.PersistentVolumeClaim {
	f.T.Helper()
	claim := Claim(namespace, name)
	f.Create(claim)
	f.Must(f.Storage.Import(f.T.Context(), claim, place))
	return claim
}

// TakeSnapshot is Storage.TakeSnapshot.
func (f *Fixture) TakeSnapshot(claim *corev1.PersistentVolumeClaim, name string) *unstructured.Unstructured {
	f.T.Helper()
	snapshot, err := f.Storage.TakeSnapshot(f.T.Context(), claim, name)
	f.Must(err)
	return snapshot
}

// ReadySnapshot takes a snapshot, and waits for it.
func (f *Fixture) ReadySnapshot(claim *corev1.PersistentVolumeClaim, name string) *unstructured.Unstructured {
	f.T.Helper()
	snapshot := f.TakeSnapshot(claim, name)
	f.Must(f.WaitReady(f.T.Context(), snapshot))
	return snapshot
}

// WaitBound is Env.WaitBound.
func (f *Fixture) WaitBound(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	f.T.Helper()
	volume, err := f.Env.WaitBound(f.T.Context(), claim)
	f.Must(err)
	return volume
}

// CheckCopy is Storage.CheckCopy.
func (f *Fixture) CheckCopy(claim, source *corev1.PersistentVolumeClaim) {
	f.T.Helper()
	f.Must(f.Storage.CheckCopy(f.T.Context(), claim, source))
}
