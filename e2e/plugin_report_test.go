package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

func pluginMetricReaches(
	s *testenv.Scheduler, least float64, name string, labels ...string,
) func(context.Context) error {
	return func(ctx context.Context) error {
		metrics, err := s.Metrics(ctx)
		if got := metrics.Sum(name, labels...); err == nil && got < least {
			return fmt.Errorf("%s%v is %v, want at least %v", name, labels, got, least)
		}
		return err
	}
}

func TestPluginReports(t *testing.T) {
	shared := pluginCluster(t, testenv.Options{})
	first := testenv.Profile("berth-first", nil)
	first["plugins"].(testenv.Fields)["postFilter"] = testenv.Fields{"enabled": []testenv.Fields{{"name": "Berth"}}}
	s := shared.StartScheduler(testenv.SchedulerOptions{Config: testenv.Fields{
		"profiles": []testenv.Fields{testenv.Profile("berth-last", nil), first, testenv.Profile("counted", nil)},
	}})
	cloning := func(f *testenv.Fixture, profile, node string) *corev1.Pod {
		ns := f.NewNamespace()
		f.Create(testenv.Clone(ns, "copy", f.Source(ns, "source", node).Name))
		pod := testenv.Pod(ns, "app", "copy")
		pod.Spec.SchedulerName = profile
		return pod
	}

	t.Run("metrics count calls and verdicts, and name the guest", func(t *testing.T) {
		f := shared.For(t)
		f.WaitScheduled(pluginPod(f, "counted", ""))
		expectScheduledOn(f, pluginPod(f, "counted", "tier=gold"), "n2")
		held := pluginPod(f, "counted", "((")
		f.WaitPending(held, testenv.AnnotationSelector)
		f.Eventually("its status to be ignored", pluginMetricReaches(s, 1, "scheduler_berth_verdicts_total",
			`profile="counted"`, `hook="object-hint"`, `verdict="skip"`))
		_, digest := pluginGuest(f, "berth")

		metrics := f.Metrics(s)
		for series, want := range map[string]float64{
			// The plain pod costs no call.
			`hook_duration_seconds_count hook="pre-filter"`:      2,
			`verdicts_total hook="pre-filter" verdict="skip"`:    0,
			`verdicts_total hook="pre-filter" verdict="proceed"`: 1,
			`verdicts_total hook="pre-filter" verdict="hold"`:    1,
			// n1 and n3 look alike.
			`hook_duration_seconds_count hook="filter"`:     2,
			`verdicts_total hook="filter" verdict="reject"`: 1,
			`hook_duration_seconds_count hook="score"`:      0,
			`guest_failures_total`:                          0,
			`guest_info digest="` + digest + `"`:            1,
			`waiting_pods`:                                  1,
		} {
			parts := strings.Fields(series + ` profile="counted"`)
			if got := metrics.Sum("scheduler_berth_"+parts[0], parts[1:]...); got != want {
				t.Errorf("%s is %v, want %v", series, got, want)
			}
		}
	})

	t.Run("a preference is scored and not filtered", func(t *testing.T) {
		f := shared.For(t)
		pod := testenv.Annotated(testenv.Pod(f.NewNamespace(), "app"), testenv.AnnotationAffinity,
			`preferredDuringSchedulingIgnoredDuringExecution:
- {weight: 1, preference: {matchExpressions: [{key: tier, operator: Exists}]}}`)
		pod.Spec.SchedulerName = "berth-last"
		f.Create(pod)
		expectScheduledOn(f, pod, "n2")
		metrics := f.Metrics(s)
		for hook, want := range map[string]float64{"filter": 0, "score": 2} {
			got := metrics.Sum("scheduler_berth_hook_duration_seconds_count", `"berth-last"`, `hook="`+hook+`"`)
			if got != want {
				t.Errorf("%s was called %v times, want %v", hook, got, want)
			}
		}
	})

	t.Run("the source is named when its node is gone", func(t *testing.T) {
		f := shared.For(t)
		pod := cloning(f, "berth-last", "gone")
		f.Create(pod)
		t.Log(f.WaitPending(pod, pod.Namespace+"/source"))
	})

	shared.Create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 100})
	for profile, node := range map[string]string{"berth-last": "n1", "berth-first": "n3"} {
		t.Run(profile+" names the source on a full node, and lets a pod preempt there", func(t *testing.T) {
			f := shared.For(t)
			large := func(pod *corev1.Pod) *corev1.Pod {
				cpu := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("20")}
				pod.Spec.Containers[0].Resources.Requests = cpu
				return pod
			}
			victim := large(testenv.Pod(f.NewNamespace(), "victim"))
			victim.Spec.NodeName, victim.Spec.TerminationGracePeriodSeconds = node, new(int64)
			patient := large(cloning(f, profile, node))
			f.Create(victim, patient)
			t.Log(f.WaitPending(patient, "Insufficient cpu", "preemption:", patient.Namespace+"/source"))
			f.Eventually("an Event", pluginEvent(f, patient, "FailedScheduling", patient.Namespace+"/source"))
			f.Delete(patient)

			urgent := large(cloning(f, profile, node))
			urgent.Spec.PriorityClassName = "urgent"
			f.Create(urgent)
			expectScheduledOn(f, urgent, node)
		})
	}
}
