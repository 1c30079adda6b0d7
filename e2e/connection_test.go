package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"berth.sched/e2e/testenv"
)

func TestReachingTheAPIServer(t *testing.T) {
	f := testenv.New(t, testenv.Options{})
	f.Must(testenv.InParallel(t.Context(), 201, func(ctx context.Context, i int) error {
		return f.Env.Create(ctx, testenv.Node(fmt.Sprint("n", i)))
	}))

	t.Run("the controller finishes a throttled list", func(t *testing.T) {
		f := f.For(t)
		proxy := startLaggingProxy(f)
		proxy.throttle.Store(true)
		controller := launchController(f, "--kubeconfig="+proxy.kubeconfig)
		f.Must(controller.WaitForURL(t.Context(), controller.URL+"/readyz"))
		if count := proxy.refusals.Load(); count < 2 {
			t.Errorf("only %d pages were refused", count)
		}
	})

	t.Run("a loopback server is proxied only if the kubeconfig says so", func(t *testing.T) {
		f := f.For(t)
		var asked atomic.Bool
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			asked.Store(true)
			w.WriteHeader(http.StatusForbidden)
		}))
		defer proxy.Close()
		explain := func(kubeconfig string) testenv.Result {
			return f.Exec(testenv.Command{
				Program: f.Path(testenv.Dist("berth")),
				Args:    []string{"explain", "--kubeconfig", kubeconfig},
				Env:     []string{"HTTPS_PROXY=" + proxy.URL, "NO_PROXY=", "no_proxy="},
			})
		}
		if result := explain(f.Kubeconfig); result.ExitCode != 0 || asked.Load() {
			t.Errorf("the variable was applied: %+v", result)
		}

		config, err := clientcmd.LoadFromFile(f.Kubeconfig)
		f.Must(err)
		for _, cluster := range config.Clusters {
			cluster.ProxyURL = proxy.URL
		}
		text, err := clientcmd.Write(*config)
		f.Must(err)
		if result := explain(f.Path(f.WriteFile("proxied.conf", text))); result.ExitCode != 2 || !asked.Load() {
			t.Errorf("proxy-url was ignored: %+v", result)
		}
	})
}
