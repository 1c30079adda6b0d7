package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

// One scheduler has a profile for each failing guest and policy, and a healthy one.
func TestPluginFailurePolicy(t *testing.T) {
	shared := pluginCluster(t, testenv.Options{})
	type failing struct{ profile, policy, hook, kind, text string }
	var cases []failing
	profiles := []testenv.Fields{testenv.Profile("healthy", nil)}
	for _, policy := range []string{"Fail", "Ignore"} {
		for _, hook := range []string{"pre-filter", "filter", "score"} {
			for _, fault := range []struct{ name, kind, text string }{
				{"trap", "trap", "trapped"}, {"spin", "deadline", "deadline"},
			} {
				guest := fault.name + "-in-" + hook
				profile := strings.ToLower(policy) + "-" + guest
				cases = append(cases, failing{profile, policy, hook, fault.kind, fault.text})
				profiles = append(profiles, testenv.Profile(profile, testenv.Fields{
					"guestURL": "file://" + shared.Path(testenv.Guest(guest)), "failurePolicy": policy,
				}))
			}
		}
	}
	s := shared.StartScheduler(testenv.SchedulerOptions{Config: testenv.Fields{"profiles": profiles}})

	for _, test := range cases {
		t.Run(test.profile, func(t *testing.T) {
			f := shared.For(t)
			pod := pluginPod(f, test.profile, "")
			failures := func(least float64) func(context.Context) error {
				return pluginMetricReaches(s, least, "scheduler_berth_guest_failures_total",
					`profile="`+test.profile+`"`, `hook="`+test.hook+`"`, `kind="`+test.kind+`"`)
			}
			if test.policy == "Ignore" {
				f.WaitScheduled(pod)
				f.Eventually("the failure to be counted", failures(1))
				f.Eventually("an Event", pluginEvent(f, pod, "BerthIgnored", test.hook, test.text))
				return
			}
			f.WaitPending(pod, "failed in "+test.hook, test.text)
			f.Eventually("a retry", pluginMetricReaches(s, 2, "scheduler_schedule_attempts_total",
				`profile="`+test.profile+`"`, `result="error"`))
			f.Eventually("the failures to be counted", failures(2))
			expectScheduledOn(f, pluginPod(f, "healthy", "tier=gold"), "n2")
			f.Delete(pod)
		})
	}
}

func TestAnAttemptHasOneBudgetForAllItsNodes(t *testing.T) {
	const text = "that one pod's attempt may take"
	f := testenv.New(t, testenv.Options{})
	furnishBare(f, 100)
	slow := "file://" + f.Path(testenv.Guest("slow-in-filter"))
	f.StartScheduler(testenv.SchedulerOptions{Config: testenv.Fields{"profiles": []testenv.Fields{
		testenv.Profile("fail", testenv.Fields{"guestURL": slow}),
		testenv.Profile("ignore", testenv.Fields{"guestURL": slow, "failurePolicy": "Ignore"}),
	}}})
	ignored := pluginPod(f, "ignore", "")
	f.WaitScheduled(ignored)
	f.Eventually("an Event", pluginEvent(f, ignored, "BerthIgnored", text))
	f.WaitPending(pluginPod(f, "fail", ""), text)
}

func pluginEvent(f *testenv.Fixture, pod *corev1.Pod, reason string, texts ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		options := metav1.ListOptions{FieldSelector: "reason=" + reason}
		events, err := f.Client.CoreV1().Events(pod.Namespace).List(ctx, options)
		if err != nil || len(events.Items) == 0 {
			return fmt.Errorf("no %s yet: %v", reason, err)
		}
		for _, event := range events.Items {
			if err = testenv.ContainsAll(event.Message, texts...); err == nil {
				break
			}
		}
		return err
	}
}
