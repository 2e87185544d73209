package agent

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ringtest"
)

func TestRouting(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a, b := f.start("a"), f.start("b")
	// Each request is tried at its owner's agent and through the other.
	both := []*testAgent{a, b}
	atB := "/key/" + f.keyOf("b")

	t.Run("a key is any bytes", func(t *testing.T) {
		for _, key := range []string{"", "..", "a/b//c", "a b+c%", "\x00\xff\r\nRingward-Fence: 9", "é", strings.Repeat("\x01", records.MaxKey)} {
			for _, via := range both {
				e := f.echo(http.MethodPatch, via.URL+"/key/"+escapeKey(key)+"/a%2Fb/c?x=1&y=%20", "\x00body", nil)
				got, err := url.QueryUnescape(e.Header.Get(keyHeader))
				require.NoError(t, err)
				partition, _ := f.client.Ring().PartitionOf(key)
				assert.Equal(t, key, got)
				assert.Equal(t, strconv.Itoa(partition), e.Header.Get(partitionHeader))
				assert.Equal(t, []string{http.MethodPatch, "/a%2Fb/c?x=1&y=%20", "\x00body"}, []string{e.Method, e.Target, string(e.Body)})
				assert.NotEmpty(t, e.Fence, "the application has acquired the partition")
				assert.Equal(t, e.Fence, e.Header.Get(fenceHeader))
			}
		}
	})

	t.Run("an escaped slash stays escaped beside a byte that was not", func(t *testing.T) {
		for _, via := range both {
			request, err := http.NewRequest(http.MethodGet, via.URL, nil)
			require.NoError(t, err)
			request.URL.Opaque = "/key/a%2Fb/public/..%2Fadmin/x|y"
			response, err := f.http.Do(request)
			require.NoError(t, err)
			var e echo
			require.NoError(t, json.NewDecoder(response.Body).Decode(&e))
			response.Body.Close()
			assert.Equal(t, "a%2Fb", e.Header.Get(keyHeader))
			assert.Equal(t, "/public/..%2Fadmin/x%7Cy", e.Target)
		}
	})

	t.Run("by partition", func(t *testing.T) {
		for partition := range 8 {
			e := f.echo(http.MethodGet, fmt.Sprint(a.URL, "/partition/", partition), "", nil)
			assert.Equal(t, strconv.Itoa(partition), e.Header.Get(partitionHeader))
			assert.NotEmpty(t, e.Fence)
			assert.Equal(t, "/", e.Target)
		}
	})

	t.Run("no header can be forged or removed", func(t *testing.T) {
		for _, via := range both {
			e := f.echo(http.MethodPost, via.URL+atB, "", http.Header{
				"Ringward-Fence": {"9"}, "Ringward_fence": {"9"}, "Ringward-Partition": {"99"}, "Ringward-Session": {"x"},
				"Ringward-Target": {"/ringward/start"}, "Ringward-Wrapped-Authorization": {"forged"}, "Connection": {"Ringward-Key, X-Hop"},
				"X-Hop": {"1"}, "Authorization": {"Basic abc"}, "Idempotency-Key": {"k"}, "Accept": {"a", "b"}, "User-Agent": {""},
			})
			assert.Equal(t, http.Header{
				keyHeader: {f.keyOf("b")}, fenceHeader: {e.Fence}, partitionHeader: e.Header[partitionHeader][:1], sessionHeader: {b.member.Load().session.token},
				"Authorization": {"Basic abc"}, "Idempotency-Key": {"k"}, "Accept": {"a", "b"}, "Content-Length": {"0"},
			}, e.Header)
		}
	})

	t.Run("the agent's own calls are out of reach", func(t *testing.T) {
		for _, path := range []string{"/ringward/start", "//ringward/start", "/x/../ringward/start", "/RingWard/start", "/%72ingward%2Fstart", "/ringward;x/start"} {
			assert.Equal(t, http.StatusForbidden, f.send(http.MethodPost, a.URL+atB+path, "", nil).status, path)
		}
	})

	t.Run("the application's answer is passed on as it is", func(t *testing.T) {
		for _, status := range []int{201, 302, 404, 421, 500, 503} {
			var calls atomic.Int32
			b.app.intercept("/answer", func(w http.ResponseWriter, _ *http.Request) bool {
				calls.Add(1)
				w.Header().Set("Location", "/elsewhere")
				w.Header().Set(guard.RefusedHeader, "0")
				w.WriteHeader(status)
				_, _ = io.WriteString(w, "text")
				return true
			})
			for _, via := range both {
				got := f.send(http.MethodGet, via.URL+atB+"/answer", "", nil)
				assert.Equal(t, []string{strconv.Itoa(status), "/elsewhere", "", "text"},
					[]string{strconv.Itoa(got.status), got.header.Get("Location"), got.header.Get(guard.RefusedHeader), string(got.body)})
			}
			assert.EqualValues(t, 2, calls.Load())
		}
	})

	t.Run("a write whose answer is lost is not sent again", func(t *testing.T) {
		var calls atomic.Int32
		b.app.intercept("/drop", func(http.ResponseWriter, *http.Request) bool {
			calls.Add(1)
			panic(http.ErrAbortHandler)
		})
		for _, via := range both {
			f.echo(http.MethodGet, via.URL+atB, "", nil) // net/http would repeat it only on a connection that was used before
			got := f.send(http.MethodPost, via.URL+atB+"/drop", "x", http.Header{"Idempotency-Key": {"k"}})
			assert.Equal(t, http.StatusBadGateway, got.status)
			assert.Equal(t, "1", got.header.Get(guard.UnknownHeader))
		}
		assert.EqualValues(t, 2, calls.Load())
	})

	t.Run("an answer may be too large", func(t *testing.T) {
		b.app.intercept("/large", func(w http.ResponseWriter, _ *http.Request) bool {
			_, _ = w.Write(make([]byte, maxBody+1))
			return true
		})
		got := f.send(http.MethodGet, a.URL+atB+"/large", "", nil)
		assert.Equal(t, http.StatusBadGateway, got.status)
		assert.Contains(t, string(got.body), "4194304 bytes")
	})

	t.Run("a Go caller routes for itself, and is guarded", func(t *testing.T) {
		send := func(ctx context.Context, ticket guard.Ticket) error {
			request, err := ticket.NewRequest(ctx, http.MethodPost, "/direct", nil)
			require.NoError(t, err)
			response, err := ticket.Do(f.http, request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			var e echo
			require.NoError(t, json.NewDecoder(response.Body).Decode(&e))
			assert.Equal(t, "/direct", e.Target)
			return nil
		}
		ctx := ringtest.Context(t)
		require.NoError(t, call.Owner(ctx, f.client, f.keyOf("b"), guard.Write, send))
		wrongOwner, _ := f.client.Owner(f.keyOf("a"))
		var refusal *guard.Refusal
		require.ErrorAs(t, send(ctx, guard.NewTicket(f.client.Ring(), wrongOwner, f.keyOf("b"), guard.Write)), &refusal)
	})

	t.Run("lookups", func(t *testing.T) {
		got := f.send(http.MethodGet, a.URL+"/lookup?key="+f.keyOf("b"), "", nil)
		for _, query := range []string{"key=" + f.keyOf("b"), "partition=" + got.header.Get(partitionHeader)} {
			var route wire.Route
			require.NoError(t, json.Unmarshal(f.send(http.MethodGet, a.URL+"/lookup?"+query, "", nil).body, &route))
			assert.Equal(t, b.URL, "http://"+route.Addrs[route.Owner])
		}
	})

	t.Run("bad requests harm no other", func(t *testing.T) {
		const end = " HTTP/1.1\r\nHost: localhost\r\n"
		statuses := map[string]int{
			"POST /key/k" + end + "Content-Length: 5\r\n\r\nsl":                      408,
			"POST /key/k" + end + "Content-Length: 4194305\r\n\r\n":                  413,
			"POST /key/k" + end + "Transfer-Encoding: chunked\r\n\r\nzz\r\n":         400,
			"GET /key/" + strings.Repeat("k", records.MaxKey+1) + end + "\r\n":       414,
			"GET /key/k" + end + "X: " + strings.Repeat("x", maxHead) + "\r\n\r\n":   431,
			"GET /key/k" + end + "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n": 501,
			"GET /key/k" + end + "Sec-Fetch-Site: cross-site\r\n\r\n":                403,
			"GET /key/k HTTP/1.1\r\nHost: rebound.invalid\r\n\r\n":                   403,
			"GET /x" + end + "Ringward-Ticket: nonsense\r\n\r\n":                     400,
			"POST " + relayPath + end + "Ringward-Target: http://localhost/\r\n\r\n": 400,
			"POST " + relayPath + end + "Ringward-Target: /ringward/start\r\n\r\n":   403,
			"GET /key/%zz" + end + "\r\n":                                            400,
			"GET /partition/x" + end + "\r\n":                                        400,
			"GET /partition/8" + end + "\r\n":                                        404,
			"GET /lookup?key=a&key=b" + end + "\r\n":                                 400,
			"GET /kv/k" + end + "\r\n":                                               404,
			"GET /" + end + "\r\n":                                                   404,
			"\x00nonsense\r\n\r\n":                                                   400,
		}
		served := func() (count int) {
			for _, via := range both {
				via.app.set(func() { count += via.app.served })
			}
			return count
		}
		before := served()
		conns := map[string]net.Conn{}
		for text := range statuses {
			conn, err := net.Dial("tcp", strings.TrimPrefix(a.URL, "http://"))
			require.NoError(t, err)
			defer conn.Close()
			_, err = io.WriteString(conn, text)
			require.NoError(t, err)
			conns[text] = conn
		}
		f.echo(http.MethodGet, a.URL+"/key/k", "", nil)
		for text, want := range statuses {
			response, err := http.ReadResponse(bufio.NewReader(conns[text]), nil)
			require.NoError(t, err, "%.80q", text)
			response.Body.Close()
			assert.Equal(t, want, response.StatusCode, "%.80q", text)
		}
		assert.Equal(t, before+1, served())
	})
}

func TestFencesSortAsText(t *testing.T) {
	fences := []guard.Fence{{Version: 9, Revision: 9}, {Version: 9, Revision: 10}, {Version: 10, Revision: 1}, {Version: 1<<64 - 1, Revision: 1<<63 - 1}}
	for i := range fences[1:] {
		assert.Less(t, fenceText(fences[i]), fenceText(fences[i+1]))
	}
}

// BenchmarkRequest sends one request at a time: to the application itself, through its
// agent, and through another agent as well. The differences are the added latency.
func BenchmarkRequest(b *testing.B) {
	f := newFleet(b, exclusive())
	owner, other := f.start("a"), f.start("b")
	owner.app.intercept("/work", func(w http.ResponseWriter, _ *http.Request) bool {
		_, _ = io.WriteString(w, "done")
		return true
	})
	path := "/key/" + f.keyOf("a") + "/work"
	for _, way := range []struct{ name, url string }{{"direct", owner.config.App + "/work"}, {"owner", owner.URL + path}, {"relayed", other.URL + path}} {
		b.Run(way.name, func(b *testing.B) {
			body := strings.Repeat("x", 100)
			for b.Loop() {
				if got := f.send(http.MethodPost, way.url, body, nil); got.status != http.StatusOK {
					b.Fatalf("%d %s", got.status, got.body)
				}
			}
		})
	}
}
