// Package prompt reads from the user's standard input, and asks yes or no. It
// never takes silence or an error for a yes.
package prompt

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
)

// Agrees asks whether to go on with an action, such as "delete ring a".
func Agrees(in io.Reader, out io.Writer, action string) bool {
	fmt.Fprintf(out, "This will %s. Go on? [y/N] ", output.Escape(action))
	answer, err := bufio.NewReader(in).ReadString('\n')
	if err != nil {
		output.BlankLine(out) // Ctrl-C and Ctrl-D leave the cursor behind the question
		return false
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

// IsTerminal reports whether a reader or a writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Interruptible returns a reader that fails once ctx ends. It is only for standard
// input: the read beneath it cannot be stopped, and ends with the process.
func Interruptible(ctx context.Context, in io.Reader) io.Reader {
	return interruptible{ctx: ctx, in: in}
}

type interruptible struct {
	ctx context.Context
	in  io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	// The goroutine may outlive this call, so it must not write to p.
	buffer := make([]byte, len(p))
	done := make(chan error, 1)
	go func() {
		n, err := r.in.Read(buffer)
		buffer = buffer[:n]
		done <- err
	}()
	select {
	case err := <-done:
		return copy(p, buffer), err
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	}
}
