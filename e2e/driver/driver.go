// Package driver is a small CSI driver for tests. Each volume and snapshot is a file in the folder of its place, which
// is a node or a zone. It knows nothing of Kubernetes or Berth, so it is an independent judge of where data can go.
package driver

import (
	"context"
	"net"
	"slices"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
)

// Shared is the one place of a driver without topology.
const Shared = "shared"

// Options describes a storage system.
type Options struct {
	Name string
	// Root is the folder with the data.
	Root string
	// TopologyKey is the node label whose value is the place. Without one the driver has no topology.
	TopologyKey string
	// CopiesAtSource makes a copy where its source is, whatever was asked for, in place of refusing with NotFound.
	CopiesAtSource bool
}

// Fault is what goes wrong in one place. The zero value is health.
type Fault struct {
	// Code fails each call that would make a volume. With ResourceExhausted the place is full.
	Code codes.Code
	// Stall holds each such call, however soon its caller gives up, and runs it once the fault is lifted.
	Stall bool
	// Orphan makes a copy empty, without saying what it is a copy of, and then refuses to delete it.
	Orphan bool
	// SlowSnapshots keeps new snapshots from turning ready.
	SlowSnapshots bool
}

// Call is a finished request for a volume.
type Call struct {
	Volume, Place string
	Code          codes.Code
}

// Driver is the storage system, which any number of servers share.
type Driver struct {
	Options

	mutex   sync.Mutex
	changed *sync.Cond
	faults  map[string]Fault
	stalled int
	calls   []Call
}

// New returns a healthy storage system, with whatever Root already holds.
func New(options Options) *Driver {
	d := &Driver{Options: options, faults: map[string]Fault{}}
	d.changed = sync.NewCond(&d.mutex)
	return d
}

// Serve answers on a Unix socket until stop is called. With a node, it serves only the data on that node.
func (d *Driver) Serve(socket, node string) (stop func(), err error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	grpcServer, s := grpc.NewServer(), &server{Driver: d, node: node}
	csi.RegisterIdentityServer(grpcServer, s)
	csi.RegisterControllerServer(grpcServer, s)
	csi.RegisterNodeServer(grpcServer, s)
	// Serve fails only once the server has been stopped.
	go func() { _ = grpcServer.Serve(listener) }()
	return grpcServer.Stop, nil
}

// SetFault replaces the fault of a place.
func (d *Driver) SetFault(place string, fault Fault) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.faults[place] = fault
	d.changed.Broadcast()
}

// Heal lifts every fault, and returns once the calls that stalled have run.
func (d *Driver) Heal() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	clear(d.faults)
	d.changed.Broadcast()
	for d.stalled > 0 {
		d.changed.Wait()
	}
}

// Calls lists the finished requests for a volume of this name.
func (d *Driver) Calls(volume string) []Call {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(d.calls), func(call Call) bool { return call.Volume != volume })
}

// server is the driver as one sidecar sees it.
type server struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedControllerServer
	csi.UnimplementedNodeServer
	*Driver
	node string
}

func (s *server) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: s.Name, VendorVersion: "1"}, nil
}

func (*server) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	return &csi.ProbeResponse{}, nil
}

func (s *server) GetPluginCapabilities(
	context.Context, *csi.GetPluginCapabilitiesRequest,
) (*csi.GetPluginCapabilitiesResponse, error) {
	services := []csi.PluginCapability_Service_Type{csi.PluginCapability_Service_CONTROLLER_SERVICE}
	if s.TopologyKey != "" {
		services = append(services, csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS)
	}
	response := &csi.GetPluginCapabilitiesResponse{}
	for _, service := range services {
		response.Capabilities = append(response.Capabilities, &csi.PluginCapability{
			Type: &csi.PluginCapability_Service_{Service: &csi.PluginCapability_Service{Type: service}},
		})
	}
	return response, nil
}

func (*server) ControllerGetCapabilities(
	context.Context, *csi.ControllerGetCapabilitiesRequest,
) (*csi.ControllerGetCapabilitiesResponse, error) {
	response := &csi.ControllerGetCapabilitiesResponse{}
	for _, rpc := range []csi.ControllerServiceCapability_RPC_Type{
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME,
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
		csi.ControllerServiceCapability_RPC_CLONE_VOLUME,
	} {
		response.Capabilities = append(response.Capabilities, &csi.ControllerServiceCapability{
			Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: rpc}},
		})
	}
	return response, nil
}

func (s *server) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: s.node, AccessibleTopology: s.topology(s.node)}, nil
}

func (d *Driver) topology(place string) *csi.Topology {
	return &csi.Topology{Segments: map[string]string{d.TopologyKey: place}}
}
