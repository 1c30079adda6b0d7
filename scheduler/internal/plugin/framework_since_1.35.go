//go:build kubernetes1.35

package plugin

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

type (
	frameworkHandle     = fwk.Handle
	frameworkPlugin     = fwk.Plugin
	preFilterResult     = fwk.PreFilterResult
	preFilterExtensions = fwk.PreFilterExtensions
	postFilterResult    = fwk.PostFilterResult
	nodeToStatusReader  = fwk.NodeToStatusReader
	scoreExtensions     = fwk.ScoreExtensions
	nodeScoreList       = fwk.NodeScoreList
)

var _ interface {
	fwk.PreFilterPlugin
	fwk.FilterPlugin
	fwk.PostFilterPlugin
	fwk.PreScorePlugin
	fwk.ScorePlugin
	fwk.ReservePlugin
	fwk.EnqueueExtensions
	fwk.SignPlugin
} = (*Plugin)(nil)

// SignPod lets the scheduler reuse one pod's ranking of the nodes for the next, unless the guest has a say: what it
// answers depends on more than the pod. Without this method, no pod of the profile would be batched.
func (p *Plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	if p.current.Load().Concerns.Include(pod) {
		return nil, fwk.NewStatus(fwk.Unschedulable, "pods that concern the guest are not signable")
	}
	return nil, nil
}
