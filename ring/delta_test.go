package ring

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// sample returns a snapshot, and a delta that follows it, which use every field.
func sample(t testing.TB) (snapshot, delta *Delta) {
	snapshot = draftOf(
		Range{Span: Span{0, 10}, Version: 2, Owners: []string{"a", "b"}},
		Range{Span: Span{11, 1<<63 - 1}, Version: 5, Owners: []string{"b"}, Next: []string{"c"}, Moving: true},
		Range{Span: Span{1 << 63, math.MaxUint64}, Version: 3, Owners: []string{"d"}})
	snapshot.Held = 4
	snapshot.Nodes[0] = Node{ID: "a", Addr: "a:1", Zone: "z", Weight: 1.5, State: Active, Tokens: []Token{10, math.MaxUint64}, Order: 7, Storage: "disk", Waived: true}
	snapshot.Nodes[1].Stateless = true
	// Spelled out, so that the fixture does not depend on the defaults.
	snapshot.Settings = &Settings{Balanced, 16, 8, 2, XXH64, "{}", Shared, Duration(time.Minute), Duration(5 * time.Second), Duration(time.Hour), 0, BySpace}
	r, err := Build(snapshot)
	require.NoError(t, err)
	delta = r.Draft(noon.Add(time.Second))
	delta.Phase, delta.Gone, delta.Nodes = Stable, []string{"e"}, []Node{plainNode("f")}
	delta.Ranges = Ranges{{Span: Span{11, 1<<63 - 1}, Version: 6, Owners: []string{"c"}}}
	_, err = r.Next(delta)
	require.NoError(t, err)
	return snapshot, delta
}

// The fixture stands for data that users have stored: it is never regenerated.
func TestFormat1DoesNotDrift(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1.jsonl")
	require.NoError(t, err)
	lines := bytes.Split(bytes.TrimSpace(stored), []byte("\n"))
	snapshot, delta := sample(t)
	r := new(Ring)
	for i, made := range []*Delta{snapshot, delta} {
		data, err := json.Marshal(made)
		require.NoError(t, err)
		require.JSONEq(t, string(lines[i]), string(data))
		var d Delta
		require.NoError(t, json.Unmarshal(lines[i], &d))
		r, err = r.Apply(&d)
		require.NoError(t, err)
	}
	owner, _ := r.OwnerOfHash(11)
	require.Equal(t, Owner{"c", "c:1"}, owner)
}

// alterEach changes each value under v in turn, calls check, and restores it.
func alterEach(v reflect.Value, path string, check func(path string)) {
	old := reflect.New(v.Type()).Elem()
	old.Set(v)
	switch v.Kind() {
	case reflect.Pointer:
		alterEach(v.Elem(), path, check)
		return
	case reflect.Slice:
		for i := range v.Len() {
			alterEach(v.Index(i), path, check)
		}
		return
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() {
				alterEach(v.Field(i), path+"."+field.Name, check)
			}
		}
		return
	case reflect.Bool:
		v.SetBool(!v.Bool())
	case reflect.Float64:
		v.SetFloat(v.Float() + 1)
	case reflect.Uint64:
		v.SetUint(v.Uint() - 1)
	case reflect.String:
		// Where only some values are valid, another valid one.
		other, known := map[string]string{
			"active": "leaving", "transfer": "cutover", "balanced": "tokens", "xxh64": "md5", "shared": "timed",
			"space": "load", "{}": "[]", "a": "e", "b": "e", "c": "e", "d": "e",
		}[v.String()]
		if !known {
			other = v.String() + "x"
		}
		v.SetString(other)
	default:
		v.SetInt(v.Int() + 1)
	}
	check(path)
	v.Set(old)
}

// Only the time is left out: it decides nothing.
func TestAnyAlteredFieldIsRefused(t *testing.T) {
	snapshot, _ := sample(t)
	altered := 0
	alterEach(reflect.ValueOf(&snapshot).Elem(), "snapshot", func(path string) {
		_, err := Load(snapshot)
		require.Error(t, err, path)
		altered++
	})
	require.Greater(t, altered, 80)

	snapshot.Ranges[0].Last++
	snapshot.Ranges[1].First++
	_, err := Load(snapshot)
	require.ErrorIs(t, err, ErrChecksum)
}

func TestMalformedDeltasAreRefusedByName(t *testing.T) {
	for want, alter := range map[string]func(*Delta){
		"has format 2":                  func(d *Delta) { d.Format = 2 },
		"follows epoch 4, not 5":        func(d *Delta) { d.Prev = 4 },
		`owner "d" is not a member`:     func(d *Delta) { d.Gone = []string{"d"} },
		"without touching a moving":     func(d *Delta) { d.Ranges = nil },
		"out of order":                  func(d *Delta) { d.Ranges = append(d.Ranges, d.Ranges[0]) },
		"is malformed":                  func(d *Delta) { d.Ranges[0].Version = 7 },
		"moves in a stable epoch":       func(d *Delta) { d.Ranges[0].Moving = true },
		`node "c" owns one range twice`: func(d *Delta) { d.Ranges[0].Owners = []string{"c", "c"} },
		`node "f" is listed twice`:      func(d *Delta) { d.Nodes = append(d.Nodes, d.Nodes[0]) },
		"printable UTF-8":               func(d *Delta) { d.Nodes[0].Addr = "a\x1b[2J" },
		"weight must be":                func(d *Delta) { d.Nodes[0].Weight = math.NaN() },
	} {
		snapshot, delta := sample(t)
		r, err := Load(snapshot)
		require.NoError(t, err)
		alter(delta)
		_, err = r.Apply(delta)
		require.ErrorContains(t, err, want)
		require.Equal(t, snapshot, r.Snapshot(), "the ring stays as it was")
	}
}

// requireUsable checks that whatever was accepted can be looked up in, stored and loaded.
func requireUsable(t *testing.T, r *Ring) {
	for rg := range r.All() {
		require.Equal(t, rg.Version, r.RouteOfHash(rg.Last).Version)
	}
	_, err := Load(overJSON(t, r.Snapshot()))
	require.NoError(t, err)
}

// FuzzDelta skips the checksum, which would turn nearly every input away.
func FuzzDelta(f *testing.F) {
	snapshot, delta := sample(f)
	base, err := Load(snapshot)
	require.NoError(f, err)
	for _, d := range []*Delta{snapshot, delta} {
		data, err := json.Marshal(d)
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var d Delta
		if json.Unmarshal(data, &d) != nil {
			return
		}
		for _, from := range []*Ring{new(Ring), base} {
			if r, err := from.Next(&d); err == nil {
				requireUsable(t, r)
			}
		}
	})
}
