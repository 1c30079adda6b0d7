package e2e

import (
	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
)

// CDI is not among the tools that the tests build. These cases create its objects themselves, in its order: for a
// DataVolume it makes the claim, then the VolumeCloneSource, and then fills the claim through a helper claim.
var (
	cdiCloneSources    = standIn("cdi.kubevirt.io", "v1beta1", "VolumeCloneSource", true)
	cdiStorageProfiles = standIn("cdi.kubevirt.io", "v1beta1", "StorageProfile", false)
	cdiInstallations   = standIn("cdi.kubevirt.io", "v1beta1", "CDI", false)
)

// cdiStrategy is the annotation in which CDI records the strategy that it has begun with.
const cdiStrategy = "cdi.kubevirt.io/cloneType"

// cdiClone has the objects of an application's DataVolume.
type cdiClone struct {
	application
	source, claim, helper *corev1.PersistentVolumeClaim
	cloneSource           testenv.Object
	// prep is the pod that CDI pins to the helper's node, in a class that waits for a consumer.
	prep *corev1.Pod
}

// newCDIClones imports a source on each node, and creates none of the clones' objects yet.
func (c *backupCase) newCDIClones(class string) (clones []*cdiClone) {
	for _, node := range sourceNodes {
		source := c.importSource("source-"+node, class, node)
		app := c.newApplication(node, testenv.DataOf(source))
		clones = append(clones, &cdiClone{
			application: app, source: source, claim: c.populatedClaim(app, class, cdiCloneSources),
			cloneSource: cdiCloneSources.New(c.namespace, app.name, testenv.Fields{"spec": testenv.Fields{
				"source": testenv.Fields{"kind": "PersistentVolumeClaim", "name": source.Name},
			}}),
		})
	}
	return clones
}

func checkCDIOrders(c *backupCase) {
	clones := c.newCDIClones(testenv.ClassName)
	podFirst, podBetween, podLast := clones[0], clones[1], clones[2]

	c.Create(podFirst.pod.DeepCopy())
	c.awaitHeld(podFirst.application, "claim "+podFirst.name)
	c.Create(podFirst.claim, podFirst.cloneSource)

	c.Create(podBetween.claim, podBetween.pod.DeepCopy())
	c.awaitHeld(podBetween.application, cdiCloneSources.Kind)
	c.Create(podBetween.cloneSource)

	c.Create(podLast.claim, podLast.cloneSource, podLast.pod.DeepCopy())

	for _, clone := range clones {
		c.beginCDISnapshotClone(clone)
	}
	c.expectHealthyCopies(c.finishCDIClones(clones))
}

// In an Immediate class CDI waits for no node, and gives its helper claim none.
func checkCDIInAnImmediateClass(c *backupCase) {
	c.Create(cdiStorageProfiles.New("", immediateClassName, testenv.Fields{"status": testenv.Fields{"cloneStrategy": "csi-clone"}}))
	clones := c.newCDIClones(immediateClassName)
	for _, clone := range clones {
		c.Create(clone.claim, clone.cloneSource, clone.pod.DeepCopy())
		c.Annotate(clone.claim, cdiStrategy, "csi-clone")
		clone.helper = testenv.Clone(c.namespace, clone.named("tmp-pvc-"), clone.source.Name)
		clone.helper.Spec.StorageClassName = clone.claim.Spec.StorageClassName
		c.Create(clone.helper)
	}
	c.expectImmediateCopies(c.finishCDIClones(clones))
}

// misplaceCDIHelpers returns once the driver has refused each helper claim, on the wrong node that its pod prefers.
func (c *backupCase) misplaceCDIHelpers() []*cdiClone {
	clones := c.newCDIClones(testenv.ClassName)
	for _, clone := range clones {
		clone.preferWrongNode()
		c.Create(clone.claim, clone.cloneSource, clone.pod.DeepCopy())
	}
	for _, clone := range clones {
		c.beginCDISnapshotClone(clone)
		c.awaitNotFound(clone.helper.Name)
	}
	return clones
}

// expectCDIHelpersMoved deletes each prep pod that a Warning names, as a user would. CDI then makes it anew.
func (c *backupCase) expectCDIHelpersMoved(clones []*cdiClone) {
	for _, clone := range clones {
		c.awaitBerthEvent("type=Warning,reason=HelperPodMisplaced,involvedObject.name="+clone.claim.Name, clone.prep.Name)
		c.Delete(clone.prep)
		c.createPrepPod(clone)
	}
	for _, app := range c.finishCDIClones(clones) {
		c.expectAtSource(app)
	}
}

// named gives the name of one of CDI's temporary objects.
func (clone *cdiClone) named(prefix string) string {
	return prefix + string(clone.claim.UID)
}

// beginCDISnapshotClone follows CDI's default strategy. It starts once the claim has a node, and gives the helper that.
func (c *backupCase) beginCDISnapshotClone(clone *cdiClone) {
	c.T.Helper()
	node := awaitSelected(c.Fixture, clone.claim)
	c.Annotate(clone.claim, cdiStrategy, "snapshot")
	snapshot := c.ReadySnapshot(clone.source, clone.named("tmp-snapshot-"))
	clone.helper = testenv.Restore(c.namespace, clone.named("tmp-pvc-"), snapshot.GetName())
	c.Create(testenv.Annotated(clone.helper, testenv.SelectedNode, node))
	c.createPrepPod(clone)
}

func (c *backupCase) createPrepPod(clone *cdiClone) {
	c.T.Helper()
	clone.prep = testenv.Pod(c.namespace, clone.named("prep-"), clone.helper.Name)
	clone.prep.Spec.NodeName = awaitSelected(c.Fixture, clone.helper)
	c.Create(clone.prep)
}

// finishCDIClones hands each helper's volume to its claim, and deletes the helper and the VolumeCloneSource.
func (c *backupCase) finishCDIClones(clones []*cdiClone) (apps []application) {
	c.T.Helper()
	for _, clone := range clones {
		if clone.prep != nil {
			c.WaitRunning(clone.prep)
			c.Delete(clone.prep)
		}
		c.Patch(c.WaitBound(clone.helper), testenv.Fields{"spec": testenv.Fields{"claimRef": testenv.Fields{
			"name": clone.claim.Name, "uid": clone.claim.UID, "resourceVersion": nil,
		}}})
		c.WaitBound(clone.claim)
		c.Delete(clone.helper, clone.cloneSource)
		apps = append(apps, clone.application)
	}
	return apps
}
