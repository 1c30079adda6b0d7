package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berth.sched/e2e/testenv"
)

var (
	paritySeed     = flag.Int("parity.seed", 1, "the seed of the first random cluster")
	parityClusters = flag.Int("parity.clusters", 200, "how many random clusters to compare")
	parityKeep     = flag.String("parity.keep", "", "an existing `folder` to keep the clusters' dumps in")
)

// All the clusters share one control plane, and are complete before a scheduler starts, so no answer depends on
// timing. A node selector on this label keeps each pod among its own cluster's nodes; the dumps leave it out.
const clusterLabel = "example.com/cluster"

func TestTheModelsFindsTheSameNodesAsTheScheduler(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{APIServerFlags: []string{crossNamespaceSources}})
	drivers := parityDrivers()
	f.Create(drivers...)
	clusters, pods := make([]*randomCluster, *parityClusters), 0
	for i := range clusters {
		clusters[i] = newRandomCluster(*paritySeed + i)
		pods += len(clusters[i].pending)
	}
	dir := cmp.Or(*parityKeep, f.Dir)
	dump := func(cluster *randomCluster) string { return filepath.Join(dir, cluster.name+".json") }
	f.Must(testenv.InParallel(t.Context(), len(clusters), func(ctx context.Context, i int) error {
		if err := f.Env.Create(ctx, clusters[i].objects...); err != nil {
			return fmt.Errorf("cluster %s: %w", clusters[i].name, err)
		}
		return writeDump(dump(clusters[i]), slices.Concat(drivers, clusters[i].objects))
	}))

	seen := variety{}
	var offers [2]map[string][]string
	for i, stock := range []bool{true, false} {
		t.Run(map[bool]string{true: "without the plugin", false: "with the plugin"}[stock], func(t *testing.T) {
			f := f.For(t)
			offers[i] = recordOffers(f, stock, pods)
			for j, report := range explainAll(f, stock, clusters, dump) {
				// Some of the pods that have a node cannot start there, which is no scheduler's concern.
				report.Pods = slices.DeleteFunc(report.Pods, func(pod parityVerdict) bool {
					return !slices.ContainsFunc(clusters[j].pending, func(pending *corev1.Pod) bool { return pending.Name == pod.Name })
				})
				if pending := len(clusters[j].pending); len(report.Pods) != pending {
					t.Errorf("%s has %d pending pods, not %d", clusters[j].name, pending, len(report.Pods))
				}
				for _, pod := range report.Pods {
					seen.addVerdict(pod)
					if offered := offers[i][pod.Namespace+"/"+pod.Name]; !slices.Equal(pod.Feasible, offered) {
						real := testenv.Pod(pod.Namespace, pod.Name)
						f.Get(real)
						t.Errorf("seed %d, pod %s\nscheduler: %v %s\nharness:   %v %+v", clusters[j].seed,
							pod.Name, offered, testenv.SchedulingMessage(real), pod.Feasible, pod.Nodes)
					}
				}
			}
		})
	}
	t.Run("behind the gate", func(t *testing.T) {
		if offers[1] == nil {
			offers[1] = recordOffers(f.For(t), false, pods)
		}
		checkGateParity(f.For(t), clusters, offers[1])
	})
	for pod, stock := range offers[0] {
		if own := offers[1][pod]; len(own) == 0 {
			seen["the plugin holds the pod"]++
		} else if len(own) < len(stock) {
			seen["the plugin narrows the choice"]++
		}
	}
	t.Logf("%d clusters with %d pending pods", len(clusters), pods)
	if len(clusters) >= 200 && offers[0] != nil && offers[1] != nil {
		seen.check(t)
	}
}

