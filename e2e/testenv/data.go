package testenv

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// VolumeName is what the provisioner calls the volume of a claim that has been created.
func VolumeName(claim *corev1.PersistentVolumeClaim) string {
	return "pvc-" + string(claim.UID)
}

// DataOf is what Import gives a source. No two hold the same.
func DataOf(source *corev1.PersistentVolumeClaim) string {
	return "the data of " + string(source.UID)
}

// Import gives a claim that has been created a volume with data of its own, in a place that need have no node.
func (s *Storage) Import(ctx context.Context, claim *corev1.PersistentVolumeClaim, place string) error {
	volume := VolumeFor(claim, place)
	volume.Spec.CSI.Driver, volume.Spec.NodeAffinity = s.Name, nil
	if s.TopologyKey != "" {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: LabelIn(s.TopologyKey, place)}
	}
	if err := s.Write(volume.Spec.CSI.VolumeHandle, []byte(DataOf(claim))); err != nil {
		return err
	}
	if err := s.env.Create(ctx, volume); err != nil {
		return err
	}
	_, err := s.env.WaitBound(ctx, claim)
	return err
}

// TakeSnapshot asks for a snapshot of a claim. WaitReady waits for it.
func (s *Storage) TakeSnapshot(
	ctx context.Context, claim *corev1.PersistentVolumeClaim, name string,
) (*unstructured.Unstructured, error) {
	snapshot := Snapshots.New(claim.Namespace, name, Fields{"spec": Fields{
		"volumeSnapshotClassName": s.Name, "source": Fields{"persistentVolumeClaimName": claim.Name},
	}})
	if err := s.StartSnapshots(ctx); err != nil {
		return nil, err
	}
	return snapshot, s.env.Create(ctx, snapshot)
}

// CheckCopy waits for a claim's volume, and compares its bytes with those that Import gave the source.
func (s *Storage) CheckCopy(ctx context.Context, claim, source *corev1.PersistentVolumeClaim) error {
	volume, err := s.env.WaitBound(ctx, claim)
	if err != nil {
		return err
	}
	data, err := s.Read(volume.Spec.CSI.VolumeHandle)
	if err == nil && string(data) != DataOf(source) {
		return fmt.Errorf("%s holds %q, not the data of %s", claim.Name, data, source.Name)
	}
	return err
}

// CheckNoOrphans lets every stalled call finish, and then waits for each volume to have a PersistentVolume.
func (s *Storage) CheckNoOrphans(ctx context.Context) error {
	s.Heal()
	return Eventually(ctx, "each volume to have a PersistentVolume", func(ctx context.Context) error {
		orphans, err := s.Volumes("*")
		if err != nil {
			return err
		}
		known, err := s.env.Client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		orphans = slices.DeleteFunc(orphans, func(handle string) bool {
			return slices.ContainsFunc(known.Items, func(volume corev1.PersistentVolume) bool {
				return volume.Spec.CSI != nil && volume.Spec.CSI.VolumeHandle == handle
			})
		})
		if len(orphans) > 0 {
			return fmt.Errorf("%q have none", orphans)
		}
		return nil
	})
}

// WaitBound refreshes the claim until it is bound, and returns its volume.
func (e *Env) WaitBound(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	err := Eventually(ctx, "claim "+claim.Name+" to be bound", func(ctx context.Context) error {
		if err := e.Get(ctx, claim); err != nil || claim.Status.Phase == corev1.ClaimBound {
			return err
		}
		return fmt.Errorf("it is %s, with the annotations %v", claim.Status.Phase, claim.Annotations)
	})
	if err != nil {
		return nil, err
	}
	return e.Client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
}

// WaitReady refreshes the snapshot until it can be restored.
func (e *Env) WaitReady(ctx context.Context, snapshot *unstructured.Unstructured) error {
	return Eventually(ctx, "snapshot "+snapshot.GetName()+" to be ready", func(ctx context.Context) error {
		err := e.Get(ctx, snapshot)
		if ready, _, _ := unstructured.NestedBool(snapshot.Object, "status", "readyToUse"); !ready {
			return errors.Join(err, fmt.Errorf("its status is %v", snapshot.Object["status"]))
		}
		return err
	})
}
