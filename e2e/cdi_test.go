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

// cdiClone is the work that CDI does for an application's DataVolume.
type cdiClone struct {
	application
	source, claim *corev1.PersistentVolumeClaim
	cloneSource   testenv.Object
}

func (c *backupCase) newCDIClones(class string) (clones []cdiClone) {
	for _, node := range sourceNodes {
		source := c.importSource("source-"+node, class, node)
		app := c.newApplication(node, testenv.DataOf(source))
		cloneSource := cdiCloneSources.New(c.namespace, app.name, testenv.Fields{"spec": testenv.Fields{
			"source": testenv.Fields{"kind": "PersistentVolumeClaim", "name": source.Name},
		}})
		clones = append(clones, cdiClone{app, source, c.populatedClaim(app, class, cdiCloneSources), cloneSource})
	}
	return clones
}

// With no StorageProfile for the class, CDI's strategy is snapshot.
func checkCDIOrders(c *backupCase) {
	clones := c.newCDIClones(testenv.ClassName)
	podFirst, podBetween, podLast := clones[0], clones[1], clones[2]

	c.Create(podFirst.pod.DeepCopy())
	c.awaitHeld(podFirst.application)
	c.Create(podFirst.claim, podFirst.cloneSource)

	c.Create(podBetween.claim, podBetween.pod.DeepCopy())
	c.awaitHeld(podBetween.application)
	c.Create(podBetween.cloneSource)

	c.Create(podLast.claim, podLast.cloneSource, podLast.pod.DeepCopy())

	for _, clone := range clones {
		// CDI starts once the claim has a node, and gives that to the helper claim and to a pod that uses it.
		node := awaitSelected(c.Fixture, clone.claim)
		c.Annotate(clone.claim, cdiStrategy, "snapshot")
		snapshot := c.ReadySnapshot(clone.source, "tmp-snapshot-"+string(clone.claim.UID))
		helper := testenv.Restore(c.namespace, clone.helperName(), snapshot.GetName())
		prep := testenv.Pod(c.namespace, "prep-"+string(clone.claim.UID), helper.Name)
		prep.Spec.NodeName = node
		c.Create(testenv.Annotated(helper, testenv.SelectedNode, node), prep)
		c.WaitRunning(prep)
		c.Delete(prep, snapshot)
		c.finishCDIClone(clone, helper)
	}
	c.expectHealthyCopies(applicationsOf(clones))
}

// In an Immediate class CDI waits for no node, and gives its helper claim none.
func checkCDIInAnImmediateClass(c *backupCase) {
	c.Create(cdiStorageProfiles.New("", immediateClassName, testenv.Fields{"status": testenv.Fields{"cloneStrategy": "csi-clone"}}))
	clones := c.newCDIClones(immediateClassName)
	for _, clone := range clones {
		c.Create(clone.claim, clone.cloneSource, clone.pod.DeepCopy())
		c.Annotate(clone.claim, cdiStrategy, "csi-clone")
		helper := testenv.Clone(c.namespace, clone.helperName(), clone.source.Name)
		helper.Spec.StorageClassName = clone.claim.Spec.StorageClassName
		c.Create(helper)
		c.finishCDIClone(clone, helper)
	}
	c.expectImmediateCopies(applicationsOf(clones))
}

// cdiStrategy is the annotation in which CDI records the strategy that it has begun with.
const cdiStrategy = "cdi.kubevirt.io/cloneType"

func (clone cdiClone) helperName() string {
	return "tmp-pvc-" + string(clone.claim.UID)
}

// finishCDIClone hands the helper's volume to the claim, and deletes what CDI no longer needs.
func (c *backupCase) finishCDIClone(clone cdiClone, helper *corev1.PersistentVolumeClaim) {
	c.T.Helper()
	c.Patch(c.WaitBound(helper), testenv.Fields{"spec": testenv.Fields{"claimRef": testenv.Fields{
		"name": clone.claim.Name, "uid": clone.claim.UID, "resourceVersion": nil,
	}}})
	c.WaitBound(clone.claim)
	c.Delete(helper, clone.cloneSource)
}

func applicationsOf(clones []cdiClone) (apps []application) {
	for _, clone := range clones {
		apps = append(apps, clone.application)
	}
	return apps
}
