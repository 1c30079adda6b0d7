package e2e

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
)

// With fewer waves the scheduler is still warming up at the end.
const wavesToJudgeMemory = 40

// A memorySample is in megabytes. Any kube-scheduler keeps each Event that it wrote for 6 to 12 minutes, which is
// longer than the soak, so that share is measured and set aside.
type memorySample struct {
	resident, forEvents float64
}

func (s *soak) sampleMemory(ctx context.Context) (memorySample, error) {
	profile, err := s.env.Fetch(ctx, s.scheduler.URL+"/debug/pprof/heap?debug=1")
	if err != nil {
		return memorySample{}, err
	}
	metrics, err := s.scheduler.Metrics(ctx)
	return memorySample{
		resident: metrics.Sum("process_resident_memory_bytes") / 1e6,
		// Go lets the heap grow to twice what is live.
		forEvents: 2 * liveBytes(string(profile), "k8s.io/client-go/tools/events.") / 1e6,
	}, err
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
	average := func(samples []memorySample) (megabytes float64) {
		for _, sample := range samples {
			megabytes += (sample.resident - sample.forEvents) / float64(len(samples))
		}
		return megabytes
	}
	quarter := len(samples) / 4
	earlier, later := average(samples[quarter:2*quarter]), average(samples[3*quarter:])
	t.Logf("apart from Events, %.0f MB were resident in the second quarter and %.0f MB in the last", earlier, later)
	if later > 1.1*earlier {
		t.Error("memory does not level off")
	}
}
