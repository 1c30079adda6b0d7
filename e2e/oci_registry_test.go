package e2e

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/util/cert"

	"berth.sched/e2e/testenv"
)

const (
	registryPassword = "correct-horse"
	registryBcrypt   = "$2b$04$berthberthberthberthbejLvu0yCSeK8k3SUMB4eyGIbnHxRTXtq"
)

// privateRegistry is a docker-registry with a password and a certificate authority of its own.
type privateRegistry struct {
	*testenv.Process
	repository   string
	ca           string
	caFile       string
	dockerConfig []byte
	// env makes a program find dockerConfig.
	env []string
}

func startRegistry(f *testenv.Fixture) *privateRegistry {
	f.T.Helper()
	ports, err := testenv.FreePorts(1)
	f.Must(err)
	host, dir := testenv.Address(ports[0]), f.T.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		return f.Path(path, os.WriteFile(path, content, 0o600))
	}
	encode := func(fields testenv.Fields) []byte {
		text, err := json.Marshal(fields)
		f.Must(err)
		return text
	}
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	f.Must(err)
	login := testenv.Fields{"username": "operator", "password": registryPassword}
	registry := &privateRegistry{
		repository:   "oci://" + host + "/berth",
		ca:           string(chain),
		caFile:       write("tls.crt", chain),
		dockerConfig: encode(testenv.Fields{"auths": testenv.Fields{host: login}}),
		env:          []string{"DOCKER_CONFIG=" + dir},
	}
	write("config.json", registry.dockerConfig)
	passwords := write("htpasswd", []byte("operator:"+registryBcrypt))
	config := write("registry.yml", encode(testenv.Fields{
		"version": "0.1",
		"storage": testenv.Fields{"filesystem": testenv.Fields{"rootdirectory": dir}},
		"auth":    testenv.Fields{"htpasswd": testenv.Fields{"realm": "test", "path": passwords}},
		"http": testenv.Fields{
			"addr": host,
			"tls":  testenv.Fields{"certificate": registry.caFile, "key": write("tls.key", key)},
		},
	}))
	registry.Process = f.Run(testenv.Command{Program: "docker-registry", Args: []string{"serve", config}})
	f.Eventually("the registry to listen", func(context.Context) error {
		return testenv.ContainsAll(registry.Log(), "listening on")
	})
	return registry
}

// push returns the pinned reference, and the digest of the component itself.
func (r *privateRegistry) push(f *testenv.Fixture, file, tag string) (pinned, digest string) {
	f.T.Helper()
	result := f.Exec(testenv.Command{
		Program: f.Path(testenv.Dist("berth")),
		Args:    []string{"push", file, r.repository + ":" + tag, "--ca-file", r.caFile},
		Env:     r.env,
	})
	if result.ExitCode != 0 {
		f.T.Fatalf("berth push: %s", result.Stderr)
	}
	var report struct{ Digest string }
	f.Must(json.Unmarshal([]byte(f.Berth("inspect", file, "-o", "json").Stdout), &report))
	return strings.TrimSpace(result.Stdout), report.Digest
}

func awaitGuest(f *testenv.Fixture, scheduler *testenv.Scheduler, digest string) {
	f.T.Helper()
	f.Must(scheduler.WaitGuest(f.T.Context(), digest))
}
