package driver

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

const (
	volumes   = "volumes"
	snapshots = "snapshots"
)

// Handle is the ID of a volume or a snapshot.
func Handle(place, name string) string {
	return path.Join(place, name)
}

// Place is where the data behind a handle is.
func Place(handle string) string {
	return path.Dir(handle)
}

// Read returns a volume's bytes.
func (d *Driver) Read(handle string) ([]byte, error) {
	return os.ReadFile(d.file(volumes, handle))
}

// Write replaces a volume's bytes, and makes the volume if need be.
func (d *Driver) Write(handle string, data []byte) error {
	return d.write(volumes, handle, data)
}

// Remove deletes a volume, as an administrator of the storage system would.
func (d *Driver) Remove(handle string) error {
	return os.RemoveAll(d.file(volumes, handle))
}

// Volumes lists the handles of the volumes whose name matches a pattern, such as "*".
func (d *Driver) Volumes(pattern string) ([]string, error) {
	return fs.Glob(os.DirFS(d.file(volumes, "")), Handle("*", pattern))
}

func (d *Driver) file(kind, handle string) string {
	return filepath.Join(d.Root, kind, handle)
}

func (d *Driver) write(kind, handle string, data []byte) error {
	if err := os.MkdirAll(d.file(kind, Place(handle)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(d.file(kind, handle), data, 0o600)
}
