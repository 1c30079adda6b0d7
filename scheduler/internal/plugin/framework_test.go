//go:build !kubernetes1.35

package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/events"
	fwk "k8s.io/kube-scheduler/framework"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"berth.sched/e2e/testenv"
	"berth.sched/scheduler/internal/guest"
)

// runScheduler runs the real scheduler in this process, where the race detector can see it.
func runScheduler(f *testenv.Fixture, args testenv.Fields) (plugin *Plugin) {
	ctx := f.T.Context()
	raw, err := json.Marshal(args)
	f.Must(err)
	defaults, err := latest.Default()
	f.Must(err)
	profile := defaults.Profiles[0]
	plugins := &profile.Plugins.MultiPoint
	plugins.Enabled = append(plugins.Enabled, config.Plugin{Name: Name, Weight: 5})
	profile.PluginConfig = append(profile.PluginConfig,
		config.PluginConfig{Name: Name, Args: &runtime.Unknown{Raw: raw}})
	build := func(ctx context.Context, args runtime.Object, handle framework.Handle) (framework.Plugin, error) {
		built, err := New(ctx, args, handle)
		plugin, _ = built.(*Plugin)
		return built, err
	}

	factory := upstream.NewInformerFactory(f.Client, 0)
	running, err := upstream.New(ctx, f.Client, factory, nil,
		func(string) events.EventRecorder { return &events.FakeRecorder{} },
		upstream.WithProfiles(profile), upstream.WithKubeConfig(f.Config),
		upstream.WithFrameworkOutOfTreeRegistry(frameworkruntime.Registry{Name: build}))
	f.Must(err)
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	f.Must(running.WaitForHandlersSync(ctx))
	var group wait.Group
	group.StartWithContext(ctx, running.Run)
	f.T.Cleanup(group.Wait)
	return plugin
}

func TestNoWakeUpIsLostWhileCyclesHintsAndReloadsOverlap(t *testing.T) {
	const pods = 60
	f, ctx := testenv.New(t, testenv.Options{}), t.Context()
	f.StartStorage(testenv.StorageOptions{})
	f.AddNodes(testenv.Nodes(pods)...)
	f.Create(testenv.Class())
	component, err := guest.Fetch(guest.Source{})
	f.Must(err)
	p := runScheduler(f, testenv.Fields{"guestCacheDir": cacheDir})

	// Each pod needs one change, made just as it is first tried. Reloads stop half way, so that
	// their wake-ups cannot stand in for the others.
	created := make([]*v1.Pod, pods)
	f.Must(testenv.InParallel(ctx, pods, func(ctx context.Context, i int) error {
		name, node := fmt.Sprint("p", i), fmt.Sprint("n", i+1)
		if i%10 == 5 && i < pods/2 {
			if err := p.replace(ctx, component, name); err != nil {
				return err
			}
		}
		if i%2 == 0 {
			created[i] = testenv.Annotated(testenv.Pod("default", name), testenv.AnnotationSelector, "for="+name)
			if err := f.Env.Create(ctx, created[i]); err != nil {
				return err
			}
			return f.Env.Annotate(ctx, testenv.Node(node), "for", name)
		}
		source := testenv.Claim("default", name+"-source")
		created[i] = testenv.Pod("default", name, name)
		if err := f.Env.Create(ctx, source, testenv.Clone("default", name, source.Name), created[i]); err != nil {
			return err
		}
		return f.Storage.Import(ctx, source, node)
	}))
	for i, pod := range created {
		if got, want := f.WaitScheduled(pod), fmt.Sprint("n", i+1); got != want {
			t.Errorf("%s is on %s, want %s", pod.Name, got, want)
		}
	}
	if left := len(p.waiting.all()); left != 0 {
		t.Errorf("%d attempts are still kept", left)
	}
}

func TestScoresFromBeforeAnIgnoredFailureAreTakenBack(t *testing.T) {
	for _, failure := range []*error{nil, new(error)} {
		c, state := &cycle{}, framework.NewCycleState()
		c.failure.Store(failure)
		state.Write(stateKey, c)
		scores := framework.NodeScoreList{{Name: "n1", Score: 100}}
		new(Plugin).NormalizeScore(t.Context(), state, nil, scores)
		if (scores[0].Score == 0) != c.failed() {
			t.Errorf("failed: %v, score: %d", c.failed(), scores[0].Score)
		}
	}
}

func TestNodeAddIsNeverRegisteredWithoutAHintForTaints(t *testing.T) {
	p := &Plugin{registered: []guest.Event{{Resource: guest.Nodes, Action: guest.Add}}}
	p.plugins = func() []any { return nil }
	events, _ := p.EventsToRegister(t.Context())
	if len(events) != 2 || events[1].Event.ActionType != fwk.UpdateNodeTaint || events[1].QueueingHintFn == nil {
		t.Errorf("got %+v", events)
	}
}

// The cost for each node, where half of them match and the guest has already been asked.
func BenchmarkFilter(b *testing.B) {
	nodes, state := tiered(5000, 4), framework.NewCycleState()
	state.Write(stateKey, knowing(nodes))
	var infos []fwk.NodeInfo
	for _, node := range nodes {
		info := framework.NewNodeInfo()
		info.SetNode(node)
		infos = append(infos, info)
	}
	p := &Plugin{}
	for i := 0; b.Loop(); i++ {
		p.Filter(b.Context(), state, nil, infos[i%len(infos)])
	}
}
