package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

var rpcErrors = map[Outcome]string{
	FailFinally: "code = Internal desc = the disk is broken",
	TimeOut:     "code = DeadlineExceeded desc = context deadline exceeded",
	HandBack:    "code = ResourceExhausted desc = the node has no room",
	WrongNode:   "code = NotFound desc = the source is not on this node",
}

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
	node := claim.Annotations[SelectedNode]
	if node == "" || claim.Spec.VolumeName != "" {
		return nil
	}
	class, err := p.classes.Get(ptr.Deref(claim.Spec.StorageClassName, ""))
	if err != nil {
		return err
	}
	return p.provision(ctx, claim, class, node)
}

func (p *Provisioner) bind(
	ctx context.Context, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume,
) error {
	if volume.Status.Phase != corev1.VolumeBound {
		status := Fields{"status": Fields{"phase": corev1.VolumeBound}}
		if err := p.env.Patch(ctx, volume.DeepCopy(), status, "status"); err != nil {
			return err
		}
	}
	claim = claim.DeepCopy()
	if claim.Annotations[BindCompleted] == "" {
		err := p.env.Patch(ctx, claim, Fields{
			"metadata": Fields{"uid": claim.UID, "annotations": Fields{BindCompleted: "yes"}},
			"spec":     Fields{"volumeName": volume.Name},
		})
		if err != nil {
			return err
		}
	}
	return p.env.Patch(ctx, claim, Fields{"status": boundStatus(volume)}, "status")
}

func (p *Provisioner) provision(
	ctx context.Context, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, node string,
) error {
	name := cache.MetaObjectToName(claim)
	p.mutex.Lock()
	policy, hanging := p.policy, p.hanging[name]
	p.mutex.Unlock()
	if hanging {
		return nil
	}
	p.recorder.Eventf(claim, corev1.EventTypeNormal, "Provisioning",
		"External provisioner is provisioning volume for claim %q", name)

	outcome, failure := Succeed, error(nil)
	if policy != nil {
		outcome = policy(claim, node)
	}
	if outcome == Succeed {
		if source, err := p.sourceNode(ctx, claim); err != nil {
			outcome, failure = NoSource, fmt.Errorf("error getting handle for DataSource: %w", err)
		} else if source != "" && source != node {
			outcome = WrongNode
		}
	}
	if text, ok := rpcErrors[outcome]; ok {
		failure = errors.New("rpc error: " + text)
	}
	p.mutex.Lock()
	p.attempts = append(p.attempts, Attempt{claim.Namespace, claim.Name, node, outcome})
	if outcome == Hang {
		p.hanging[name] = true
	}
	p.mutex.Unlock()

	if failure != nil {
		p.recorder.Eventf(claim, corev1.EventTypeWarning, "ProvisioningFailed",
			"failed to provision volume with StorageClass %q: %v", class.Name, failure)
	}
	switch outcome {
	case Succeed:
		return p.createVolume(ctx, claim, class, node)
	case HandBack:
		return p.env.Annotate(ctx, claim.DeepCopy(), SelectedNode, nil)
	default:
		return failure
	}
}

func (p *Provisioner) createVolume(
	ctx context.Context, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, node string,
) error {
	volume := VolumeFor(claim, node)
	volume.Name = "pvc-" + string(claim.UID)
	volume.Spec.CSI.Driver, volume.Spec.CSI.VolumeHandle = class.Provisioner, handle(node, volume.Name)
	_, err := p.env.Client.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	if err == nil {
		p.recorder.Eventf(claim, corev1.EventTypeNormal, "ProvisioningSucceeded",
			"Successfully provisioned volume %s", volume.Name)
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
	case Snapshots.Kind:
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
	return DataNode(volume), nil
}

func (p *Provisioner) snapshotNode(ctx context.Context, namespace, name string) (string, error) {
	snapshot := Snapshots.New(namespace, name, nil)
	if err := p.env.Get(ctx, snapshot); err != nil {
		return "", err
	}
	if ready, _, _ := unstructured.NestedBool(snapshot.Object, "status", "readyToUse"); !ready {
		return "", fmt.Errorf("snapshot %s is not ready", name)
	}
	content := Contents.New("", text(snapshot, "status", "boundVolumeSnapshotContentName"), nil)
	if err := p.env.Get(ctx, content); err != nil {
		return "", err
	}
	taken, imported := text(content, "status", "snapshotHandle"), text(content, "spec", "source", "snapshotHandle")
	return nodeOfHandle(cmp.Or(taken, imported)), nil
}

func text(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}
