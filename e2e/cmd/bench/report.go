package main

import (
	"fmt"
	"io"
	"math"
	"strings"
)

const megabyte = 1e6

// An estimate is a mean and the half-width of its 95% confidence interval, which is infinite after one round.
type estimate struct {
	value, margin float64
}

func exactly(value float64) estimate {
	return estimate{value: value}
}

func mean(values []float64) estimate {
	count := float64(len(values))
	var sum, squares float64
	for _, value := range values {
		sum += value
	}
	if count < 2 {
		return estimate{sum, math.Inf(1)}
	}
	for _, value := range values {
		squares += math.Pow(value-sum/count, 2)
	}
	return estimate{sum / count, studentT(len(values)-1) * math.Sqrt(squares/(count-1)/count)}
}

// studentT is the two-sided 95% quantile. Beyond the table the formula is within 1%.
func studentT(freedom int) float64 {
	table := []float64{12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262}
	if freedom <= len(table) {
		return table[freedom-1]
	}
	return 1.96 + 2.6/float64(freedom)
}

// paired compares values of the same round, which cancels slow changes in the machine's speed.
func paired(own, baseline []float64, compare func(own, baseline float64) float64) estimate {
	values := make([]float64, len(own))
	for i := range own {
		values[i] = compare(own[i], baseline[i])
	}
	return mean(values)
}

func ratio(own, baseline float64) float64 {
	return own / baseline
}

func difference(own, baseline float64) float64 {
	return own - baseline
}

func (e estimate) String() string {
	decimals := 3
	if size := math.Abs(e.value); size >= 100 || e == (estimate{}) {
		decimals = 0
	} else if size >= 10 {
		decimals = 1
	} else if size >= 2 {
		decimals = 2
	}
	if e.margin == 0 || math.IsInf(e.margin, 0) {
		return fmt.Sprintf("%.*f", decimals, e.value)
	}
	return fmt.Sprintf("%.*f ± %.*f", decimals, e.value, decimals, e.margin)
}

func (e estimate) verdict(limit float64) string {
	switch {
	case e.value+e.margin <= limit:
		return "met"
	case e.value <= limit:
		return "met, but within the noise"
	case e.value-e.margin <= limit:
		return "missed, but within the noise"
	default:
		return "missed"
	}
}

type report struct {
	notes, rows []string
}

func (r *report) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *report) section(format string, args ...any) {
	r.rows = append(r.rows, "", fmt.Sprintf(format, args...))
}

func (r *report) show(label string, e estimate) {
	r.rows = append(r.rows, fmt.Sprintf("  %-46s %s", label, e))
}

func (r *report) judge(label string, e estimate, limit float64) {
	r.rows = append(r.rows, fmt.Sprintf("  %-46s %-16s at most %g: %s", label, e, limit, e.verdict(limit)))
}

func (r *report) print(out io.Writer) {
	if len(r.rows) > 0 {
		fmt.Fprintln(out, strings.TrimSpace(strings.Join(append(r.notes, r.rows...), "\n")))
	}
}
