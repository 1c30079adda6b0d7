package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"berth.sched/e2e/testenv"
)

func TestTheCommandConnectsAsKubectlDoes(t *testing.T) {
	t.Parallel()
	authority := newClientAuthority(t)
	f := testenv.New(t, testenv.Options{APIServerFlags: []string{"--client-ca-file=" + authority.file}})
	kubeconfig := func(f *testenv.Fixture, user *clientapi.AuthInfo, cluster *clientapi.Cluster) string {
		config, err := clientcmd.LoadFromFile(f.Kubeconfig)
		f.Must(err)
		current := config.Contexts[config.CurrentContext]
		if config.AuthInfos[current.AuthInfo] = user; cluster != nil {
			config.Clusters[current.Cluster] = cluster
		}
		path := filepath.Join(f.T.TempDir(), "kubeconfig")
		f.Must(clientcmd.WriteToFile(*config, path))
		return "--kubeconfig=" + path
	}
	explain := func(f *testenv.Fixture, flag string, variables ...string) testenv.Result {
		return f.Exec(testenv.Command{Program: f.Path(testenv.Dist("berth")), Args: []string{"explain", flag}, Env: variables})
	}

	t.Run("an exec plugin runs once, and again when its certificate ends", func(t *testing.T) {
		f := f.For(t)
		answer, runs := filepath.Join(t.TempDir(), "answer"), filepath.Join(t.TempDir(), "runs")
		publish := func(end time.Time) {
			text, err := json.Marshal(testenv.Fields{"kind": "ExecCredential", "status": testenv.Fields{
				"clientCertificateData": asPEM("CERTIFICATE", authority.issue(end)), "clientKeyData": authority.keyPEM(), "expirationTimestamp": end,
			}})
			f.Must(err)
			f.Must(testenv.ReplaceFile(answer, text))
		}
		flag := kubeconfig(f, &clientapi.AuthInfo{Exec: &clientapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientapi.NeverExecInteractiveMode,
			Command: "sh", Args: []string{"-c", `echo >> "$0"; cat "$1"`, runs, answer},
		}}, nil)
		publish(time.Now().Add(time.Hour))
		result := f.Berth("doctor", flag)
		if lines, _ := os.ReadFile(runs); result.ExitCode != 0 || len(lines) != 1 {
			t.Fatalf("it ran %d times: %+v", len(lines), result)
		}

		end := time.Now().Add(10 * time.Second)
		publish(end)
		controller := launchController(f, flag, "--leader-elect=false")
		f.Eventually("the plugin to run", func(context.Context) error {
			lines, _ := os.ReadFile(runs)
			return testenv.ContainsAll(string(lines), "\n\n")
		})
		publish(end.Add(time.Hour))
		f.Must(controller.WaitForURL(t.Context(), controller.URL+"/readyz"))
		time.Sleep(time.Until(end))
		newRepairFixture(f).settle()
	})

	t.Run("a certificate of version 1 gets advice", func(t *testing.T) {
		user := &clientapi.AuthInfo{
			ClientCertificateData: []byte(asPEM("CERTIFICATE", authority.versionOne())), ClientKeyData: []byte(authority.keyPEM()),
		}
		f := f.For(t)
		f.Must(testenv.ContainsAll(explain(f, kubeconfig(f, user, nil)).Stderr, "X.509 version 1", "signed again"))
	})

	t.Run("an OIDC token that has expired is refreshed", func(t *testing.T) {
		f := f.For(t)
		token := func(end time.Time) string {
			return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, end.Unix())) + ".c2ln"
		}
		fresh := token(time.Now().Add(time.Hour))
		var shown atomic.Value
		// One stand-in is both the issuer and the API server.
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/.well-known/openid-configuration":
				fmt.Fprintf(w, `{"token_endpoint": "https://%s/token"}`, r.Host)
			case "/token":
				fmt.Fprintf(w, `{"id_token": %q}`, fresh)
			default:
				shown.Store(r.Header.Get("Authorization"))
				w.WriteHeader(http.StatusForbidden)
			}
		}))
		served := authority.sign(&x509.Certificate{
			Subject: pkix.Name{CommonName: "issuer"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour),
		})
		server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{served}, PrivateKey: authority.key}}}
		server.StartTLS()
		defer server.Close()
		user := &clientapi.AuthInfo{AuthProvider: &clientapi.AuthProviderConfig{Name: "oidc", Config: map[string]string{
			"idp-issuer-url": server.URL, "client-id": "berth", "client-secret": "s", "refresh-token": "r", "id-token": token(time.Unix(1, 0)),
		}}}
		result := explain(f, kubeconfig(f, user, &clientapi.Cluster{Server: server.URL, InsecureSkipTLSVerify: true}), "SSL_CERT_FILE="+authority.file)
		if shown.Load() != "Bearer "+fresh {
			t.Errorf("the server was shown %v: %+v", shown.Load(), result)
		}
	})

	t.Run("a proxy needs no scheme", func(t *testing.T) {
		f := f.For(t)
		var target atomic.Value
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			target.Store(r.Host)
			w.WriteHeader(http.StatusForbidden)
		}))
		defer proxy.Close()
		flag := kubeconfig(f, &clientapi.AuthInfo{}, &clientapi.Cluster{Server: "https://cluster.invalid:6443"})
		if result := explain(f, flag, "HTTPS_PROXY="+strings.TrimPrefix(proxy.URL, "http://")); target.Load() != "cluster.invalid:6443" {
			t.Errorf("the proxy was asked for %v: %+v", target.Load(), result)
		}
	})
}

// clientAuthority signs certificates. They all share its key.
type clientAuthority struct {
	t    *testing.T
	key  *ecdsa.PrivateKey
	own  *x509.Certificate
	file string
}

func newClientAuthority(t *testing.T) *clientAuthority {
	a := &clientAuthority{t: t, file: filepath.Join(t.TempDir(), "ca.crt"), own: &x509.Certificate{
		Subject: pkix.Name{CommonName: "clients"}, NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
	}}
	var err error
	a.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.must(err)
	a.must(os.WriteFile(a.file, []byte(asPEM("CERTIFICATE", a.sign(a.own))), 0o600))
	return a
}

func (a *clientAuthority) must(err error) {
	if err != nil {
		a.t.Fatal(err)
	}
}

func (a *clientAuthority) sign(template *x509.Certificate) []byte {
	template.NotBefore = time.Now().Add(-time.Hour)
	signed, err := x509.CreateCertificate(rand.Reader, template, a.own, a.key.Public(), a.key)
	a.must(err)
	return signed
}

func (a *clientAuthority) issue(end time.Time) []byte {
	return a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}, NotAfter: end})
}

// versionOne drops the field that names the version, since Go writes only version 3.
func (a *clientAuthority) versionOne() []byte {
	var certificate struct {
		Body                 []asn1.RawValue
		Algorithm, Signature asn1.RawValue
	}
	_, err := asn1.Unmarshal(a.issue(time.Now().Add(time.Hour)), &certificate)
	a.must(err)
	certificate.Body = certificate.Body[1:7]
	encoded, err := asn1.Marshal(certificate)
	a.must(err)
	return encoded
}

func (a *clientAuthority) keyPEM() string {
	encoded, err := x509.MarshalPKCS8PrivateKey(a.key)
	a.must(err)
	return asPEM("PRIVATE KEY", encoded)
}

func asPEM(kind string, content []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
}
