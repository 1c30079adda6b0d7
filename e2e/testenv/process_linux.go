package testenv

import "syscall"

// A child has its own process group, so that Ctrl-C leaves the order of stopping to its parent, and it dies with the
// parent even if that is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
