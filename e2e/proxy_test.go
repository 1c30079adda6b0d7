package e2e

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"berth.sched/e2e/testenv"
)

// laggingProxy stands before the API server, notes the requests, and can hold back a resource's watches.
type laggingProxy struct {
	kubeconfig string
	gates      sync.Map
	mutex      sync.Mutex
	requests   []string
	// With throttle set, a page that continues a list is refused unless it was the last thing asked of its resource.
	throttle  atomic.Bool
	lastAsked sync.Map
	refusals  atomic.Int32
	// waiting counts the requests that are held back.
	waiting atomic.Int32
}

var heldVerbs = map[string]string{http.MethodGet: "list", http.MethodPost: "create"}

func startLaggingProxy(f *testenv.Fixture) *laggingProxy {
	target, err := url.Parse(f.Config.Host)
	f.Must(err)
	p, forward := &laggingProxy{}, httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(f.Config)
	f.Must(err)
	forward.FlushInterval, forward.ErrorLog = -1, log.New(io.Discard, "", 0)
	forward.ModifyResponse = func(response *http.Response) error {
		request := response.Request
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.requests = append(p.requests, request.Method+" "+request.URL.RequestURI())
		if request.URL.Query().Has("watch") {
			response.Body = gatedBody{response.Body, p.gate(path.Base(request.URL.Path))}
		}
		return nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := r.URL.Query().Get("continue")
		if last, _ := p.lastAsked.Swap(r.URL.Path, token); p.throttle.Load() && token != "" && token != last {
			p.refusals.Add(1)
			w.Header().Set("Retry-After", "1")
			http.Error(w, "too many requests", http.StatusTooManyRequests)
			return
		}
		if verb := heldVerbs[r.Method]; verb != "" && !r.URL.Query().Has("watch") {
			p.waiting.Add(1)
			gate := p.gate(verb + " " + path.Base(r.URL.Path))
			gate.RLock()
			p.waiting.Add(-1)
			gate.RUnlock()
		}
		forward.ServeHTTP(w, r)
	}))
	f.T.Cleanup(server.Close)
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		CurrentContext: "proxy",
	})
	f.Must(err)
	p.kubeconfig = f.Path(f.WriteFile("proxy.conf", text))
	return p
}

func (p *laggingProxy) seen() []string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Clone(p.requests)
}

func (p *laggingProxy) gate(resource string) *sync.RWMutex {
	gate, _ := p.gates.LoadOrStore(resource, &sync.RWMutex{})
	return gate.(*sync.RWMutex)
}

// hold stops a resource's changes, or with "list " or "create " before its name those requests, until catchUp is
// called or the test ends.
func (p *laggingProxy) hold(t *testing.T, resource string) (catchUp func()) {
	p.gate(resource).Lock()
	catchUp = sync.OnceFunc(p.gate(resource).Unlock)
	t.Cleanup(catchUp)
	return catchUp
}

func (p *laggingProxy) awaitHeldList(f *testenv.Fixture) {
	f.Eventually("a list to be held back", func(context.Context) error {
		if p.waiting.Load() == 0 {
			return errors.New("none is")
		}
		return nil
	})
}

type gatedBody struct {
	io.ReadCloser
	gate *sync.RWMutex
}

func (b gatedBody) Read(buffer []byte) (int, error) {
	count, err := b.ReadCloser.Read(buffer)
	b.gate.RLock()
	defer b.gate.RUnlock()
	return count, err
}
