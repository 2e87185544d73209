package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ringward/ringward/e2e/processtest"
)

// The test binary is also the watchdog, an application to run as a child, and an agent to kill.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "watchdog":
		fmt.Fprintln(os.Stderr, Watch())
	case "application":
		runApplication()
	case "agent":
		runChildOnly()
	default:
		processtest.SetParallel(6) // the tests mostly wait for timeouts
		m.Run()
	}
}

// testApp follows the protocol, with its storage in memory.
type testApp struct {
	mu      sync.Mutex
	session string
	fences  map[int]string
	stored  map[string]string
	// served counts the callers' requests.
	served int
	// before, if set, sees each request first. It returns true if it has answered.
	before func(w http.ResponseWriter, r *http.Request) bool
}

// echo is the application's answer to a caller.
type echo struct {
	Method, Target string
	Header         http.Header
	Body           []byte
	// Fence is the one that the application was given for the request's partition.
	Fence string
}

func (app *testApp) set(change func()) {
	app.mu.Lock()
	defer app.mu.Unlock()
	change()
}

// intercept has a function answer the requests for one path.
func (app *testApp) intercept(path string, f func(w http.ResponseWriter, r *http.Request) bool) {
	app.set(func() {
		app.before = func(w http.ResponseWriter, r *http.Request) bool { return r.URL.Path == path && f(w, r) }
	})
}

func (app *testApp) owned() (count int) {
	app.set(func() { count = len(app.fences) })
	return count
}

func (app *testApp) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var before func(http.ResponseWriter, *http.Request) bool
	app.set(func() { before = app.before })
	if before != nil && before(w, r) {
		return
	}
	app.mu.Lock()
	defer app.mu.Unlock()
	if r.URL.Path == "/ringward/start" {
		app.session, app.fences = r.Header.Get(sessionHeader), map[int]string{}
	}
	if r.Header.Get(sessionHeader) != app.session {
		w.WriteHeader(http.StatusMisdirectedRequest)
		return
	}
	if name, isCall := strings.CutPrefix(r.URL.Path, controlPath); isCall {
		app.answerCall(w, name, body)
		return
	}
	app.served++
	var partition int
	_, _ = fmt.Sscan(r.Header.Get(partitionHeader), &partition)
	_ = json.NewEncoder(w).Encode(echo{Method: r.Method, Target: r.RequestURI, Header: r.Header, Body: body, Fence: app.fences[partition]})
}

func (app *testApp) answerCall(w http.ResponseWriter, name string, body []byte) {
	var call struct {
		ownershipCall
		getCall
		putCall
		scanCall
		deleteCall
	}
	_ = json.Unmarshal(body, &call)
	if app.stored == nil {
		app.stored = map[string]string{}
	}
	switch name {
	case "acquire":
		for _, p := range call.Partitions {
			app.fences[p.Partition] = p.Fence
		}
	case "release":
		for _, p := range call.Partitions {
			delete(app.fences, p.Partition)
		}
	case "get":
		var got getAnswer
		for _, key := range call.Keys {
			got.Values = append(got.Values, app.stored[key])
		}
		_ = json.NewEncoder(w).Encode(got)
	case "put":
		for _, e := range call.Entries {
			app.stored[e.Key] = e.Value
		}
	case "scan":
		page := scanAnswer{Entries: []entry{}}
		for _, key := range slices.Sorted(maps.Keys(app.stored)) {
			if call.From <= key && key < call.To && len(page.Entries) < call.Limit {
				page.Entries = append(page.Entries, entry{Key: key, Value: app.stored[key]})
			}
		}
		_ = json.NewEncoder(w).Encode(page)
	case "delete":
		for _, r := range call.Ranges {
			maps.DeleteFunc(app.stored, func(key, _ string) bool { return r.From <= key && key < r.To })
		}
	}
}

// runApplication has a child of its own, and never answers the call that $HANG names.
func runApplication() {
	helper := exec.Command("sleep", "600")
	if err := helper.Start(); err != nil {
		panic(err)
	}
	fmt.Printf("application %d with helper %d\n", os.Getpid(), helper.Process.Pid)
	app := &testApp{}
	app.intercept(os.Getenv("HANG"), func(http.ResponseWriter, *http.Request) bool { select {} })
	terms := make(chan os.Signal, 1)
	signal.Notify(terms, syscall.SIGTERM)
	go func() { panic(http.ListenAndServe(os.Getenv("HOST")+":"+os.Getenv("PORT"), app)) }()
	<-terms
	fmt.Printf("got SIGTERM with %d partitions\n", app.owned())
}

// runChildOnly starts a child as an agent does, and prints its id and the watchdog's.
func runChildOnly() {
	a := &Agent{appAddr: "127.0.0.1:0", config: Config{Command: []string{"sleep", "90"}, Watchdog: []string{os.Args[0], "watchdog"}}}
	s := newSession(a.appAddr, time.Minute, slog.Default())
	if err := a.startChild(context.Background(), s); err != nil {
		panic(err)
	}
	fmt.Println(s.child.app.Process.Pid, s.child.watchdog.Process.Pid)
	s.tasks.Wait()
}
