package e2e

import (
	"fmt"
	"strings"
	"testing"
	"unicode"

	"berth.sched/e2e/testenv"
)

type hostileAnnotation struct{ key, value string }

func hostileAnnotations(room int) map[string]hostileAnnotation {
	fill := func(start, repeated, end string) string {
		return start + strings.Repeat(repeated, (room-len(start)-len(end))/len(repeated)) + end
	}
	const terms = `{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[`
	aliases := "a0: &a0 [x, x]\n"
	for i := 1; i < 60; i++ {
		aliases += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	return map[string]hostileAnnotation{
		"long-key":     {testenv.AnnotationSelector, fill("", "k", "")},
		"brackets":     {testenv.AnnotationSelector, fill("k in ", "(", "")},
		"requirements": {testenv.AnnotationSelector, fill("", "k,", "k")},
		"escapes":      {testenv.AnnotationSelector, fill("", "\x1b[2J\r\n\u202e", "")},
		"deep-json":    {testenv.AnnotationAffinity, fill("", `{"a":[`, "")},
		"deep-yaml":    {testenv.AnnotationAffinity, fill("", "- ", "x")},
		"aliases":      {testenv.AnnotationAffinity, aliases},
		"terms": {
			testenv.AnnotationAffinity,
			fill(terms, `{"matchExpressions":[{"key":"k","operator":"Exists"}]},`, `{}]}}`),
		},
		"digits": {
			testenv.AnnotationAffinity,
			fill(terms+`{"matchExpressions":[{"key":"k","operator":"Gt","values":["1e`, "9", `"]}]}]}}`),
		},
		"unknown-key": {"berth.sched/x", fill("", "x", "")},
	}
}

func TestAHostileAnnotationCostsOnlyItsOwnPod(t *testing.T) {
	// Kubernetes allows 256 KiB for an object's annotations, keys included. The guest refuses more than 16 KiB
	// unread, so it takes that size to reach its parsers.
	hostile := hostileAnnotations(256<<10 - len(testenv.AnnotationSelector))
	for name, annotation := range hostileAnnotations(16 << 10) {
		hostile["short-"+name] = annotation
	}

	f := testenv.New(t, testenv.Options{})
	scheduler := f.StartScheduler(testenv.SchedulerOptions{})
	furnish(f, 3)
	first, last := awaitingAnnotation(f, f.NewNamespace()), awaitingAnnotation(f, f.NewNamespace())
	for name, annotation := range hostile {
		pod := testenv.Annotated(testenv.Pod("default", name), annotation.key, annotation.value)
		f.Create(pod)
		message := f.WaitPending(pod, annotation.key)
		t.Logf("%s: %.300q", name, message)
		// An Event is cut off at 1 KiB.
		if len(message) > 1<<10 || strings.ContainsFunc(message, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("%s: the refusal, of %d bytes, is too long or is not plain text", name, len(message))
		}
	}

	wakeAll(f, first)
	before := waitParked(f, scheduler, len(hostile)+1).FailedAttempts()
	f.Annotate(testenv.Node("n1"), "example.com/heartbeat", "1")
	wakeAll(f, last)
	metrics := waitParked(f, scheduler, len(hostile))
	if extra := metrics.FailedAttempts() - before; extra != 0 {
		t.Errorf("changes to nodes caused %d attempts for the hostile pods", extra)
	}
	if failures := metrics.Sum("scheduler_berth_guest_failures_total"); failures != 0 {
		t.Errorf("the guest failed %v times", failures)
	}
	wakeAll(f, awaitingSnapshot(f, f.NewNamespace()))
}
