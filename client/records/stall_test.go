package records

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// pipeListener accepts connections in memory, on which synctest's clock can run.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	conn, open := <-l
	if !open {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return new(net.UnixAddr) }

// callServer returns a caller's connection to the node's server with a handler.
func callServer(t *testing.T, handler http.HandlerFunc) net.Conn {
	caller, served := net.Pipe()
	listener := make(pipeListener, 1)
	listener <- served
	server := newServer(handler)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		_ = caller.Close()
		_ = server.Close()
		time.Sleep(time.Minute) // net/http lingers on a connection that it has failed
	})
	return caller
}

const postOfFourBytes = "POST / HTTP/1.1\r\nHost: node\r\nContent-Length: 4\r\n\r\n"

func TestACallerThatStallsIsDropped(t *testing.T) {
	for name, body := range map[string]string{"in its request": "ha", "before the answer": "full"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ended := make(chan error, 1)
				caller := callServer(t, func(w http.ResponseWriter, r *http.Request) {
					_, err := io.ReadAll(r.Body)
					if err == nil {
						err = writeAnswer(w, make([]byte, pageBytes))
					}
					ended <- err
				})
				_, err := io.WriteString(caller, postOfFourBytes+body)
				require.NoError(t, err)
				select {
				case err := <-ended:
					require.ErrorIs(t, err, os.ErrDeadlineExceeded)
				case <-time.After(2 * callerTimeout):
					t.Error("the handler is still waiting")
				}
			})
		})
	}
}

func TestASlowHandlerAndAnIdleConnectionAreLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller := callServer(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			select {
			case <-time.After(time.Hour): // as a copy may take
				_ = writeAnswer(w, body)
			case <-r.Context().Done():
			}
		})
		replies := bufio.NewReader(caller)
		for range 2 {
			_, err := io.WriteString(caller, postOfFourBytes+"full")
			require.NoError(t, err)
			reply, err := http.ReadResponse(replies, nil)
			require.NoError(t, err)
			answer, _ := io.ReadAll(reply.Body)
			require.NoError(t, reply.Body.Close())
			require.Equal(t, "full", string(answer))
			time.Sleep(time.Hour)
		}
	})
}
