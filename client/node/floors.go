package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/internal/durable"
	"github.com/ringward/ringward/ring"
)

// floorsName is the file in Config.Dir that stands in for the deletes that have been purged.
const floorsName = "ringward-floors.json"

const floorsFormat = 1

type floorsFile struct {
	Format int `json:"format"`
	// Storage ties the file to the identity, which may have been deleted and made anew.
	Storage string       `json:"storage_id"`
	Floors  purge.Floors `json:"floors"`
}

// floorKeeper has a node's floors. Reading them takes no lock.
type floorKeeper struct {
	raising sync.Mutex
	current atomic.Pointer[purge.Floors]
}

func (k *floorKeeper) get() purge.Floors {
	if floors := k.current.Load(); floors != nil {
		return *floors
	}
	return nil
}

// Floor returns the highest floor in a span, for package records. Ask while a request
// for the span is admitted.
func (n *Node) Floor(span ring.Span) purge.Floor { return n.floors.get().Highest(span) }

// loadFloors also gives a node that will keep floors its file, and notes that in its
// identity. Otherwise a file that is lost would pass for one that was never needed.
func (n *Node) loadFloors() error {
	if n.dir == nil {
		return nil
	}
	floors, err := n.dir.readFloors()
	if err != nil {
		return err
	}
	n.floors.current.Store(&floors)
	if n.dir.HasFloors || !n.keepsFloors() {
		return nil
	}
	if err := n.dir.writeFloors(floors); err != nil {
		return err
	}
	n.dir.HasFloors = true
	return n.dir.record(n.dir.Disk)
}

func (d *directory) readFloors() (purge.Floors, error) {
	path := filepath.Join(d.path, floorsName)
	unusable := func(why string) error {
		return fmt.Errorf("%s is %s: put it back, or delete all of %s to have the node rebuilt from its replicas", path, why, d.path)
	}
	data, err := os.ReadFile(path)
	isGone := errors.Is(err, fs.ErrNotExist)
	switch {
	case isGone && d.HasFloors:
		return nil, unusable("gone")
	case isGone:
		return nil, nil
	case err != nil:
		return nil, err
	}
	var file floorsFile
	err = json.Unmarshal(data, &file)
	switch {
	case file.Format > floorsFormat:
		return nil, fmt.Errorf("%s has format %d, and this version of Ringward reads format %d: upgrade it", path, file.Format, floorsFormat)
	case err != nil || file.Format != floorsFormat || !file.Floors.IsSorted():
		return nil, errors.Join(unusable("damaged"), err)
	case file.Storage != d.Storage && d.HasFloors:
		return nil, unusable("not this node's")
	case file.Storage != d.Storage:
		return nil, nil
	}
	// The last process may have died between renaming the file and making that durable.
	return file.Floors, durable.SyncDirectory(d.path)
}

func (d *directory) writeFloors(floors purge.Floors) error {
	return d.replace(floorsName, floorsFile{Format: floorsFormat, Storage: d.Storage, Floors: floors})
}

// raiseFloors returns once the floors are durable, and in force.
func (n *Node) raiseFloors(to purge.Floors) error {
	n.floors.raising.Lock()
	defer n.floors.raising.Unlock()
	before := n.floors.get()
	raised := before.Raised(to)
	if slices.Equal(raised, before) {
		return nil
	}
	if n.dir != nil {
		if err := n.dir.writeFloors(raised); err != nil {
			return err
		}
	}
	n.floors.current.Store(&raised)
	return nil
}

// copyFloors is part of every copy on a shared ring. A source without the path has
// never taken part in a purge.
func (n *Node) copyFloors(ctx context.Context, j *handoff.Job) error {
	if !n.keepsFloors() {
		return nil
	}
	request, err := json.Marshal(j.Spans)
	if err != nil {
		return err
	}
	answer, err := n.readFromSource(ctx, j, &unlimited, floorsPath, request)
	if errors.Is(err, errNoSuchPath) {
		return nil
	}
	if err != nil {
		return err
	}
	var floors purge.Floors
	if err := json.Unmarshal(answer, &floors); err != nil {
		return err
	}
	if !floors.IsSorted() {
		return errors.New("the source's floors are out of order")
	}
	return n.raiseFloors(floors.Within(j.Spans))
}

// serveFloors is admitted as a copy is. So the node has left the versions under which
// the spans could be purged, and no later seal of theirs will count.
func (n *Node) serveFloors(w http.ResponseWriter, r *http.Request) {
	ticket, spans, ok := readSpansRequest(w, r)
	if !ok {
		return
	}
	n.streamAsJob(w, r, n.core.Export, ticket, spans, func(_ context.Context, w io.Writer) error {
		return json.NewEncoder(w).Encode(n.floors.get().Within(spans))
	})
}

func (n *Node) keepsFloors() bool {
	_, canPurge := n.config.Store.(purge.Store)
	return canPurge && n.client.Ring().Settings().Handoff == ring.Shared
}
