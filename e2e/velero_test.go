package e2e

import (
	"context"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berth.sched/e2e/testenv"
)

func TestVelero(t *testing.T) {
	t.Parallel()
	store := &veleroStore{folder: t.TempDir()}
	f := store.startCluster(t, sourceNodes...)
	// The provisioner refuses a claim that the data mover is restoring. With the default grace, that restore would be
	// over before Berth could warn of it.
	startBackupGate(f, "--grace=10s")
	startVeleroServer(f)

	playBackupCases(t, f, map[string]func(*backupCase){
		"a CSI restore goes to the nodes of snapshots whose volumes are gone": func(c *backupCase) {
			apps := c.runApplications(testenv.ClassName)
			c.backUp(testenv.Fields{})
			c.loseApplications(apps)
			c.restore()
			c.expectHealthyCopies(apps)
		},
		"the data mover backs up and restores": func(c *backupCase) {
			apps := c.runApplications(testenv.ClassName)
			c.backUp(testenv.Fields{"snapshotMoveData": true})
			for _, app := range apps {
				c.expectMadeOnlyOn(app.node, c.expectUploaded(&store.moverRepository, app))
			}
			c.loseApplications(apps)
			c.restore()
			// The data comes from the repository, so any node will do.
			for _, app := range apps {
				c.expectRunning(app)
			}
			c.expectNoWarnings()
		},
		// Velero gives the mover's pod the volume's affinity, but a claim of this class does not wait for its pod.
		"the data mover backs up claims of an Immediate class": func(c *backupCase) {
			apps := c.runApplications(immediateClassName)
			c.backUp(testenv.Fields{"snapshotMoveData": true})
			for _, app := range apps {
				c.expectUploaded(&store.moverRepository, app)
			}
			c.expectNoWarnings()
		},
		"pods that the gate placed are restored into a cluster with other nodes and no Berth": func(c *backupCase) {
			apps := c.runClones()
			backup := c.beginBackup(testenv.Fields{"snapshotMoveData": true, "labelSelector": testenv.Fields{"matchLabels": backedUp}})
			second := &backupCase{store.startCluster(c.T, "other1", "other2"), c.namespace}
			defer second.describeIfFailed()
			c.awaitStatus(backup, "phase", "Completed")

			startVeleroServer(second.Fixture)
			second.awaitStatus(veleroBackups.New(veleroNamespace, c.namespace, nil), "phase", "Completed")
			second.restore()
			for _, app := range apps {
				second.expectRunning(app)
			}
		},
	})
	// The movers' pods and claims are in Velero's own namespace.
	movers := &backupCase{f, veleroNamespace}
	movers.expectNoWarnings()
	movers.describeIfFailed()
}

// runApplications runs an application on each node, with a claim that has no source.
func (c *backupCase) runApplications(class string) (apps []application) {
	c.T.Helper()
	for _, node := range sourceNodes {
		app := c.newApplication(node, "")
		app.data = testenv.DataOf(c.importSource(app.name, class, node))
		c.Create(app.pod.DeepCopy())
		apps = append(apps, app)
	}
	for _, app := range apps {
		c.expectAtSource(app)
	}
	return apps
}

// backedUp labels the pods of runClones. A backup that selects them takes their claims too, but not the sources.
var backedUp = map[string]string{"backup": "yes"}

// runClones runs an application on each node, with a clone that the gate has placed.
func (c *backupCase) runClones() (apps []application) {
	c.T.Helper()
	for _, node := range sourceNodes {
		source := c.importSource("source-"+node, testenv.ClassName, node)
		app := c.newApplication(node, testenv.DataOf(source))
		app.pod.Labels = backedUp
		c.Create(testenv.Clone(c.namespace, app.name, source.Name), app.pod.DeepCopy())
		apps = append(apps, app)
	}
	c.expectHealthyCopies(apps)
	return apps
}

// loseApplications deletes the pods and claims with their volumes, so that only the backup says where the data was.
func (c *backupCase) loseApplications(apps []application) {
	c.T.Helper()
	for _, app := range apps {
		claim := testenv.Claim(c.namespace, app.name)
		volume := c.WaitBound(claim)
		c.Delete(app.pod, claim, volume)
		c.Must(c.Storage.Remove(volume.Spec.CSI.VolumeHandle))
	}
	c.Eventually("the volumes to go", func(ctx context.Context) error {
		volumes, err := c.Client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
		for _, volume := range volumes.Items {
			if volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.Namespace == c.namespace {
				return fmt.Errorf("%s is still there", volume.Name)
			}
		}
		return err
	})
}

// beginBackup creates a Backup of the namespace, with the namespace's name and these other fields in its spec.
func (c *backupCase) beginBackup(spec testenv.Fields) *unstructured.Unstructured {
	c.T.Helper()
	spec["includedNamespaces"] = []string{c.namespace}
	backup := veleroBackups.New(veleroNamespace, c.namespace, testenv.Fields{"spec": spec})
	c.Create(backup)
	return backup
}

func (c *backupCase) backUp(spec testenv.Fields) {
	c.T.Helper()
	c.awaitStatus(c.beginBackup(spec), "phase", "Completed")
}

// restore returns once Velero calls the restore complete, which it does even if the pods can never start.
func (c *backupCase) restore() {
	c.T.Helper()
	restore := veleroRestores.New(veleroNamespace, c.namespace, testenv.Fields{"spec": testenv.Fields{"backupName": c.namespace}})
	c.Create(restore)
	c.awaitStatus(restore, "phase", "Completed")
}
