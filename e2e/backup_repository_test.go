package e2e

import (
	"fmt"
	"path"
	"sync"

	"berth.sched/e2e/driver"
	"berth.sched/e2e/testenv"
)

// moverRepository stands in for the kopia or restic repository that a tool's movers write and read.
type moverRepository struct {
	uploads sync.Map
}

// moverUpload is what a mover read, and the driver's handle of the volume that it read it from.
type moverUpload struct {
	data, handle string
}

func (r *moverRepository) upload(storage *testenv.Storage, handle, key string) error {
	data, err := storage.Read(handle)
	if err == nil {
		r.uploads.Store(key, moverUpload{string(data), handle})
	}
	return err
}

func (r *moverRepository) download(storage *testenv.Storage, key, handle string) error {
	upload, found := r.uploads.Load(key)
	if !found {
		return fmt.Errorf("the repository has no %s", key)
	}
	return storage.Write(handle, []byte(upload.(moverUpload).data))
}

// repositoryKey is where a mover keeps the data of the application with this name.
func repositoryKey(namespace, name string) string {
	return namespace + "/" + name
}

// expectUploaded checks that a mover on the application's node has read its data. It returns the name of the volume
// that the mover read.
func (c *backupCase) expectUploaded(repository *moverRepository, app application) string {
	c.T.Helper()
	stored, _ := repository.uploads.Load(repositoryKey(c.namespace, app.name))
	upload, _ := stored.(moverUpload)
	// The kubelets run a mover only on the node of its volumes.
	if upload.data != app.data || driver.Place(upload.handle) != app.node {
		c.T.Errorf("the mover of %s read %q from %q, not %q on %s", app.name, upload.data, upload.handle, app.data, app.node)
	}
	return path.Base(upload.handle)
}
