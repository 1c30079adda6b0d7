package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

// A stuckCase gets the pod "app" stuck, or else the claim "data", at a fixture of its own.
type stuckCase struct {
	cause func(*incident)
	// says is what explain must say. In it, {a} and {b} stand for the fixture's nodes.
	says []string
	// cure follows the advice. Without one, the advice's command is run.
	cure func(*incident)
}

type incident struct {
	*repairFixture
	app    *corev1.Pod
	data   *corev1.PersistentVolumeClaim
	other  *corev1.Pod
	advice string
}

type explained struct {
	Namespace, Name, Verdict, Message string
	Notes, Advice                     []string
}

func TestExplainNamesEachCauseOfAnIncidentAndItsAdviceWorks(t *testing.T) {
	t.Parallel()
	f := testenv.New(t, testenv.Options{})
	f.StartStorage(testenv.StorageOptions{})
	// VolumeBinding can miss the very volume whose arrival woke the pod, which then waits for the flush.
	f.StartScheduler(testenv.SchedulerOptions{Flags: []string{"--pod-max-in-unschedulable-pods-duration=20s"}})
	incidents := map[string]*incident{}
	for _, group := range []map[string]stuckCase{nodeCases, podCases, claimCases, splitCases, repairableCases} {
		for name, stuckCase := range group {
			incidents[name] = &incident{repairFixture: newRepairFixture(f)}
			stuckCase.cause(incidents[name])
		}
	}

	cure := func(t *testing.T, group map[string]stuckCase) {
		for name, stuckCase := range group {
			t.Run(name, func(t *testing.T) {
				in := incidents[name]
				in.Fixture = f.For(t)
				if stuckCase.cure == nil {
					in.runAdvisedCommand()
				} else {
					stuckCase.cure(in)
				}
				in.expectWell()
			})
		}
	}
	f.Eventually("explain to name every cause", func(context.Context) (err error) {
		answers := explainIncident(f)
		for _, group := range []map[string]stuckCase{nodeCases, podCases, claimCases, splitCases, repairableCases} {
			for name, stuckCase := range group {
				if fault := incidents[name].check(answers, stuckCase.says); fault != nil {
					err = errors.Join(err, fmt.Errorf("%s: %w", name, fault))
				}
			}
		}
		return err
	})
	t.Logf("%d pods and claims are stuck", len(incidents))
	cure(t, nodeCases)
	cure(t, podCases)
	cure(t, claimCases)
	cure(t, splitCases)
	startController(f, "--redirect", "--scheduler-name="+corev1.DefaultSchedulerName)
	cure(t, repairableCases)
	if result := explainLive(f, f.Kubeconfig, "-A"); result.ExitCode != 0 {
		t.Errorf("afterwards, status %d:\n%s%s", result.ExitCode, result.Stdout, result.Stderr)
	}
}

// explainIncident returns the answers by "namespace/name".
func explainIncident(f *testenv.Fixture) map[string]explained {
	result := explainLive(f, f.Kubeconfig, "-A", "-o", "json")
	var report struct{ Pods, Claims []explained }
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || result.ExitCode != 1 {
		f.T.Fatalf("status %d, %v: %s", result.ExitCode, err, result.Stderr)
	}
	answers := map[string]explained{}
	for _, answer := range append(report.Pods, report.Claims...) {
		answers[answer.Namespace+"/"+answer.Name] = answer
	}
	return answers
}

func (in *incident) check(answers map[string]explained, says []string) error {
	answer := answers[in.name+"/data"]
	if in.app != nil {
		answer = answers[in.name+"/app"]
	}
	if answer.Verdict != "stuck" && answer.Verdict != "unplaceable" {
		return fmt.Errorf("the verdict is %q", answer.Verdict)
	}
	in.advice = strings.Join(answer.Advice, "\n")
	for _, harmful := range []string{"preferred", "WaitForFirstConsumer", "tolerate it, or lift it: `kubectl taint node " +
		in.b.Name + " node.kubernetes.io"} {
		if strings.Contains(in.advice, harmful) && !slices.Contains(says, harmful) {
			return fmt.Errorf("the advice has %q: %s", harmful, in.advice)
		}
	}
	text := strings.NewReplacer(in.a.Name, "{a}", in.b.Name, "{b}").Replace(fmt.Sprint(answer.Message, answer.Notes, in.advice))
	return testenv.ContainsAll(text, says...)
}

var advisedCommand = regexp.MustCompile("`kubectl ([^`]+)`")

func (in *incident) runAdvisedCommand() {
	commands := advisedCommand.FindAllStringSubmatch(in.advice, -1)
	if len(commands) == 0 {
		in.T.Fatalf("the advice has no command: %s", in.advice)
	}
	for _, command := range commands {
		args := strings.Fields(strings.ReplaceAll(command[1], "'", ""))
		if args[0] == "delete" {
			// No kubelet is there to confirm it.
			args = append(args, "--force", "--grace-period=0")
		}
		in.Kubectl(args...)
	}
}

func (in *incident) expectWell() {
	if in.app != nil {
		in.app.Spec.NodeName = in.WaitScheduled(in.app)
	}
	volume := in.WaitBound(in.data)
	if in.app != nil && in.app.Spec.NodeName != testenv.DataNode(volume) {
		in.T.Errorf("the pod is on %s, and its volume on %s", in.app.Spec.NodeName, testenv.DataNode(volume))
	}
	if in.source != nil {
		in.CheckCopy(in.data, in.source)
	}
}

// fill gives the claim "data" a volume on the node b, whose bytes it must have in the end.
func (in *incident) fill() *corev1.PersistentVolume {
	in.Must(in.Storage.Import(in.T.Context(), in.data, in.b.Name))
	in.source = in.data.DeepCopy()
	return in.WaitBound(in.data)
}

// start creates the pod, and for it a clone of a source on the node b unless there is a claim.
func (in *incident) start(edit func(*corev1.Pod)) {
	if in.data == nil {
		in.data = in.clone(nil)
	}
	in.app = in.pod("app", nil)
	in.app.Labels = map[string]string{"app": "db"}
	if edit != nil {
		edit(in.app)
	}
	in.Create(in.app)
}

func (in *incident) recreate(edit func(*corev1.Pod)) {
	in.Delete(in.app)
	in.start(edit)
}

// neighbour puts another pod on the node b.
func (in *incident) neighbour(edit func(*corev1.Pod), claims ...string) {
	in.other = testenv.Pod(in.name, "other", claims...)
	in.other.Labels, in.other.Spec.NodeName, in.other.Status.Phase = map[string]string{"app": "db"}, in.b.Name, corev1.PodRunning
	if edit != nil {
		edit(in.other)
	}
	in.Create(in.other)
}

// remove deletes an object, and waits for its finalizers.
func (in *incident) remove(object testenv.Object) {
	in.Eventually(object.GetName()+" to go", func(ctx context.Context) error {
		if err := in.Env.Get(ctx, object); !apierrors.IsNotFound(err) {
			return errors.Join(err, in.Env.Delete(ctx, object), errors.New("it is still there"))
		}
		return nil
	})
}

// addClaim creates the claim "data", in place of any earlier one.
func (in *incident) addClaim(claim *corev1.PersistentVolumeClaim, edit func(*corev1.PersistentVolumeClaim)) {
	if in.data != nil {
		in.remove(in.data)
	}
	in.data, claim.Spec.StorageClassName = claim, &in.name
	if edit != nil {
		edit(claim)
	}
	in.Create(claim)
}

func dbTerms() []corev1.PodAffinityTerm {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}
	return []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: selector}}
}
