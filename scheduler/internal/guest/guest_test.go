package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth.sched/e2e/testenv"
)

// objects is a cluster of those at "resource/namespace/name", and of the nodes n1 to n3.
type objects struct {
	byPath  map[string]any
	trouble func() error
	crowded bool
}

func (o objects) Get(resource, namespace, name string) ([]byte, error) {
	if o.trouble != nil {
		return nil, o.trouble()
	}
	if object, ok := o.byPath[resource+"/"+namespace+"/"+name]; ok {
		return json.Marshal(object)
	}
	return nil, nil
}

func (objects) Find(string, string, []string) ([][]byte, error) { return nil, nil }

func (objects) IsServed(string) bool { return true }

func (objects) UsersOfClaim(string, string) (map[string]string, error) { return nil, nil }

func (o objects) NodesWithLabel(_, value string, _ int) ([]string, bool, error) {
	if value > "n3" {
		return nil, true, nil
	}
	return []string{value}, !o.crowded, nil
}

// cloneOn holds the claim ns/copy, whose source is on the node.
func cloneOn(node string) objects {
	volume, source := testenv.BoundClaim("ns", "source", node)
	return objects{byPath: map[string]any{
		"storageclasses.storage.k8s.io//local": testenv.Class(),
		"persistentvolumeclaims/ns/copy":       testenv.Clone("ns", "copy", "source"),
		"persistentvolumeclaims/ns/source":     source,
		"persistentvolumes//" + volume.Name:    volume,
	}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	cacheDir string
	embedded = sync.OnceValue(func() *Guest { return must(Load(must(Fetch(Source{})), "", cacheDir)) })
	clonePod = testenv.Pod("ns", "app", "copy")
)

func TestMain(m *testing.M) {
	cacheDir = must(os.MkdirTemp("", "berth-guest"))
	defer os.RemoveAll(cacheDir)
	m.Run()
}

func selecting(selector string) *v1.Pod {
	return testenv.Annotated(testenv.Pod("ns", "app"), testenv.AnnotationSelector, selector)
}

func filter(attempt *Attempt, node *v1.Node) (string, error) {
	reasons, err := attempt.Filter(attempt.Reads.Project(nil, node))
	return strings.Join(reasons, ""), err
}

// numbered are nodes with the annotation n from 0 up, and every third with the annotation third.
func numbered(attempt *Attempt, count int) []Node {
	nodes := make([]Node, count)
	for i := range nodes {
		node := testenv.Annotated(testenv.Node(fmt.Sprint("n", i)), "n", fmt.Sprint(i))
		if i%3 == 0 {
			testenv.Annotated(node, "third", "")
		}
		nodes[i] = attempt.Reads.Project(nil, node)
	}
	return nodes
}

func TestEachOfManyNodesGetsItsOwnAnswer(t *testing.T) {
	pod := testenv.Annotated(selecting("n>9"), "berth.sched/node-annotation-affinity", `
requiredDuringSchedulingIgnoredDuringExecution:
  nodeSelectorTerms: [matchExpressions: [{key: "n", operator: Lt, values: ["200"]}]]
preferredDuringSchedulingIgnoredDuringExecution:
- {weight: 1, preference: {matchExpressions: [{key: third, operator: Exists}]}}`)
	attempt := must(embedded().PreFilter(pod, objects{}))
	nodes := numbered(attempt, 255)
	reasons, scores := must(attempt.Filter(nodes...)), must(attempt.Score(nodes...))
	for i := range nodes {
		reason := strings.TrimPrefix(reasons[i], "node(s) didn't match Pod's node annotation ")
		if (reason == "selector") != (i <= 9) || (reason == "affinity") != (i >= 200) || (scores[i] == 100) != (i%3 == 0) {
			t.Errorf("node %d: got %q and the score %d", i, reasons[i], scores[i])
		}
	}
	if _, err := attempt.Filter(numbered(attempt, 256)...); err == nil {
		t.Error("too many nodes were judged")
	}
}

func TestAPlainPodIsSkipped(t *testing.T) {
	if attempt := must(embedded().PreFilter(testenv.Pod("ns", "app"), objects{})); !attempt.Skipped() {
		t.Errorf("got %+v", attempt)
	}
}

func TestCandidatesTellNoneFromAny(t *testing.T) {
	crowded := cloneOn("n2")
	crowded.crowded = true
	for name, test := range map[string]struct {
		cluster objects
		want    []string
	}{
		"the source's node":  {cloneOn("n2"), []string{"n2"}},
		"that node is gone":  {cloneOn("n9"), []string{}},
		"too many to narrow": {crowded, nil},
	} {
		attempt := must(embedded().PreFilter(clonePod, test.cluster))
		if !reflect.DeepEqual(attempt.Candidates, test.want) || !strings.Contains(attempt.Summary, "ns/source") {
			t.Errorf("%s: got %#v and the summary %q", name, attempt.Candidates, attempt.Summary)
		}
	}
}

func TestNodeValuesCrossUnchanged(t *testing.T) {
	attempt := must(embedded().PreFilter(selecting("a,!b"), objects{}))
	for name, test := range map[string]struct {
		annotations map[string]string
		fits        bool
	}{
		"absent":         {nil, false},
		"empty":          {map[string]string{"a": ""}, true},
		"not UTF-8":      {map[string]string{"a": "\xff\x00"}, true},
		"long":           {map[string]string{"a": strings.Repeat("x", 200_000)}, true},
		"the second key": {map[string]string{"a": "", "b": ""}, false},
	} {
		node := testenv.Node("n1")
		node.Annotations = test.annotations
		if reason := must(filter(attempt, node)); (reason == "") != test.fits {
			t.Errorf("%s: got the reason %q", name, reason)
		}
		if queue := must(attempt.NodeHint(Add, nil, node)); queue != test.fits {
			t.Errorf("%s: queue is %v", name, queue)
		}
	}
}

func TestAHoldStaysText(t *testing.T) {
	hold := must(embedded().PreFilter(selecting("\x1b[2J\n("+strings.Repeat("x", 250_000)), objects{})).Hold
	if !strings.Contains(hold, testenv.AnnotationSelector) || strings.ContainsAny(hold, "\x1b\n") || len(hold) > 4000 {
		t.Errorf("got %q", hold)
	}
}

func TestOnlyWhatWasReadIsDependedOn(t *testing.T) {
	cluster := cloneOn("n2")
	delete(cluster.byPath, "persistentvolumeclaims/ns/source")
	held := must(embedded().PreFilter(clonePod, cluster))
	added := func(name string) *Prepared {
		return must(Change{Event: Event{"persistentvolumeclaims", Add}, Namespace: "ns", Name: name}.Prepare())
	}
	if held.DependsOn(added("other")) || !held.DependsOn(added("source")) {
		t.Error("the attempt should depend on its source alone")
	}
	if must(held.ObjectHint(clonePod, added("source"), cluster)) {
		t.Error("queued while the source is still missing")
	}
	if !must(held.ObjectHint(clonePod, added("source"), cloneOn("n2"))) {
		t.Error("not queued once the source is there")
	}
}

func TestTroubleInALookUpComesBackAsAnError(t *testing.T) {
	for want, trouble := range map[string]func() error{
		"no permission": func() error { return errors.New("no permission") },
		"nil pointer":   func() error { var pod *v1.Pod; return errors.New(pod.Name) },
	} {
		_, err := embedded().PreFilter(clonePod, objects{trouble: trouble})
		if FaultOf(err) != Reported || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEachFaultIsToldApartAndLeavesNothingBehind(t *testing.T) {
	for name, want := range map[string]Fault{"trap": Trap, "spin": Deadline, "hog": Memory, "nonsense": Nonsense} {
		guest := must(Load(must(os.ReadFile(must(testenv.Guest(name+"-in-filter")))), "", cacheDir))
		for range 2 {
			_, err := filter(must(guest.PreFilter(clonePod, objects{})), testenv.Node("n1"))
			if FaultOf(err) != want {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
}

func TestAttemptsOutliveTheirGuestAcrossGoroutines(t *testing.T) {
	guest := must(Load(must(Fetch(Source{})), "", cacheDir))
	var attempts []*Attempt
	for i := range 3 {
		attempts = append(attempts, must(guest.PreFilter(clonePod, cloneOn(fmt.Sprint("n", i+1)))))
	}
	var group sync.WaitGroup
	for worker := range 16 {
		group.Add(1)
		go func() {
			defer group.Done()
			for i := range 200 {
				if i%50 == 0 {
					runtime.GC()
				}
				source, node := (worker+i)%3, i%3
				reason, err := filter(attempts[source], testenv.Node(fmt.Sprint("n", node+1)))
				if err != nil || (reason == "") != (source == node) {
					t.Errorf("source %d, node %d: got %q, %v", source, node, reason, err)
				}
			}
		}()
	}
	group.Wait()
}

func TestUpdateStandsForEveryUpdateOfANode(t *testing.T) {
	declared := Declarations{Events: []Event{{Nodes, Update}}}
	if !declared.Registers(Event{Nodes, UpdateTaint}) || declared.Registers(Event{Nodes, Add}) {
		t.Error("update should cover update-taint, and not add")
	}
}

func BenchmarkPreFilter(b *testing.B) {
	large := testenv.Annotated(testenv.Pod("ns", "app"), "example.com/notes", strings.Repeat("x", 250_000))
	guest, cluster := embedded(), cloneOn("n2")
	for name, pod := range map[string]*v1.Pod{"plain": testenv.Pod("ns", "app"), "large": large, "clone": clonePod} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(guest.PreFilter(pod, cluster))
			}
		})
	}
}

// One attempt on 1,024 nodes that all differ, with so many nodes in a call.
func BenchmarkFilter(b *testing.B) {
	guest, pod := embedded(), selecting("n>31")
	for _, count := range []int{1, 64} {
		nodes := numbered(must(guest.PreFilter(pod, objects{})), count)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				attempt := must(guest.PreFilter(pod, objects{}))
				for range 1024 / count {
					must(attempt.Filter(nodes...))
				}
			}
		})
	}
}
