package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/lightweight"
	"berth.sched/e2e/testenv"
)

const (
	namespace = "default"
	// Half of the nodes have the value "fast" for this key, both as a label and as an annotation.
	tierKey = "example.com/tier"
	// Every node has another number for this key, in both ways too. Those of the fast nodes are above fastFrom.
	numberKey = "example.com/number"
	fastFrom  = 1_000_000
	// There are this many volumes to clone, each with a snapshot.
	sourceCount = 50
	// Claims and volumes with this label outlive a workload.
	keepLabel = "example.com/keep"
	// Pods and claims have their workload's name under this label.
	workloadLabel = "example.com/workload"
)

// The schedulers.
const (
	stock = "stock"
	off   = "off"
	berth = "berth"
)

// A cluster is a control plane with the nodes and sources, for one scheduler at a time.
type cluster struct {
	settings
	env *testenv.Env
}

// withClusters gives work new clusters, and then removes them.
func withClusters(ctx context.Context, s settings, count int, work func([]*cluster) error) error {
	clusters := make([]*cluster, count)
	for i := range clusters {
		env, err := testenv.Start(ctx, testenv.Options{})
		if err != nil {
			return err
		}
		defer env.Stop()
		clusters[i] = &cluster{s, env}
		if err := clusters[i].furnish(ctx); err != nil {
			return err
		}
		provisioner, err := lightweight.Start(ctx, env)
		if err != nil {
			return err
		}
		defer provisioner.Stop()
	}
	return work(clusters)
}

func (c *cluster) furnish(ctx context.Context) error {
	log.Printf("creating %d nodes", c.nodes)
	err := testenv.InParallel(ctx, c.nodes, func(ctx context.Context, i int) error {
		_, err := c.env.Client.CoreV1().Nodes().Create(ctx, node(i), metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return err
	}
	objects := []testenv.Object{testenv.Class()}
	for i := range sourceCount {
		volume, claim := testenv.BoundClaim(namespace, sourceName(i), c.sourceNode(i))
		volume.Labels, claim.Labels = map[string]string{keepLabel: ""}, map[string]string{keepLabel: ""}
		content, snapshot := testenv.Snapshot(namespace, sourceName(i), volume)
		objects = append(objects, volume, claim, content, snapshot)
	}
	return c.env.Create(ctx, objects...)
}

func nodeName(i int) string {
	return fmt.Sprintf("node-%05d", i)
}

func tier(i int) string {
	return []string{"fast", "slow"}[i%2]
}

// node has about what a kubelet and a cloud would put on one.
func node(i int) *corev1.Node {
	node := testenv.Node(nodeName(i))
	number := strconv.Itoa(1 + i + (1-i%2)*fastFrom)
	node.Labels[tierKey] = tier(i)
	node.Labels[numberKey] = number
	node.Labels[corev1.LabelOSStable] = "linux"
	node.Labels[corev1.LabelArchStable] = "amd64"
	node.Labels[corev1.LabelInstanceTypeStable] = "large"
	node.Labels[corev1.LabelTopologyRegion] = "north"
	node.Labels[corev1.LabelTopologyZone] = fmt.Sprintf("north-%d", i%3)
	node.Annotations = map[string]string{
		tierKey:                           tier(i),
		numberKey:                         number,
		"csi.volume.kubernetes.io/nodeid": fmt.Sprintf(`{%q:%q}`, testenv.Driver, node.Name),
		"node.alpha.kubernetes.io/ttl":    "0",
		"volumes.kubernetes.io/controller-managed-attach-detach": "true",
	}
	for _, pressure := range []corev1.NodeConditionType{
		corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure,
	} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: pressure, Status: corev1.ConditionFalse, Reason: "KubeletHasEnough", Message: "kubelet has enough",
		})
	}
	for image := range 8 {
		name := fmt.Sprintf("registry.example.com/team/image-%d", (i+image)%40)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{name + "@sha256:" + strings.Repeat("0123456789abcdef", 4), name + ":1.0"}, SizeBytes: 100e6,
		})
	}
	return node
}

func sourceName(i int) string {
	return fmt.Sprintf("source-%d", i%sourceCount)
}

func (s settings) sourceNode(i int) string {
	return nodeName(i % sourceCount * s.nodes / sourceCount)
}

// copyOf is a clone or a restore, by turns, of a source on sourceNode(i).
func copyOf(name string, i int) *corev1.PersistentVolumeClaim {
	if i%2 == 0 {
		return testenv.Clone(namespace, name, sourceName(i))
	}
	return testenv.Restore(namespace, name, sourceName(i))
}

// addSnapshots adds some that nothing restores from, with their volumes if asked.
func (c *cluster) addSnapshots(ctx context.Context, count int, withVolumes bool) error {
	log.Printf("creating %d snapshots", count)
	return testenv.InParallel(ctx, count, func(ctx context.Context, i int) error {
		name := fmt.Sprintf("other-%d", i)
		volume := testenv.VolumeFor(testenv.Claim(namespace, name), nodeName(i%c.nodes))
		content, snapshot := testenv.Snapshot(namespace, name, volume)
		// A status costs a second request.
		delete(content.Object, "status")
		delete(snapshot.Object, "status")
		if withVolumes {
			return c.env.Create(ctx, volume, content, snapshot)
		}
		return c.env.Create(ctx, content, snapshot)
	})
}

// startScheduler gives it an empty cache, as a new pod has, so that compiling the guest counts for its memory.
func (c *cluster) startScheduler(ctx context.Context, name string) (*testenv.Scheduler, error) {
	cache, err := os.MkdirTemp(c.env.Dir, "cache")
	if err != nil {
		return nil, err
	}
	return c.env.StartScheduler(ctx, testenv.SchedulerOptions{
		Stock: name == stock, PluginOff: name == off,
		Flags: []string{testenv.NoFlush}, Env: []string{"BERTH_CACHE_DIR=" + cache},
	})
}

// clear removes the pods, claims and volumes that a workload made.
func (c *cluster) clear(ctx context.Context) error {
	core, made := c.env.Client.CoreV1(), metav1.ListOptions{LabelSelector: "!" + keepLabel}
	if err := c.env.DeletePods(ctx, namespace); err != nil {
		return err
	}
	if err := core.PersistentVolumeClaims(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, made); err != nil {
		return err
	}
	return core.PersistentVolumes().DeleteCollection(ctx, metav1.DeleteOptions{}, made)
}

func (c *cluster) createPods(ctx context.Context, pods []*corev1.Pod) error {
	return testenv.InParallel(ctx, len(pods), func(ctx context.Context, i int) error {
		_, err := c.env.Client.CoreV1().Pods(namespace).Create(ctx, pods[i], metav1.CreateOptions{})
		return err
	})
}

// placeAnnotated sees one pod scheduled, and removes it.
func (c *cluster) placeAnnotated(ctx context.Context, key, value string) error {
	pod := testenv.Annotated(testenv.Pod(namespace, "app"), key, value)
	if err := c.env.Create(ctx, pod); err != nil {
		return err
	}
	if _, err := c.env.WaitScheduled(ctx, pod); err != nil {
		return err
	}
	return c.env.DeletePods(ctx, namespace)
}

func (c *cluster) createClaims(ctx context.Context, claims []*corev1.PersistentVolumeClaim) error {
	return testenv.InParallel(ctx, len(claims), func(ctx context.Context, i int) error {
		_, err := c.env.Client.CoreV1().PersistentVolumeClaims(namespace).Create(ctx, claims[i], metav1.CreateOptions{})
		return err
	})
}
