package main

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// copyOverTCP sends some bytes from memory over three connections. The receivers keep them
// in memory that the process has not used before, or else read them all into one buffer.
func copyOverTCP(size int, keep bool) time.Duration {
	const connections, chunk = 3, 256 << 10
	share := size / connections
	from, to := newMemory(size), newMemory(size)
	defer func() {
		check(syscall.Munmap(from))
		check(syscall.Munmap(to))
	}()
	for done := 0; done < size; {
		done += copy(from[done:], noise())
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	send := func(part []byte) {
		conn := must(net.Dial("tcp", listener.Addr().String()))
		defer conn.Close()
		must(conn.Write(part))
	}
	receive := func(part []byte) {
		conn := must(listener.Accept())
		defer conn.Close()
		for left := len(part); left > 0; {
			into := part[:min(left, chunk)]
			if keep {
				into = part[len(part)-left:][:len(into)]
			}
			left -= must(io.ReadFull(conn, into))
		}
	}
	return timed(func() {
		each(2*connections, 2*connections, func(i int) {
			if i < connections {
				send(from[i*share:][:share])
			} else {
				receive(to[(i-connections)*share:][:share])
			}
		})
	})
}

func newMemory(size int) []byte {
	return must(syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE))
}

// copyFile returns how long cp takes for a file that is cached, and how long until the copy is durable.
func copyFile(size int) (copied, synced time.Duration) {
	from, to := filepath.Join(scratch, "original"), filepath.Join(scratch, "copy")
	file := must(os.Create(from))
	for done := 0; done < size; {
		done += must(file.Write(noise()[:min(size-done, len(noise()))]))
	}
	check(file.Sync())
	check(file.Close())
	copied = timed(func() { check(exec.Command("cp", "--reflink=never", from, to).Run()) })
	return copied, copied + timed(func() { check(exec.Command("sync", to).Run()) })
}
