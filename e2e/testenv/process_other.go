//go:build !linux

package testenv

import "syscall"

// Only Linux can tie a child's life to its parent's. Staying in the parent's process group lets Ctrl-C reach it.
func childAttributes() *syscall.SysProcAttr {
	return nil
}
