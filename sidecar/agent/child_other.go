//go:build !linux

package agent

import "syscall"

// dieWithParent leaves it to the watchdog alone to kill the child of an agent that has died.
func dieWithParent(*syscall.SysProcAttr) {}
