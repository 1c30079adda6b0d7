package plugin

// A guest may excuse a claim from its source because a free volume fits it. But VolumeBinding gives volumes away
// before any watch shows that, and would then provision the claim. So the guest is asked again once that is known.

import (
	"encoding/json"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"berth.sched/scheduler/internal/guest"
)

// asProvisioned is a cluster in which some claims of the pod in hand already have their node.
type asProvisioned struct {
	guest.Cluster
	claims []*v1.PersistentVolumeClaim
	node   string
}

func (c asProvisioned) Get(resource, namespace, name string) ([]byte, error) {
	for _, claim := range c.claims {
		if resource == "persistentvolumeclaims" && claim.Namespace == namespace && claim.Name == name {
			claim = claim.DeepCopy()
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volume.AnnSelectedNode, c.node)
			return json.Marshal(claim)
		}
	}
	return c.Cluster.Get(resource, namespace, name)
}

// confirm returns an error unless the guest accepts the node when it knows which claims get no free volume there.
func (p *Plugin) confirm(pod *v1.Pod, nodeName string) error {
	node, err := p.nodes.Get(nodeName)
	if err != nil {
		return err
	}
	provisioned, err := p.provisioned(pod, node)
	if len(provisioned) == 0 {
		return err
	}
	current, reason, hook, started := p.current.Load(), "", p.metrics.preFilter, time.Now()
	cluster := &lookUps{Cluster: current.cluster}
	attempt, err := current.PreFilter(pod, asProvisioned{cluster, provisioned, node.Name})
	if cluster.tooEarly != nil {
		return cluster.tooEarly
	}
	if err == nil {
		if reason = attempt.Hold; attempt.Filters {
			hook, started = p.metrics.filter, time.Now()
			var reasons []string
			if reasons, err = attempt.Filter(attempt.Reads.Project(nil, node)); err == nil {
				reason = reasons[0]
			}
		}
	}
	if err != nil {
		hook.failed(started, err)
	}
	if err != nil && p.args.FailurePolicy == ignore {
		p.reportIgnored(pod, err)
		return nil
	}
	if reason != "" {
		return fmt.Errorf("another claim has taken the free volume on %s, and without it: %s", node.Name, reason)
	}
	return err
}
