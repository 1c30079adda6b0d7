package testenv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
)

// Command is a program to run beside the control plane. Its $KUBECONFIG is the administrator's, unless Env sets
// another; it never sees the caller's cluster.
type Command struct {
	// Program is a path, or a name on PATH.
	Program string
	Args    []string
	// Env holds extra variables, as KEY=value.
	Env []string
}

// Process is a program that runs until it or its Env is stopped.
type Process struct {
	Name string
	// LogFile receives both output streams.
	LogFile string

	env     *Env
	command *exec.Cmd
	done    chan struct{}
}

// Result is what a program that ran to its end left.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run starts a program in the background.
func (e *Env) Run(command Command) (*Process, error) {
	name := filepath.Base(command.Program)
	process := &Process{Name: name, LogFile: e.newPath(name + ".log"), env: e, done: make(chan struct{})}
	log, err := os.Create(process.LogFile)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if process.command, err = e.prepare(context.Background(), command); err != nil {
		return nil, err
	}
	process.command.Stdout, process.command.Stderr = log, log

	started := make(chan error)
	go func() {
		// The parent-death signal fires when the starting thread ends, so that thread must outlive the child.
		runtime.LockOSThread()
		defer close(process.done)
		err := process.command.Start()
		started <- err
		if err == nil {
			_ = process.command.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.processes = append(e.processes, process)
	return process, nil
}

// Exec runs a program to its end. An exit status other than 0 is not an error.
func (e *Env) Exec(ctx context.Context, command Command) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	prepared, err := e.prepare(ctx, command)
	if err != nil {
		return Result{}, err
	}
	var stdout, stderr bytes.Buffer
	prepared.Stdout, prepared.Stderr = &stdout, &stderr
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = prepared.Run()
	result := Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: prepared.ProcessState.ExitCode()}
	if result.ExitCode < 0 {
		return result, fmt.Errorf("running %s: %w\n%s", command.Program, errors.Join(err, ctx.Err()), result.Stderr)
	}
	return result, nil
}

func (e *Env) prepare(ctx context.Context, command Command) (*exec.Cmd, error) {
	path, err := exec.LookPath(command.Program)
	if err != nil {
		return nil, fmt.Errorf("%w; scripts/install-tools and scripts/install-csi install the tools, see docs/testing.md", err)
	}
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return strings.HasPrefix(name, "KUBE") || strings.HasPrefix(name, "ETCD_") || strings.HasSuffix(name, "_PROXY")
	})
	own := []string{"KUBECONFIG=" + e.Kubeconfig, "KUBECACHEDIR=" + e.path("kubectl-cache")}
	prepared := exec.CommandContext(ctx, path, command.Args...)
	prepared.Env = slices.Concat(inherited, own, command.Env)
	prepared.SysProcAttr = childAttributes()
	return prepared, nil
}

// PID is the process's ID.
func (p *Process) PID() int {
	return p.command.Process.Pid
}

// Running says whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal os.Signal) {
	_ = p.command.Process.Signal(signal)
}

// Kill ends the process at once.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Stop sends SIGTERM and returns the exit status, which is -1 if a signal ended the process.
func (p *Process) Stop() int {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit status. It kills a process that is still running after Timeout, and returns -1.
func (p *Process) Wait() int {
	select {
	case <-p.done:
	case <-time.After(Timeout):
		p.Kill()
	}
	return p.command.ProcessState.ExitCode()
}

// Log is all that the process has written so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (p *Process) tail() string {
	const count, width = 30, 600
	lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
	lines = lines[max(0, len(lines)-count):]
	for i, line := range lines {
		lines[i] = line[:min(len(line), width)]
	}
	return strings.Join(lines, "\n")
}

// WaitForURL waits until the process answers 200 there. If it ends first, the error holds the end of its log.
func (p *Process) WaitForURL(ctx context.Context, url string) error {
	return p.waitUntil(ctx, "serve "+url, func(ctx context.Context) error {
		_, err := p.env.Fetch(ctx, url)
		return err
	})
}

func (p *Process) waitUntil(ctx context.Context, what string, check func(context.Context) error) error {
	err := Eventually(ctx, p.Name+" to "+what, func(ctx context.Context) error {
		if !p.Running() {
			return GiveUp(fmt.Errorf("it ended with %s", p.command.ProcessState))
		}
		return check(ctx)
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, p.tail())
	}
	return nil
}

// Fetch gets a URL, trusting the Env's certificate. Only the API server gets credentials. Any status but 200 is an error.
func (e *Env) Fetch(ctx context.Context, url string) ([]byte, error) {
	config := e.Config
	if !strings.HasPrefix(url, config.Host+"/") {
		config = rest.AnonymousClientConfig(config)
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s: %s", url, response.Status, body)
	}
	return body, err
}
