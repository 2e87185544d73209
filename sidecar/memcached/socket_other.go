//go:build !linux

package memcached

import (
	"io"
	"net"
)

func socketOf(conn net.Conn) io.ReadWriter { return conn }
