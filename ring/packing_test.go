package ring

import (
	"encoding/base64"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzPackedRanges(f *testing.F) {
	snapshot, delta := sample(f)
	base, err := Load(snapshot)
	require.NoError(f, err)
	for _, ranges := range []Ranges{snapshot.Ranges, delta.Ranges} {
		text, _ := ranges.MarshalText()
		packed, _ := base64.StdEncoding.AppendDecode(nil, text)
		f.Add(packed)
		f.Add(packed[:len(packed)-1])
	}
	f.Add([]byte{0, 0x80, 0x80, 0x40}) // promises a million ranges
	f.Fuzz(func(t *testing.T, packed []byte) {
		d := base.Draft(noon)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := d.Ranges.UnmarshalText(base64.StdEncoding.AppendEncode(nil, packed))
		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20+300*len(packed)))
		if err != nil {
			return
		}
		if r, err := base.Next(d); err == nil {
			requireUsable(t, r)
		}
	})
}
