package plugin

// VolumeBinding binds a claim to any Available volume that fits, whatever its source. Berth stands between that plugin
// and its binder, and has each copy provisioned. VolumeBinding then selects the node and waits, as for any claim.

import (
	"cmp"
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/cache"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"
)

// A pod's copies are needed from its pre-filter until its binding starts, so only the latest pods' are kept.
const (
	podsWithCopiesKept = 4096
	copiesKeptFor      = time.Hour
)

// copies is VolumeBinding's binder, changed so that it never matches a copy to an Available volume.
type copies struct {
	volumebinding.SchedulerVolumeBinder
	// byPod has the names of each pod's copies, by its UID.
	byPod      *cache.LRUExpireCache
	recorder   events.EventRecorder
	claims     corelisters.PersistentVolumeClaimLister
	volumes    corelisters.PersistentVolumeLister
	classes    storagelisters.StorageClassLister
	drivers    storagelisters.CSIDriverLister
	capacities storagelisters.CSIStorageCapacityLister
}

func newCopies(host scheduler) *copies {
	core, storage := host.informers.Core().V1(), host.informers.Storage().V1()
	return &copies{
		byPod:      cache.NewLRUExpireCache(podsWithCopiesKept),
		recorder:   host.recorder,
		claims:     core.PersistentVolumeClaims().Lister(),
		volumes:    core.PersistentVolumes().Lister(),
		classes:    storage.StorageClasses().Lister(),
		drivers:    storage.CSIDrivers().Lister(),
		capacities: storage.CSIStorageCapacities().Lister(),
	}
}

// protect takes the place of the binder, if VolumeBinding is among the plugins.
func (c *copies) protect(plugins []any) {
	for _, plugin := range plugins {
		if binding, ok := plugin.(*volumebinding.VolumeBinding); ok && c.SchedulerVolumeBinder == nil {
			c.SchedulerVolumeBinder, binding.Binder = binding.Binder, c
		}
	}
}

// note records which of the pod's claims the guest calls copies.
func (c *copies) note(pod *v1.Pod, names []string) {
	if len(names) == 0 {
		c.byPod.Remove(pod.UID)
	} else {
		c.byPod.Add(pod.UID, names, copiesKeptFor)
	}
}

func (c *copies) of(pod *v1.Pod) []string {
	found, _ := c.byPod.Get(pod.UID)
	names, _ := found.([]string)
	return names
}

// FindPodVolumes judges the copies apart from the pod's other claims, if an Available volume matches any claim.
func (c *copies) FindPodVolumes(
	logger klog.Logger, pod *v1.Pod, claims *volumebinding.PodVolumeClaims, node *v1.Node,
) (*volumebinding.PodVolumes, volumebinding.ConflictReasons, error) {
	all, reasons, err := c.SchedulerVolumeBinder.FindPodVolumes(logger, pod, claims, node)
	if err != nil || len(all.StaticBindings) == 0 {
		return all, reasons, err
	}
	names := c.of(pod)
	if len(names) == 0 {
		return all, reasons, nil
	}
	all, reasons, err = c.findFor(logger, pod, node, func(claim string) bool { return !slices.Contains(names, claim) })
	for _, name := range names {
		if err != nil || len(reasons) > 0 {
			break
		}
		var own *volumebinding.PodVolumes
		own, reasons, err = c.findFor(logger, pod, node, func(claim string) bool { return claim == name })
		if err == nil && len(own.StaticBindings) > 0 {
			own.DynamicProvisions, reasons, err = c.provision(pod.Namespace, name, node)
		}
		if err == nil {
			all.DynamicProvisions = append(all.DynamicProvisions, own.DynamicProvisions...)
		}
	}
	return all, reasons, err
}

// findFor asks the binder about some of the pod's claims. Its cache has the volumes and nodes that it has given away.
func (c *copies) findFor(
	logger klog.Logger, pod *v1.Pod, node *v1.Node, isWanted func(claim string) bool,
) (*volumebinding.PodVolumes, volumebinding.ConflictReasons, error) {
	part := *pod
	part.Spec.Volumes = slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(each v1.Volume) bool {
		if each.PersistentVolumeClaim != nil {
			return !isWanted(each.PersistentVolumeClaim.ClaimName)
		}
		return !isWanted(ephemeral.VolumeClaimName(pod, &each))
	})
	claims, err := c.GetPodVolumeClaims(logger, &part)
	if err != nil {
		return nil, nil, err
	}
	return c.SchedulerVolumeBinder.FindPodVolumes(logger, &part, claims, node)
}

// provision makes the checks of allowedTopologies and capacity, which the binder skips once a volume matches.
func (c *copies) provision(
	namespace, name string, node *v1.Node,
) ([]*volumebinding.DynamicProvision, volumebinding.ConflictReasons, error) {
	claim, err := c.claims.PersistentVolumeClaims(namespace).Get(name)
	if err != nil {
		return nil, nil, err
	}
	class, err := c.classes.Get(volume.GetPersistentVolumeClaimClass(claim))
	if err != nil {
		return nil, nil, err
	}
	if !v1helper.MatchTopologySelectorTerms(class.AllowedTopologies, node.Labels) {
		return nil, volumebinding.ConflictReasons{volumebinding.ErrReasonBindConflict}, nil
	}
	provision := []*volumebinding.DynamicProvision{{PVC: claim}}
	// A lister fails only for an object that is missing.
	driver, _ := c.drivers.Get(class.Provisioner)
	if driver == nil || driver.Spec.StorageCapacity == nil || !*driver.Spec.StorageCapacity {
		return provision, nil, nil
	}
	capacities, err := c.capacities.List(labels.Everything())
	for _, capacity := range capacities {
		if capacity.StorageClassName == class.Name && hasRoom(capacity, claim, node) {
			provision[0].NodeCapacity = capacity
			return provision, nil, nil
		}
	}
	return nil, volumebinding.ConflictReasons{volumebinding.ErrReasonNotEnoughSpace}, err
}

func hasRoom(capacity *storagev1.CSIStorageCapacity, claim *v1.PersistentVolumeClaim, node *v1.Node) bool {
	largest := cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity)
	reach, err := metav1.LabelSelectorAsSelector(capacity.NodeTopology)
	return err == nil && reach.Matches(labels.Set(node.Labels)) &&
		largest != nil && largest.Value() >= claim.Spec.Resources.Requests.Storage().Value()
}

// BindPodVolumes also tells of the volumes that were passed over. It runs beside the scheduling cycle, and never in a trial.
func (c *copies) BindPodVolumes(ctx context.Context, pod *v1.Pod, volumes *volumebinding.PodVolumes) error {
	for _, provision := range volumes.DynamicProvisions {
		claim := provision.PVC
		if !slices.Contains(c.of(pod), claim.Name) {
			continue
		}
		all, _ := c.volumes.List(labels.Everything())
		all = slices.DeleteFunc(all, func(each *v1.PersistentVolume) bool {
			return each.Spec.ClaimRef != nil || !volume.CheckAccessModes(claim, each)
		})
		if fitting, _ := volume.FindMatchingVolume(claim, all, nil, nil, false, true); fitting != nil {
			c.recorder.Eventf(claim, nil, v1.EventTypeNormal, "VolumePassedOver", "Scheduling",
				"Passed over the Available volume %s, so that the claim is filled from its source. To ask for an existing "+
					"volume, use volumeName, claimRef or a selector, or annotate the claim with "+
					"berth.sched/allow-existing-volume=true", fitting.Name)
		}
	}
	return c.SchedulerVolumeBinder.BindPodVolumes(ctx, pod, volumes)
}
