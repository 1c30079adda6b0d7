package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berth.sched/e2e/lightweight"
	"berth.sched/e2e/testenv"
)

const (
	poolLabel = "example.com/pool"
	poolNodes = 3
	// This many of a wave's pods are stuck on its pool. Their names, and their claims', start with stuckPrefix.
	stuckPods   = 20
	stuckPrefix = "stuck"
)

func losesPool(number int) bool {
	return number%10 == 1
}

func isSafeRelease(release lightweight.Release) bool {
	return strings.HasPrefix(release.Claim.Name, stuckPrefix) && strings.HasPrefix(release.Node, lightweight.Broken)
}

// addPool gives the wave nodes that make no volumes, pods that need that pool, and new nodes for it that come late.
func (w *wave) addPool() {
	var replacements []string
	for i := range poolNodes {
		name := fmt.Sprintf("%s-%d", w.namespace, i)
		broken, replacement := testenv.Node(lightweight.Broken+name), testenv.Node(name)
		broken.Labels[poolLabel], replacement.Labels[poolLabel] = w.namespace, w.namespace
		w.pool, w.late, replacements = append(w.pool, broken), append(w.late, replacement), append(replacements, name)
	}
	w.early = append(w.early, w.pool...)
	for i := range stuckPods {
		name := fmt.Sprint(stuckPrefix, i)
		pod := testenv.Pod(w.namespace, name, name)
		pod.Spec.NodeSelector = map[string]string{poolLabel: w.namespace}
		w.early, w.pods, w.allowed[name] = append(w.early, testenv.Claim(w.namespace, name)), append(w.pods, pod), replacements
	}
}

// losePool deletes the pool, once each of its pods' claims has a node there. It returns as their releases start.
func (w *wave) losePool(ctx context.Context) error {
	if w.pool == nil {
		return nil
	}
	for _, pod := range w.pods[:stuckPods] {
		if _, err := w.env.WaitSelected(ctx, testenv.Claim(w.namespace, pod.Name)); err != nil {
			return err
		}
	}
	err := w.write(func() error { return errors.Join(w.addClaimsToKeep(ctx), w.env.Delete(ctx, w.pool...)) })
	time.Sleep(soakGrace + time.Duration(w.random.IntN(400))*time.Millisecond)
	return err
}

// addClaimsToKeep puts claims on the pool that must keep their node: one is in use, and the others may have a volume.
func (w *wave) addClaimsToKeep(ctx context.Context) error {
	node := w.pool[0].GetName()
	onPool := func(name string) *corev1.PersistentVolumeClaim {
		return testenv.Annotated(testenv.Claim(w.namespace, name), testenv.SelectedNode, node)
	}
	for _, reason := range []string{"Provisioning", "ProvisioningSucceeded"} {
		claim := onPool(strings.ToLower(reason))
		if err := w.env.Create(ctx, claim); err != nil {
			return err
		}
		if err := w.env.Create(ctx, testenv.ClaimEvent(claim, reason, time.Now())); err != nil {
			return err
		}
	}
	user := testenv.Pod(w.namespace, "user", "in-use")
	user.Spec.NodeName = node
	return w.env.Create(ctx, onPool("in-use"), user)
}
