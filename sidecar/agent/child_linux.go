package agent

import "syscall"

// dieWithParent has the kernel kill the child when the agent dies. The watchdog would,
// but both are the program ringward, so a kill by that name takes both at once.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
