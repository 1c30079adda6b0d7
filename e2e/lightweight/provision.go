package lightweight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"berth.sched/e2e/driver"
	"berth.sched/e2e/testenv"
)

// sync takes one claim a step towards being bound. An error asks for another go after a backoff.
func (p *Provisioner) sync(ctx context.Context, name cache.ObjectName) error {
	claim, err := p.claims.PersistentVolumeClaims(name.Namespace).Get(name.Name)
	if err != nil || claim.DeletionTimestamp != nil || claim.Status.Phase == corev1.ClaimBound {
		return nil
	}
	volumes, err := p.volumes.ByIndex(byClaim, name.String())
	if err != nil {
		return err
	}
	for _, object := range volumes {
		volume := object.(*corev1.PersistentVolume)
		if uid := volume.Spec.ClaimRef.UID; uid == "" || uid == claim.UID {
			return p.bind(ctx, claim, volume)
		}
	}
	node := claim.Annotations[testenv.SelectedNode]
	isLeftAlone := metav1.HasLabel(claim.ObjectMeta, Unprovisioned) || strings.HasPrefix(node, Broken)
	if node == "" || claim.Spec.VolumeName != "" || isLeftAlone {
		return nil
	}
	return p.provision(ctx, claim, node)
}

func (p *Provisioner) bind(
	ctx context.Context, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume,
) error {
	if volume.Status.Phase != corev1.VolumeBound {
		status := testenv.Fields{"status": testenv.Fields{"phase": corev1.VolumeBound}}
		if err := p.env.Patch(ctx, volume.DeepCopy(), status, "status"); err != nil {
			return err
		}
	}
	claim = claim.DeepCopy()
	if claim.Annotations[testenv.BindCompleted] == "" {
		err := p.env.Patch(ctx, claim, testenv.Fields{
			"metadata": testenv.Fields{"uid": claim.UID, "annotations": testenv.Fields{testenv.BindCompleted: "yes"}},
			"spec":     testenv.Fields{"volumeName": volume.Name},
		})
		if err != nil {
			return err
		}
	}
	return p.env.Patch(ctx, claim, testenv.Fields{"status": testenv.BoundStatus(volume)}, "status")
}

func (p *Provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim, node string) error {
	source, err := p.sourceNode(ctx, claim)
	if err != nil {
		return err
	}
	if source != "" && source != node {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.misplaced = append(p.misplaced, cache.MetaObjectToName(claim))
		return errors.New("the source is not on this node")
	}
	volume := testenv.VolumeFor(claim, node)
	volume.Name = testenv.VolumeName(claim)
	volume.Spec.CSI.VolumeHandle = driver.Handle(node, volume.Name)
	_, err = p.env.Client.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// sourceNode is where the data to copy is, or empty for a claim with no source.
func (p *Provisioner) sourceNode(ctx context.Context, claim *corev1.PersistentVolumeClaim) (string, error) {
	source := claim.Spec.DataSourceRef
	if source == nil {
		return "", nil
	}
	namespace := cmp.Or(ptr.Deref(source.Namespace, ""), claim.Namespace)
	switch source.Kind {
	case "PersistentVolumeClaim":
		return p.claimNode(ctx, namespace, source.Name)
	case testenv.Snapshots.Kind:
		return p.snapshotNode(ctx, namespace, source.Name)
	default:
		return "", fmt.Errorf("cannot copy a %s", source.Kind)
	}
}

func (p *Provisioner) claimNode(ctx context.Context, namespace, name string) (string, error) {
	claim, err := p.env.Client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	if claim.Spec.VolumeName == "" {
		return "", fmt.Errorf("claim %s is not bound", name)
	}
	volume, err := p.env.Client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return testenv.DataNode(volume), nil
}

func (p *Provisioner) snapshotNode(ctx context.Context, namespace, name string) (string, error) {
	snapshot := testenv.Snapshots.New(namespace, name, nil)
	if err := p.env.Get(ctx, snapshot); err != nil {
		return "", err
	}
	if ready, _, _ := unstructured.NestedBool(snapshot.Object, "status", "readyToUse"); !ready {
		return "", fmt.Errorf("snapshot %s is not ready", name)
	}
	content := testenv.Contents.New("", text(snapshot, "status", "boundVolumeSnapshotContentName"), nil)
	if err := p.env.Get(ctx, content); err != nil {
		return "", err
	}
	taken, imported := text(content, "status", "snapshotHandle"), text(content, "spec", "source", "snapshotHandle")
	return driver.Place(cmp.Or(taken, imported)), nil
}

func text(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}
