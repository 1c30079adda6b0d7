package testenv

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// Usage is what a process has consumed.
type Usage struct {
	// CPU is user and system time, to the nearest 10 ms.
	CPU time.Duration
	// PeakResident is in bytes, and includes the pages of the program's file. Anonymous is the rest, as of now.
	PeakResident, Anonymous int64
}

// CPU is what all the processes that are running have consumed.
func (e *Env) CPU() (total time.Duration, err error) {
	for _, process := range e.started() {
		if !process.Running() {
			continue
		}
		usage, err := process.Usage()
		if err != nil {
			return 0, err
		}
		total += usage.CPU
	}
	return total, nil
}

// Usage reads /proc, so it costs the process nothing, and works only on Linux.
func (p *Process) Usage() (Usage, error) {
	var usage Usage
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if err != nil {
		return usage, fmt.Errorf("measuring %s: %w", p.Name, err)
	}
	// After the name in parentheses, the 12th and 13th fields are utime and stime, in hundredths of a second.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	for _, field := range fields[11:13] {
		ticks, err := strconv.Atoi(field)
		if err != nil {
			return usage, err
		}
		usage.CPU += time.Duration(ticks) * 10 * time.Millisecond
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return usage, err
	}
	for label, target := range map[string]*int64{"RssAnon:": &usage.Anonymous, "VmHWM:": &usage.PeakResident} {
		_, value, _ := strings.Cut(string(status), label)
		if _, err := fmt.Sscan(value, target); err != nil {
			return usage, fmt.Errorf("reading %s of %s: %w", label, p.Name, err)
		}
		*target <<= 10
	}
	return usage, nil
}
