package main

import (
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
)

// listenOn listens on a host:port, or on a Unix socket that is given as /path or unix:path.
// It replaces a socket that a killed process has left behind.
func listenOn(addr string) (net.Listener, error) {
	path, hasPrefix := strings.CutPrefix(addr, "unix:")
	if !hasPrefix && !strings.HasPrefix(addr, "/") {
		return net.Listen("tcp", addr)
	}
	if isAbandonedSocket(path) {
		_ = os.Remove(path) // if it fails, so does listening
	}
	return net.Listen("unix", path)
}

func isAbandonedSocket(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().Type() != os.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
