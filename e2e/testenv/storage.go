package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"berth.sched/e2e/driver"
)

// Layout is where a driver's volumes live, and where its sidecars run.
type Layout int

const (
	// Central has node-local volumes, and one provisioner for all nodes.
	Central Layout = iota
	// PerNode has node-local volumes, and sidecars on each node.
	PerNode
	// Zonal has volumes that a whole zone reaches.
	Zonal
	// NoTopology has volumes that every node reaches.
	NoTopology
)

// StorageOptions chooses a storage system. The zero value is the Central one that Class names.
type StorageOptions struct {
	// Driver is the driver's name. An Env runs one Storage of a name at a time.
	Driver string
	Layout Layout
	// CopiesAtSource is as in driver.Options.
	CopiesAtSource bool
	// CrossNamespace lets the provisioner follow ReferenceGrants. The API server needs the same feature gate.
	CrossNamespace bool
}

// Storage is the test driver behind the real CSI sidecars and Kubernetes' own volume controllers. The snapshotters
// start with the first snapshot, so that it also runs without their CRDs.
type Storage struct {
	*driver.Driver
	env    *Env
	layout Layout
	// gates are the provisioner's.
	gates string

	mutex sync.Mutex
	// pods has the driver's pod on each node, or its central one under "".
	pods           map[string]*driverPod
	takesSnapshots bool
}

// driverPod is a server of the driver with its sidecars.
type driverPod struct {
	node, socket string
	stopServer   func()
	sidecars     []*Process
}

// StartStorage runs a storage system until Stop is called. Its data stays in Dir for the next one of that name.
func (e *Env) StartStorage(options StorageOptions) (*Storage, error) {
	name := cmp.Or(options.Driver, Driver)
	keys := map[Layout]string{Central: TopologyKey, PerNode: TopologyKey, Zonal: corev1.LabelTopologyZone}
	s := &Storage{env: e, layout: options.Layout, pods: map[string]*driverPod{}, Driver: driver.New(driver.Options{
		Name: name, Root: e.path(name), TopologyKey: keys[options.Layout], CopiesAtSource: options.CopiesAtSource,
	})}
	s.gates = fmt.Sprint("CrossNamespaceVolumeDataSource=", options.CrossNamespace)
	controllers := append([]string{"persistentvolume-binder", "ephemeral-volume", "pvc-protection", "pv-protection"},
		e.controllers...)
	err := e.controllerManager.use(e, Command{Program: "kube-controller-manager", Args: e.sidecarFlags(
		"--secure-port=0", "--leader-elect=false", "--controllers="+strings.Join(controllers, ","),
	)})
	if err == nil && s.layout != PerNode {
		err = s.startPod("")
	}
	return s, err
}

// Stop ends the driver and its sidecars.
func (s *Storage) Stop() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for node := range s.pods {
		s.stopPod(node)
	}
	s.env.controllerManager.release()
	if s.takesSnapshots {
		s.env.snapshotController.release()
	}
}

// AddNode creates a node on which the driver runs.
func (s *Storage) AddNode(ctx context.Context, node *corev1.Node) error {
	registered := storagev1.CSINodeDriver{Name: s.Name, NodeID: node.Name}
	if s.TopologyKey != "" {
		registered.TopologyKeys = []string{s.TopologyKey}
	}
	csiNode := &storagev1.CSINode{ObjectMeta: named("", node.Name)}
	csiNode.Spec.Drivers = []storagev1.CSINodeDriver{registered}
	if err := s.env.Create(ctx, csiNode, node); err != nil || s.layout != PerNode {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.startPod(node.Name)
}

// RemoveNode deletes a node, and with it any sidecars that ran there.
func (s *Storage) RemoveNode(ctx context.Context, node *corev1.Node) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.stopPod(node.Name)
	return s.env.Delete(ctx, node, &storagev1.CSINode{ObjectMeta: named("", node.Name)})
}

// Restart replaces the driver's pod that serves a node, which cures the node's fault. The worst happens meanwhile:
// the calls that stalled are carried out.
func (s *Storage) Restart(node string) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	host := node
	if s.layout != PerNode {
		host = ""
	}
	s.stopPod(host)
	s.SetFault(node, driver.Fault{})
	return s.startPod(host)
}

func (s *Storage) startPod(node string) (err error) {
	pod := &driverPod{node: node, socket: s.env.newPath("csi.sock")}
	if pod.stopServer, err = s.Serve(pod.socket, node); err != nil {
		return err
	}
	s.pods[node] = pod
	// Faster retries would use up the Events that a provisioner may write within a test.
	err = s.runSidecar(pod, "csi-provisioner", "--feature-gates="+s.gates,
		"--strict-topology", "--immediate-topology=false", "--timeout=3s", "--retry-interval-max=10s",
		"--node-deployment-base-delay=200ms")
	if err == nil && s.takesSnapshots {
		return s.runSnapshotter(pod)
	}
	return err
}

func (s *Storage) stopPod(node string) {
	if pod := s.pods[node]; pod != nil {
		for _, sidecar := range pod.sidecars {
			sidecar.Kill()
		}
		pod.stopServer()
		delete(s.pods, node)
	}
}

// StartSnapshots starts the snapshotters, and creates a VolumeSnapshotClass with the driver's name. TakeSnapshot calls
// it, so only a test in which another program takes the snapshots needs to.
func (s *Storage) StartSnapshots(ctx context.Context) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.takesSnapshots {
		return nil
	}
	s.takesSnapshots = true
	err := s.env.snapshotController.use(s.env, Command{
		Program: "snapshot-controller",
		Args:    s.env.sidecarFlags("--enable-distributed-snapshotting", "--retry-interval-max=2s"),
	})
	for _, pod := range s.pods {
		err = errors.Join(err, s.runSnapshotter(pod))
	}
	class := SnapshotClasses.New("", s.Name, Fields{"driver": s.Name, "deletionPolicy": "Delete"})
	if s.env.Get(ctx, class) != nil {
		err = errors.Join(err, s.env.Create(ctx, class))
	}
	return err
}

func (s *Storage) runSnapshotter(pod *driverPod) error {
	return s.runSidecar(pod, "csi-snapshotter", "--retry-interval-max=2s")
}

func (s *Storage) runSidecar(pod *driverPod, program string, flags ...string) error {
	command := Command{Program: program, Args: s.env.sidecarFlags(append(flags, "--csi-address="+pod.socket)...)}
	if pod.node != "" {
		command.Args, command.Env = append(command.Args, "--node-deployment"), []string{"NODE_NAME=" + pod.node}
	}
	sidecar, err := s.env.Run(command)
	if err == nil {
		pod.sidecars = append(pod.sidecars, sidecar)
	}
	return err
}

func (e *Env) sidecarFlags(own ...string) []string {
	return slices.Concat(own, []string{"--kubeconfig=" + e.Kubeconfig, "--kube-api-qps=500", "--kube-api-burst=500"})
}

// sharedProcess runs for as long as any Storage needs it.
type sharedProcess struct {
	mutex   sync.Mutex
	users   int
	process *Process
}

func (p *sharedProcess) use(e *Env, command Command) (err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.users++; p.users == 1 {
		p.process, err = e.Run(command)
	}
	return err
}

func (p *sharedProcess) release() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.users--; p.users == 0 && p.process != nil {
		p.process.Kill()
	}
}
