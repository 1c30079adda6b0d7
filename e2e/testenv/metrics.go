package testenv

import (
	"context"
	"fmt"
	"strconv"
	"strings"
)

// Metrics maps each series, written as in `name{label="value"}`, to its value.
type Metrics map[string]float64

// Metrics reads an endpoint in Prometheus' text format.
func (e *Env) Metrics(ctx context.Context, url string) (Metrics, error) {
	text, err := e.Fetch(ctx, url)
	if err != nil {
		return nil, err
	}
	metrics := Metrics{}
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		space := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(line[space+1:], 64)
		if space < 0 || err != nil {
			return nil, fmt.Errorf("%s serves a line that is no sample: %s", url, line)
		}
		metrics[line[:space]] = value
	}
	return metrics, nil
}

// Sum adds up the series of this name that have all the labels, each written as `result="scheduled"`.
func (m Metrics) Sum(name string, labels ...string) float64 {
	var sum float64
	for series, value := range m {
		if seriesName, rest, _ := strings.Cut(series, "{"); seriesName == name && ContainsAll(rest, labels...) == nil {
			sum += value
		}
	}
	return sum
}

// Attempts counts a scheduler's finished attempts to place a pod, whatever their result.
func (m Metrics) Attempts() int {
	return int(m.Sum("scheduler_schedule_attempts_total"))
}

// Pending counts a scheduler's pods in the queue "active", "backoff" or "unschedulable".
func (m Metrics) Pending(queue string) int {
	return int(m.Sum("scheduler_pending_pods", `queue="`+queue+`"`))
}

// FailedAttempts leaves out the successes, which a scheduler counts only some time after the pod shows its node.
func (m Metrics) FailedAttempts() int {
	return m.Attempts() - int(m.Sum("scheduler_schedule_attempts_total", `result="scheduled"`))
}

// Since is the growth of each series after an earlier reading.
func (m Metrics) Since(earlier Metrics) Metrics {
	growth := Metrics{}
	for series, value := range m {
		growth[series] = value - earlier[series]
	}
	return growth
}
