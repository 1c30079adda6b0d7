// Command berth-scheduler is kube-scheduler, with all its flags, plus the plugin Berth.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"
	_ "k8s.io/component-base/metrics/prometheus/clientgo"
	_ "k8s.io/component-base/metrics/prometheus/version"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"berth.sched/scheduler/internal/plugin"
)

func main() {
	command := app.NewSchedulerCommand(app.WithPlugin(plugin.Name, plugin.New))
	command.Use = "berth-scheduler"
	command.Long += "\n\nThis build adds the plugin Berth, which a profile in --config must enable."
	os.Exit(cli.Run(command))
}
