package e2e

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berth.sched/e2e/testenv"
)

var (
	volSyncSources      = standIn("volsync.backube", "v1alpha1", "ReplicationSource", true)
	volSyncDestinations = standIn("volsync.backube", "v1alpha1", "ReplicationDestination", true)
)

// The stand-in for CDI shares VolSync's control plane, to save starting one.
func TestVolSyncAndCDI(t *testing.T) {
	t.Parallel()
	f, v := startBackupCluster(t, volSyncSources.Group, sourceNodes...), &volSync{}
	f.Must(f.InstallCRDs(t.Context(), cdiCloneSources, cdiStorageProfiles, cdiInstallations))
	startTool(f, testenv.Command{Program: "volsync", Args: []string{"--metrics-bind-address=0"}},
		"--health-probe-bind-address", "/readyz")
	f.StartKubelets(v.playMover(f))

	// This case comes first, since only a cluster without Berth gives a helper claim a wrong node.
	t.Run("helper claims that failed on a wrong node are moved", func(t *testing.T) {
		f := f.For(t)
		ofVolSync, ofCDI := newBackupCase(f), newBackupCase(f)
		defer ofVolSync.describeIfFailed()
		defer ofCDI.describeIfFailed()
		apps, clones := v.misplaceHelpers(ofVolSync), ofCDI.misplaceCDIHelpers()
		startBackupGate(f, "--grace=1s")
		for _, app := range apps {
			ofVolSync.expectAtSource(app)
		}
		ofCDI.expectCDIHelpersMoved(clones)
	})

	// The healthy cases have the default grace. On a busy machine their claims wait for longer than a short one.
	startBackupGate(f)
	playBackupCases(t, f, map[string]func(*backupCase){
		"a source's mover and cache go to its snapshot": func(c *backupCase) { v.checkSources(c, "Snapshot") },
		"a source's mover and cache go to its clone":    func(c *backupCase) { v.checkSources(c, "Clone") },
		"the populator after its destination": func(c *backupCase) {
			apps := v.backedUpApplications(c)
			v.restoreToDestinations(c, apps)
			v.createPopulated(c, apps, testenv.ClassName)
			c.expectHealthyCopies(apps)
		},
		"the populator before its destination": func(c *backupCase) {
			apps := v.backedUpApplications(c)
			v.createPopulated(c, apps, testenv.ClassName)
			for _, app := range apps {
				c.awaitHeld(app, volSyncDestinations.Kind)
			}
			v.restoreToDestinations(c, apps)
			c.expectHealthyCopies(apps)
		},
		"the populator in an Immediate class": func(c *backupCase) {
			apps := v.backedUpApplications(c)
			v.restoreToDestinations(c, apps)
			v.createPopulated(c, apps, immediateClassName)
			c.expectImmediateCopies(apps)
		},
		"CDI clones in each order of creation": checkCDIOrders,
		"CDI clones in an Immediate class":     checkCDIInAnImmediateClass,
	})
}

// volSync drives VolSync's restic mover. An application's Secret, source and destination have the application's name.
type volSync struct {
	moverRepository
}

// playMover does the work of the pod of a mover's Job, which names its repository by a Secret.
func (v *volSync) playMover(f *testenv.Fixture) testenv.Workload {
	return func(_ context.Context, pod *corev1.Pod, mounts testenv.Mounts) (bool, string, error) {
		if !strings.HasPrefix(pod.Name, "volsync-") {
			return false, "", nil
		}
		container := pod.Spec.Containers[0]
		i := slices.IndexFunc(container.Env, func(variable corev1.EnvVar) bool { return variable.Name == "RESTIC_REPOSITORY" })
		if i < 0 || mounts["cache"] == "" {
			return false, "", errors.New("the mover has no repository or no cache")
		}
		key := repositoryKey(pod.Namespace, container.Env[i].ValueFrom.SecretKeyRef.Name)
		if slices.Contains(container.Args, "backup") {
			return true, "", v.upload(f.Storage, mounts["data"], key)
		}
		return true, "", v.download(f.Storage, key, mounts["data"])
	}
}

func (c *backupCase) addResticSecret(app application) {
	c.T.Helper()
	secret := &corev1.Secret{StringData: map[string]string{"RESTIC_REPOSITORY": "/unused", "RESTIC_PASSWORD": "unused"}}
	secret.Namespace, secret.Name = c.namespace, app.name
	c.Create(secret)
}

