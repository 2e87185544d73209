package memcached

import (
	"io"
	"net"
	"syscall"
	"unsafe"
)

// socket reads and writes a connection without telling Go's scheduler of each system call.
// These calls never block. Telling it wakes the runtime's monitor thread and moves work
// between threads, which for small requests costs more than the calls do.
type socket struct {
	raw         syscall.RawConn
	read, write transfer
}

// transfer is one direction of a socket. It is a field, so that a call allocates nothing.
type transfer struct {
	trap   uintptr
	buffer []byte
	count  int
	errno  syscall.Errno
	// try is the method tryOnce.
	try func(fd uintptr) bool
}

// socketOf returns the fastest way to read and write a connection. Its deadlines still apply.
func socketOf(conn net.Conn) io.ReadWriter {
	hasDescriptor, ok := conn.(syscall.Conn)
	if !ok {
		return conn
	}
	raw, err := hasDescriptor.SyscallConn()
	if err != nil {
		return conn
	}
	s := &socket{raw: raw, read: transfer{trap: syscall.SYS_READ}, write: transfer{trap: syscall.SYS_WRITE}}
	s.read.try, s.write.try = s.read.tryOnce, s.write.tryOnce
	return s
}

// tryOnce returns false if the descriptor is not ready.
func (t *transfer) tryOnce(fd uintptr) bool {
	for {
		count, _, errno := syscall.RawSyscall(t.trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.buffer))), uintptr(len(t.buffer)))
		if errno != syscall.EINTR {
			t.count, t.errno = int(count), errno
			return errno != syscall.EAGAIN
		}
	}
}

// result takes the error from waiting for the descriptor.
func (t *transfer) result(err error) (int, error) {
	t.buffer = nil
	switch {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, t.errno
	}
	return t.count, nil
}

func (s *socket) Read(to []byte) (int, error) {
	s.read.buffer = to
	count, err := s.read.result(s.raw.Read(s.read.try))
	if count == 0 && err == nil && len(to) > 0 {
		return 0, io.EOF
	}
	return count, err
}

func (s *socket) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var count int
		s.write.buffer = data[written:]
		count, err = s.write.result(s.raw.Write(s.write.try))
		written += count
	}
	return written, err
}
