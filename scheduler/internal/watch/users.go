package watch

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"berth.sched/scheduler/internal/guest"
)

const byClaim = "berth/claim"

func claimsOfPlacedPod(object any) (claims []string, _ error) {
	pod := object.(*v1.Pod)
	if pod.Spec.NodeName == "" {
		return nil, nil
	}
	for i := range pod.Spec.Volumes {
		switch volume := &pod.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil:
			claims = append(claims, cache.NewObjectName(pod.Namespace, volume.PersistentVolumeClaim.ClaimName).String())
		case volume.Ephemeral != nil:
			claims = append(claims, cache.NewObjectName(pod.Namespace, pod.Name+"-"+volume.Name).String())
		}
	}
	return claims, nil
}

// UsersOfClaim implements guest.Cluster. The scheduler's informer leaves out the pods that have finished.
func (c *Cluster) UsersOfClaim(namespace, claim string) (map[string]string, error) {
	pods, err := c.api.shared[guest.Pods].GetIndexer().ByIndex(byClaim, cache.NewObjectName(namespace, claim).String())
	users := map[string]string{}
	for _, object := range pods {
		pod := object.(*v1.Pod)
		node, exists, _ := c.api.shared[guest.Nodes].GetIndexer().GetByKey(pod.Spec.NodeName)
		if exists && pod.DeletionTimestamp == nil && !isUnreachable(node.(*v1.Node)) {
			users[pod.Name] = pod.Spec.NodeName
		}
	}
	return users, err
}

func isUnreachable(node *v1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool {
		return taint.Key == v1.TaintNodeUnreachable
	}) || slices.ContainsFunc(node.Status.Conditions, func(condition v1.NodeCondition) bool {
		return condition.Type == v1.NodeReady && condition.Status == v1.ConditionUnknown
	})
}
