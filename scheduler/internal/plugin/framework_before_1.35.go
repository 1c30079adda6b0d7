//go:build !kubernetes1.35

package plugin

import "k8s.io/kubernetes/pkg/scheduler/framework"

type (
	frameworkHandle     = framework.Handle
	frameworkPlugin     = framework.Plugin
	preFilterResult     = framework.PreFilterResult
	preFilterExtensions = framework.PreFilterExtensions
	postFilterResult    = framework.PostFilterResult
	nodeToStatusReader  = framework.NodeToStatusReader
	scoreExtensions     = framework.ScoreExtensions
	nodeScoreList       = framework.NodeScoreList
)

var _ interface {
	framework.PreFilterPlugin
	framework.FilterPlugin
	framework.PostFilterPlugin
	framework.PreScorePlugin
	framework.ScorePlugin
	framework.ReservePlugin
	framework.EnqueueExtensions
} = (*Plugin)(nil)
