package archive

import (
	"bytes"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

var sample = []Record{
	{Kind: Taken, Number: 7, JSON: []byte(`"2026-01-01T00:00:00Z"`)},
	{Kind: Ring, Number: 3, JSON: []byte(`{"a":"b c"}`)},
	{Kind: Delta, Number: 2, JSON: []byte(`{}`)},
}

func write(t testing.TB, records []Record) []byte {
	var file bytes.Buffer
	w := NewWriter(&file)
	for _, r := range records {
		require.NoError(t, w.Write(r))
	}
	require.NoError(t, w.Close())
	return file.Bytes()
}

func read(file []byte) (records []Record, err error) {
	err = Read(bytes.NewReader(file), func(r Record) error {
		r.JSON = slices.Clone(r.JSON)
		records = append(records, r)
		return nil
	})
	return records, err
}

func TestAnyChangeIsRefused(t *testing.T) {
	file := write(t, sample)
	records, err := read(file)
	require.NoError(t, err)
	require.Equal(t, sample, records)
	for i := range file {
		_, err := read(file[:i])
		require.Error(t, err, "cut at %d", i)
		for bit := range 8 {
			altered := slices.Clone(file)
			altered[i] ^= 1 << bit
			_, err := read(altered)
			require.Error(t, err, "bit %d of byte %d", bit, i)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	file := string(write(t, sample))
	for text, want := range map[string]string{
		"":                                     "not a Ringward backup",
		strings.Repeat("x", 1<<20):             "not a Ringward backup",
		file[:len(file)/2]:                     "cut short",
		file + file:                            "goes on after its checksum",
		file + "\n":                            "goes on after its checksum",
		file[:len(file)-1]:                     "lacks its final newline",
		file[:len(file)-9]:                     "ends before its checksum",
		strings.Replace(file, "b c", "b d", 1): "checksum does not match",
		"\ufeff" + file:                        "sent as text",
		strings.ReplaceAll(file, "\n", "\r\n"): "sent as text",
		formatPrefix + "2\nanything":           "has format 2",
	} {
		_, err := read([]byte(text))
		require.ErrorContains(t, err, want)
	}
}

// Searching the whole line again after each piece would take minutes.
func TestLongRecordInSmallPieces(t *testing.T) {
	file := write(t, []Record{{Kind: Ring, Number: 1, JSON: []byte(`"` + strings.Repeat("x", 4<<20) + `"`)}})
	require.NoError(t, Read(iotest.OneByteReader(bytes.NewReader(file)), func(Record) error { return nil }))
}

// Whatever the input, memory stays in proportion to it, and only a file that the
// writer could have made is accepted.
func FuzzRead(f *testing.F) {
	f.Add(write(f, sample))
	f.Add(write(f, nil))
	f.Fuzz(func(t *testing.T, file []byte) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := Read(bytes.NewReader(file), func(Record) error { return nil })
		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20+64*len(file)))
		if err == nil {
			records, _ := read(file)
			require.Equal(t, file, write(t, records))
		}
	})
}