func writeDump(path string, objects []testenv.Object) error {
	items := make([]*unstructured.Unstructured, len(objects))
	for i, object := range objects {
		item, err := testenv.Manifest(object)
		if err != nil {
			return err
		}
		item.SetManagedFields(nil)
		unstructured.RemoveNestedField(item.Object, "spec", "nodeSelector", clusterLabel)
		items[i] = item
	}
	text, err := json.Marshal(testenv.Fields{"apiVersion": "v1", "kind": "List", "items": items})
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

// recordOffers runs a scheduler until it has parked every pod. Its extender notes the nodes that passed all filters,
// by the pod's namespace and name, and rejects them so that nothing changes.
func recordOffers(f *testenv.Fixture, stock bool, pods int) map[string][]string {
	var mutex sync.Mutex
	offers := map[string][]string{}
	extender := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		var offer struct {
			Pod       corev1.Pod
			NodeNames []string
		}
		if err := json.NewDecoder(request.Body).Decode(&offer); err != nil {
			http.Error(response, err.Error(), http.StatusBadRequest)
			return
		}
		mutex.Lock()
		defer mutex.Unlock()
		offers[offer.Pod.Namespace+"/"+offer.Pod.Name] = slices.Sorted(slices.Values(offer.NodeNames))
		fmt.Fprint(response, `{"NodeNames": []}`)
	}))
	defer extender.Close()
	scheduler := f.StartScheduler(testenv.SchedulerOptions{Stock: stock, Config: testenv.Fields{
		"percentageOfNodesToScore": 100,
		"extenders": []testenv.Fields{
			{"urlPrefix": extender.URL, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "1m"},
		},
	}})
	defer scheduler.Kill()
	waitParked(f, scheduler, pods)
	return offers
}

type parityReport struct {
	Pods []parityVerdict
}

type parityVerdict struct {
	Namespace, Name, Message string
	Feasible                 []string
	Nodes                    []struct {
		Name    string
		Reasons []string
	}
}

func explainAll(
	f *testenv.Fixture, stock bool, clusters []*randomCluster, dump func(*randomCluster) string,
) []parityReport {
	berth := f.Path(testenv.Dist("berth"))
	reports := make([]parityReport, len(clusters))
	explain := func(ctx context.Context, i int) error {
		args := []string{"explain", "-A", "-f", dump(clusters[i]), "-o", "json"}
		if stock {
			args = append(args, "--stock")
		}
		result, err := f.Env.Exec(ctx, testenv.Command{Program: berth, Args: args})
		if err != nil {
			return err
		}
		if result.ExitCode > 1 {
			return fmt.Errorf("berth %v: %s", args, result.Stderr)
		}
		return json.Unmarshal([]byte(result.Stdout), &reports[i])
	}
	// The first run compiles the guest for the rest.
	f.Must(explain(f.T.Context(), 0))
	f.Must(testenv.InParallel(f.T.Context(), len(clusters), explain))
	return reports
}

// variety counts the pods that had each outcome. Agreement means little if, say, no pod fits anywhere.
type variety map[string]int

var parityReasons = []string{
	"were unschedulable",
	"untolerated taint",
	"didn't match Pod's node affinity/selector",
	"Insufficient cpu",
	"Insufficient memory",
	"Insufficient example.com/gpu",
	"Too many pods",
	"didn't match PersistentVolume's node affinity",
	"didn't find available persistent volumes to bind",
	"did not have enough free storage",
	"no available volume zone",
	"unbound immediate PersistentVolumeClaims",
	"didn't match Pod's node annotation selector",
	"didn't match Pod's node annotation affinity",
	"cannot reach a claim's data source",
	"recently failed to provision",
	"waits for its source",
	"no ReferenceGrant",
	"didn't have free ports",
	"ReadWriteOncePod access mode",
	"exceed max volume count",
	"topology spread constraints]",
	"(missing required label)",
	"didn't match pod affinity rules",
	"didn't match pod anti-affinity rules",
	"existing pods anti-affinity rules",
}

func (v variety) addVerdict(pod parityVerdict) {
	switch len(pod.Feasible) {
	case 0:
		v["no node fits"]++
	case len(pod.Nodes):
		v["every node fits"]++
	default:
		v["some nodes fit"]++
	}
	text := fmt.Sprint(pod.Message, pod.Nodes)
	for _, reason := range parityReasons {
		if strings.Contains(text, reason) {
			v[reason]++
		}
	}
}

func (v variety) check(t *testing.T) {
	const common, rare = 100, 10
	least := map[string]int{
		"no node fits": common, "some nodes fit": 5 * common, "every node fits": common / 2,
		"the plugin holds the pod": common / 2, "the plugin narrows the choice": common,
	}
	for _, reason := range parityReasons {
		least[reason] = rare
	}
	for _, outcome := range slices.Sorted(maps.Keys(least)) {
		t.Logf("%5d  %s", v[outcome], outcome)
		if v[outcome] < least[outcome] {
			t.Errorf("the clusters are too alike: %q should come up at least %d times", outcome, least[outcome])
		}
	}
}
