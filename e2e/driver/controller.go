package driver

import (
	"bytes"
	"cmp"
	"context"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func (s *server) CreateVolume(_ context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	place := cmp.Or(s.node, Shared)
	if preferred := request.GetAccessibilityRequirements().GetPreferred(); s.node == "" && len(preferred) > 0 {
		place = preferred[0].Segments[s.TopologyKey]
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for s.stalled++; s.faults[place].Stall; {
		s.changed.Wait()
	}
	s.stalled--
	s.changed.Broadcast()

	volume, err := s.create(request, place)
	s.calls = append(s.calls, Call{request.Name, place, status.Code(err)})
	return &csi.CreateVolumeResponse{Volume: volume}, err
}

func (s *server) create(request *csi.CreateVolumeRequest, place string) (*csi.Volume, error) {
	fault, source := s.faults[place], request.VolumeContentSource
	if fault.Code != codes.OK {
		return nil, status.Error(fault.Code, "the disk is out of order")
	}
	if fault.Orphan {
		source = nil
	}
	kind, origin := volumes, source.GetVolume().GetVolumeId()
	if snapshot := source.GetSnapshot(); snapshot != nil {
		kind, origin = snapshots, snapshot.SnapshotId
	}
	if origin != "" && s.CopiesAtSource {
		place = Place(origin)
	}
	var data []byte
	var unreachable error
	if origin != "" {
		data, unreachable = s.readIn(place, kind, origin)
	}
	handle := Handle(place, request.Name)
	if err := s.checkName(request.Name, handle, data); err != nil {
		return nil, err
	}
	if unreachable != nil {
		return nil, unreachable
	}
	volume := &csi.Volume{VolumeId: handle, CapacityBytes: request.CapacityRange.RequiredBytes, ContentSource: source}
	if s.TopologyKey != "" {
		volume.AccessibleTopology = []*csi.Topology{s.topology(place)}
	}
	return volume, s.Write(handle, data)
}

// checkName lets a call be repeated, but refuses the name of another volume that this server can see.
func (s *server) checkName(name, handle string, data []byte) error {
	namesakes, err := s.Volumes(name)
	for _, other := range namesakes {
		if s.node != "" && Place(other) != s.node {
			continue
		}
		if held, _ := s.Read(other); other != handle || !bytes.Equal(held, data) {
			return status.Errorf(codes.AlreadyExists, "another volume is called %s", name)
		}
	}
	return err
}

func (s *server) readIn(place, kind, handle string) ([]byte, error) {
	data, err := os.ReadFile(s.file(kind, handle))
	if err != nil || Place(handle) != place {
		return nil, status.Error(codes.NotFound, "the source is not here")
	}
	return data, nil
}

func (s *server) DeleteVolume(_ context.Context, request *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.faults[Place(request.VolumeId)].Orphan {
		return nil, status.Error(codes.Internal, "the volume is busy")
	}
	return &csi.DeleteVolumeResponse{}, s.Remove(request.VolumeId)
}

func (s *server) CreateSnapshot(
	_ context.Context, request *csi.CreateSnapshotRequest,
) (*csi.CreateSnapshotResponse, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	place := cmp.Or(s.node, Place(request.SourceVolumeId))
	handle := Handle(place, request.Name)
	if _, err := os.Stat(s.file(snapshots, handle)); err != nil {
		data, err := s.readIn(place, volumes, request.SourceVolumeId)
		if err != nil {
			return nil, err
		}
		if err := s.write(snapshots, handle, data); err != nil {
			return nil, err
		}
	}
	return &csi.CreateSnapshotResponse{Snapshot: &csi.Snapshot{
		SnapshotId: handle, SourceVolumeId: request.SourceVolumeId, CreationTime: timestamppb.Now(),
		ReadyToUse: !s.faults[place].SlowSnapshots,
	}}, nil
}

func (s *server) DeleteSnapshot(
	_ context.Context, request *csi.DeleteSnapshotRequest,
) (*csi.DeleteSnapshotResponse, error) {
	return &csi.DeleteSnapshotResponse{}, os.RemoveAll(s.file(snapshots, request.SnapshotId))
}
