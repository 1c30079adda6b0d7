package testenv

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
)

// SchedulerOptions chooses a scheduler. The zero value is berth-scheduler with the embedded guest, acting as the
// default scheduler with an administrator's rights.
type SchedulerOptions struct {
	// Stock runs the kube-scheduler on PATH instead, without the plugin.
	Stock bool
	// PluginOff runs berth-scheduler without the plugin.
	PluginOff bool
	// Program replaces the path of the program.
	Program string
	// Name is the profile's schedulerName.
	Name string
	// Args are the plugin's, such as guestURL.
	Args Fields
	// Kubeconfig is the path of another user's kubeconfig.
	Kubeconfig string
	// Config replaces top-level fields of the KubeSchedulerConfiguration, such as profiles or extenders.
	// clientConnection is always the Env's.
	Config Fields
	Flags  []string
	Env    []string
}

// NoFlush is a flag that stops the scheduler from retrying parked pods every five minutes.
const NoFlush = "--pod-max-in-unschedulable-pods-duration=24h"

// Scheduler is a running scheduler.
type Scheduler struct {
	*Process
	// URL serves /metrics and /debug/pprof to anyone; see Env.Fetch.
	URL string
}

// Profile is a scheduler profile with the plugin and these arguments.
func Profile(name string, args Fields) Fields {
	profile := Fields{
		"schedulerName": name,
		"plugins":       Fields{"multiPoint": Fields{"enabled": []Fields{{"name": "Berth", "weight": 5}}}},
	}
	if args != nil {
		profile["pluginConfig"] = []Fields{{"name": "Berth", "args": args}}
	}
	return profile
}

// StartScheduler returns once the scheduler is ready. If it ends first, the error holds the end of its log.
func (e *Env) StartScheduler(ctx context.Context, options SchedulerOptions) (*Scheduler, error) {
	program, err := options.program()
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(options.config(cmp.Or(options.Kubeconfig, e.Kubeconfig)))
	if err != nil {
		return nil, err
	}
	configFile, err := e.WriteFile("scheduler.json", config)
	if err != nil {
		return nil, err
	}
	ports, err := FreePorts(1)
	if err != nil {
		return nil, err
	}
	process, err := e.Run(Command{Program: program, Env: options.Env, Args: append([]string{
		"--config=" + configFile,
		"--bind-address=" + loopback,
		"--secure-port=" + strconv.Itoa(ports[0]),
		"--tls-cert-file=" + e.path(certFile),
		"--tls-private-key-file=" + e.path(keyFile),
		"--authorization-always-allow-paths=/healthz,/livez,/readyz,/metrics,/debug/pprof/*",
	}, options.Flags...)})
	if err != nil {
		return nil, err
	}
	scheduler := &Scheduler{Process: process, URL: "https://" + Address(ports[0])}
	if err := process.WaitForURL(ctx, scheduler.URL+"/readyz"); err != nil {
		process.Kill()
		return nil, err
	}
	return scheduler, nil
}

// Metrics reads the scheduler's endpoint.
func (s *Scheduler) Metrics(ctx context.Context) (Metrics, error) {
	return s.env.Metrics(ctx, s.URL+"/metrics")
}

// WaitGuest waits until the guest with this digest serves.
func (s *Scheduler) WaitGuest(ctx context.Context, digest string) error {
	return s.waitUntil(ctx, "run "+digest, func(ctx context.Context) error {
		metrics, err := s.Metrics(ctx)
		if err == nil && metrics.Sum("scheduler_berth_guest_info", `digest="`+digest+`"`) != 1 {
			return errors.New("it reports no such guest")
		}
		return err
	})
}

// WaitParked waits until the scheduler's queue holds this many parked pods and no others, and returns its metrics.
func (s *Scheduler) WaitParked(ctx context.Context, count int) (metrics Metrics, err error) {
	err = Eventually(ctx, fmt.Sprintf("%d pods to be parked", count), func(ctx context.Context) error {
		if metrics, err = s.Metrics(ctx); err != nil {
			return err
		}
		parked, queued := metrics.Pending("unschedulable"), metrics.Pending("active")+metrics.Pending("backoff")
		if parked != count || queued != 0 {
			return fmt.Errorf("%d are parked and %d queued", parked, queued)
		}
		return nil
	})
	return metrics, err
}

func (o SchedulerOptions) program() (string, error) {
	switch {
	case o.Program != "":
		return o.Program, nil
	case o.Stock:
		return Versioned("kube-scheduler"), nil
	default:
		return Dist(Versioned("berth-scheduler"))
	}
}

func (o SchedulerOptions) config(kubeconfig string) Fields {
	name := cmp.Or(o.Name, "default-scheduler")
	profile := Profile(name, o.Args)
	if o.Stock || o.PluginOff {
		profile = Fields{"schedulerName": name}
	}
	config := Fields{
		"apiVersion":                "kubescheduler.config.k8s.io/v1",
		"kind":                      "KubeSchedulerConfiguration",
		"leaderElection":            Fields{"leaderElect": false},
		"enableContentionProfiling": false,
		"profiles":                  []Fields{profile},
	}
	maps.Copy(config, o.Config)
	config["clientConnection"] = Fields{"kubeconfig": kubeconfig, "qps": 5000, "burst": 5000}
	return config
}
