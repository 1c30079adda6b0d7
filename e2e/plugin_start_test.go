package e2e

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"berth.sched/e2e/testenv"
)

// pluginCluster has the nodes n1 to n3, of which n2 has the annotation tier=gold.
func pluginCluster(t *testing.T, options testenv.Options) *testenv.Fixture {
	f := testenv.New(t, options)
	gold := testenv.Annotated(testenv.Node("n2"), "tier", "gold")
	f.StartStorage(testenv.StorageOptions{})
	f.AddNodes(testenv.Node("n1"), gold, testenv.Node("n3"))
	f.Create(testenv.Class())
	return f
}

// pluginPod creates a pod for a profile, with an annotation selector unless that is empty.
func pluginPod(f *testenv.Fixture, profile, selector string) *corev1.Pod {
	f.T.Helper()
	pod := testenv.Pod(f.NewNamespace(), "app")
	pod.Spec.SchedulerName = profile
	if selector != "" {
		testenv.Annotated(pod, testenv.AnnotationSelector, selector)
	}
	f.Create(pod)
	return pod
}

// pluginGuest returns a test guest, or the embedded one for "berth", and its digest.
func pluginGuest(f *testenv.Fixture, name string) ([]byte, string) {
	f.T.Helper()
	path, err := testenv.Guest(name)
	if name == "berth" {
		path, err = testenv.Dist("berth.wasm")
	}
	component, err := os.ReadFile(f.Path(path, err))
	f.Must(err)
	return component, testenv.Digest(component)
}

func TestPluginStart(t *testing.T) {
	shared := pluginCluster(t, testenv.Options{})
	component, digest := pluginGuest(shared, "berth")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/berth.wasm" {
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write(component)
	}))
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	shared.Must(err)
	certificate, err := tls.X509KeyPair(chain, key)
	shared.Must(err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	defer server.Close()
	caFile := shared.Path(shared.WriteFile("ca.pem", chain))
	file := func(path string, err error) string { return "file://" + shared.Path(path, err) }
	wrong := strings.Repeat("0", 64)

	type args = testenv.Fields
	for name, test := range map[string]struct {
		args args
		want []string
	}{
		"an unknown argument": {args{"guestUrl": "file:///a"}, []string{"unknown field", "guestUrl"}},
		"an unknown policy":   {args{"failurePolicy": "Maybe"}, []string{"failurePolicy", "Maybe"}},
		"an unknown scheme":   {args{"guestURL": "ftp://127.0.0.1/a"}, []string{"guestURL", "ftp://127.0.0.1/a"}},
		"a missing file":      {args{"guestURL": "file:///no/such.wasm"}, []string{"guestURL", "/no/such.wasm"}},
		"no WebAssembly": {
			args{"guestURL": file(shared.WriteFile("notes.txt", []byte("hello")))},
			[]string{"guestURL", "notes.txt", "not a WebAssembly file"},
		},
		"another version": {args{"guestURL": file(testenv.Guest("other-version"))}, []string{"guestURL", "version"}},
		"a guest that traps, even with Ignore": {
			args{"guestURL": file(testenv.Guest("trap-in-configure")), "failurePolicy": "Ignore"},
			[]string{"guestURL", "trap-in-configure", "trapped"},
		},
		"a bad configuration": {args{"guestConfig": "drivrs: {}"}, []string{"guestConfig", "drivrs"}},
		"a file's wrong digest": {
			args{"guestURL": file(testenv.Dist("berth.wasm")), "guestSHA256": wrong},
			[]string{"guestSHA256", digest, wrong},
		},
		"the embedded guest's wrong digest": {args{"guestSHA256": wrong}, []string{"guestSHA256", "embedded", wrong}},
		"an untrusted server": {
			args{"guestURL": server.URL + "/berth.wasm"}, []string{"guestURL", "certificate"},
		},
		"a missing page": {
			args{"guestURL": server.URL + "/other.wasm?token=secret", "guestCAFile": caFile},
			[]string{"guestURL", "other.wasm", "404"},
		},
	} {
		t.Run(name+" stops it", func(t *testing.T) {
			scheduler, err := shared.Env.StartScheduler(t.Context(), testenv.SchedulerOptions{Args: test.args})
			if err == nil {
				scheduler.Kill()
				t.Fatal("it started")
			}
			shared.For(t).Must(testenv.ContainsAll(err.Error(), test.want...))
			if strings.Contains(err.Error(), "secret") {
				t.Errorf("a token was logged: %v", err)
			}
		})
	}

	t.Run("a guest comes over HTTPS, and the runtime's warnings reach the log", func(t *testing.T) {
		f := shared.For(t)
		scheduler := f.StartScheduler(testenv.SchedulerOptions{Args: args{
			"guestURL": server.URL + "/berth.wasm?token=secret", "guestCAFile": caFile, "guestSHA256": digest,
			"guestCacheDir": caFile + "/not-a-folder",
		}})
		expectScheduledOn(f, pluginPod(f, "", "tier=gold"), "n2")
		f.Must(testenv.ContainsAll(scheduler.Log(), "Loaded the guest", digest, "not caching compiled code"))
		if strings.Contains(scheduler.Log(), "secret") {
			t.Error("a token was logged")
		}
	})
}
