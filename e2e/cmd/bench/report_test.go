package main

import "testing"

func TestAVerdictAllowsForTheSpread(t *testing.T) {
	baseline := []float64{2, 4, 2}
	for _, test := range []struct {
		own           []float64
		text, verdict string
	}{
		{[]float64{1.98, 4, 2.02}, "1.000 ± 0.025", "met"},
		{[]float64{1.8, 4, 2.2}, "1.000 ± 0.248", "met, but within the noise"},
		{[]float64{2, 4.4, 2.4}, "1.100 ± 0.248", "missed, but within the noise"},
		{[]float64{2.18, 4.4, 2.22}, "1.100 ± 0.025", "missed"},
		{[]float64{1}, "0.500", "met, but within the noise"},
	} {
		got := paired(test.own, baseline, ratio)
		if got.String() != test.text || got.verdict(1.05) != test.verdict {
			t.Errorf("%v: got %s, %s; want %s, %s", test.own, got, got.verdict(1.05), test.text, test.verdict)
		}
	}
}
