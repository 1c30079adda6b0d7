package e2e

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
)

// With fewer waves the scheduler is still warming up at the end.
const wavesToJudgeMemory = 40

// A memorySample is in megabytes. Any kube-scheduler keeps each Event that it wrote for 6 to 12 minutes, which is
// much of a soak, so that share is measured and set aside.
type memorySample struct {
	scheduler, forEvents, controller float64
}

func (s *soak) sampleMemory(ctx context.Context) (memorySample, error) {
	s.outage.RLock()
	defer s.outage.RUnlock()
	profile, err := s.env.Fetch(ctx, s.scheduler.URL+"/debug/pprof/heap?debug=1")
	if err != nil {
		return memorySample{}, err
	}
	usage, usageErr := s.controller.Usage()
	metrics, err := s.scheduler.Metrics(ctx)
	return memorySample{
		controller: float64(usage.Anonymous) / 1e6,
		scheduler:  metrics.Sum("process_resident_memory_bytes") / 1e6,
		// Go lets the heap grow to twice what is live.
		forEvents: 2 * liveBytes(string(profile), "k8s.io/client-go/tools/events.") / 1e6,
	}, errors.Join(usageErr, err)
}

// liveBytes estimates, from a heap profile in text form, what is still in use of all that was allocated under a
// function with this prefix.
func liveBytes(profile, function string) float64 {
	const samplingInterval = 512 << 10
	_, records, _ := strings.Cut(profile, "\n")
	var total float64
	for record := range strings.SplitSeq(records, "\n\n") {
		var objects, bytes float64
		if _, err := fmt.Sscanf(record, "%g: %g", &objects, &bytes); err != nil || objects == 0 {
			continue
		}
		if strings.Contains(record, function) {
			total += bytes / (1 - math.Exp(-bytes/objects/samplingInterval))
		}
	}
	return total
}

func checkMemoryLevelsOff(t *testing.T, samples []memorySample) {
	if len(samples) < wavesToJudgeMemory {
		t.Logf("memory is judged only from %d pods on; scripts/soak does that", wavesToJudgeMemory*wavePods)
		return
	}
	for program, megabytes := range map[string]func(memorySample) float64{
		"the scheduler, apart from Events": func(sample memorySample) float64 { return sample.scheduler - sample.forEvents },
		"the controller":                   func(sample memorySample) float64 { return sample.controller },
	} {
		average := func(samples []memorySample) (total float64) {
			for _, sample := range samples {
				total += megabytes(sample) / float64(len(samples))
			}
			return total
		}
		quarter := len(samples) / 4
		earlier, later := average(samples[quarter:2*quarter]), average(samples[3*quarter:])
		t.Logf("%s: %.0f MB in the second quarter and %.0f MB in the last", program, earlier, later)
		if later > 1.1*earlier {
			t.Errorf("%s: memory does not level off", program)
		}
	}
}