func (c *backupCase) resticSpec(app application, copyMethod string) testenv.Fields {
	return testenv.Fields{
		"repository": app.name, "copyMethod": copyMethod,
		"volumeSnapshotClassName": c.Storage.Name, "cacheStorageClassName": testenv.ClassName,
	}
}

// checkSources syncs twice, since the second mover finds its cache already bound.
func (v *volSync) checkSources(c *backupCase, copyMethod string) {
	var apps []application
	for _, node := range sourceNodes {
		app := c.newApplication(node, "")
		app.data = testenv.DataOf(c.importSource(app.name, testenv.ClassName, node))
		c.addResticSecret(app)
		c.Create(volSyncSources.New(c.namespace, app.name, testenv.Fields{"spec": testenv.Fields{
			"sourcePVC": app.name, "trigger": testenv.Fields{"manual": "first"},
			"restic": c.resticSpec(app, copyMethod),
		}}))
		apps = append(apps, app)
	}
	expectSynced := func(app application, trigger string) *unstructured.Unstructured {
		source := volSyncSources.New(c.namespace, app.name, nil)
		c.awaitStatus(source, "lastManualSync", trigger)
		c.expectMadeOnlyOn(app.node, c.expectUploaded(&v.moverRepository, app))
		c.expectMadeOnlyOn(app.node, c.WaitBound(testenv.Claim(c.namespace, "volsync-src-"+app.name+"-cache")).Name)
		return source
	}
	for i, app := range apps {
		source := expectSynced(app, "first")
		apps[i].data += ", changed"
		volume := c.WaitBound(testenv.Claim(c.namespace, app.name))
		c.Must(c.Storage.Write(volume.Spec.CSI.VolumeHandle, []byte(apps[i].data)))
		c.Patch(source, testenv.Fields{"spec": testenv.Fields{"trigger": testenv.Fields{"manual": "second"}}})
	}
	for _, app := range apps {
		expectSynced(app, "second")
	}
	c.expectNoWarnings()
}

// backedUpApplications gives an application for each node. So far only the repository has its data.
func (v *volSync) backedUpApplications(c *backupCase) (apps []application) {
	for _, node := range sourceNodes {
		app := c.newApplication(node, "the backup for "+node+" in "+c.namespace)
		v.uploads.Store(repositoryKey(c.namespace, app.name), moverUpload{data: app.data})
		c.addResticSecret(app)
		apps = append(apps, app)
	}
	return apps
}

// restoreToDestinations returns once each application has a destination whose latest image is a snapshot on its node.
func (v *volSync) restoreToDestinations(c *backupCase, apps []application) {
	c.T.Helper()
	for _, app := range apps {
		// The claim that the mover writes to decides the snapshot's node.
		restic := c.resticSpec(app, "Snapshot")
		restic["destinationPVC"] = c.importSource(app.name+"-staging", testenv.ClassName, app.node).Name
		c.Create(volSyncDestinations.New(c.namespace, app.name, testenv.Fields{"spec": testenv.Fields{
			"trigger": testenv.Fields{"manual": "once"}, "restic": restic,
		}}))
	}
	for _, app := range apps {
		c.awaitStatus(volSyncDestinations.New(c.namespace, app.name, nil), "lastManualSync", "once")
	}
}

// createPopulated creates each application's pod, and its claim, which names its destination.
func (v *volSync) createPopulated(c *backupCase, apps []application, class string) {
	c.T.Helper()
	for _, app := range apps {
		c.Create(c.populatedClaim(app, class, volSyncDestinations), app.pod.DeepCopy())
	}
}

// misplaceHelpers returns once the driver has refused each helper claim, on the wrong node that its pod prefers.
func (v *volSync) misplaceHelpers(c *backupCase) []application {
	c.T.Helper()
	apps := v.backedUpApplications(c)
	v.restoreToDestinations(c, apps)
	for _, app := range apps {
		app.preferWrongNode()
	}
	v.createPopulated(c, apps, testenv.ClassName)
	for _, app := range apps {
		claim := testenv.Claim(c.namespace, app.name)
		c.Get(claim)
		c.awaitNotFound("vs-prime-" + string(claim.UID))
	}
	return apps
}
