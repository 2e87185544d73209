package ringstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/internal/archive"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/transition"
	"github.com/ringward/ringward/transition/restore"
)

// Backup is a backup file that has been read to its end and found whole.
type Backup struct {
	Taken time.Time
	// Rings are sorted by name.
	Rings []restore.Saved
	// Omitted says what a partial backup lacks, and why.
	Omitted []string
	// Keyring is nil unless the store had had a credential.
	Keyring *SavedKeyring

	file io.ReadSeeker
	// firstHash is the file's hash at its first reading, or zero before that.
	firstHash uint64
}

// ReadBackup checks a backup and reads its rings. Their history stays in the
// file, which Target.Restore reads again.
func ReadBackup(file io.ReadSeeker) (*Backup, error) {
	b := &Backup{file: file}
	// The first reading only verifies the checksum. An altered file is then
	// refused as altered, and not for some fault in one of its rings.
	if err := b.eachRecord(func(archive.Record) error { return nil }); err != nil {
		return nil, err
	}
	if err := b.eachRecord(b.addRecord); err != nil {
		return nil, err
	}
	return b, nil
}

// eachRecord reads the file from its start. It fails if the file is not what it
// was at its first reading.
func (b *Backup) eachRecord(visit func(archive.Record) error) error {
	if _, err := b.file.Seek(0, io.SeekStart); err != nil {
		return fmt.Errorf("a backup is read more than once, so it must be a plain file: %w", err)
	}
	hash := xxhash.New()
	if err := archive.Read(io.TeeReader(b.file, hash), visit); err != nil {
		return err
	}
	if b.firstHash == 0 {
		b.firstHash = hash.Sum64()
	}
	if hash.Sum64() != b.firstHash {
		return errors.New("the backup changed while it was being read: restore from a copy that nothing writes to")
	}
	return nil
}

func (b *Backup) addRecord(r archive.Record) error {
	var err error
	switch {
	case r.Kind == archive.Taken:
		err = json.Unmarshal(r.JSON, &b.Taken)
	case r.Kind == archive.Ring:
		err = b.addRing(r.JSON)
	case r.Kind == archive.Credentials:
		b.Keyring = new(SavedKeyring)
		err = decodeKeyring(r.JSON, b.Keyring)
	case r.Kind == archive.Omitted:
		var what string
		err = json.Unmarshal(r.JSON, &what)
		b.Omitted = append(b.Omitted, what)
	case historySeries[r.Kind] == nil, len(b.Rings) == 0:
		err = archive.ErrDamaged // an unknown kind, or history before any ring
	}
	if err != nil {
		return fmt.Errorf("record %.20q %d of the backup: %w", r.Kind, r.Number, err)
	}
	return nil
}

func (b *Backup) addRing(data []byte) error {
	saved := savedRing{Ring: new(ring.Delta)}
	if err := json.Unmarshal(data, &saved); err != nil {
		return err
	}
	if saved.Ring == nil {
		return archive.ErrDamaged
	}
	r, err := ring.Load(saved.Ring)
	if err != nil {
		return err
	}
	inOrder := len(b.Rings) == 0 || b.Rings[len(b.Rings)-1].Ring.Name() < r.Name()
	headMatchesPhase := (saved.Head.Active == nil) == (r.Phase() == ring.Stable)
	if !inOrder || !headMatchesPhase {
		return archive.ErrDamaged
	}

	state := transition.NewState(r)
	state.Head = saved.Head
	state.Departed = saved.Departed
	for _, c := range saved.Open {
		c.Abort = c.AbortedBy
		state.Open = append(state.Open, c.Change)
	}
	b.Rings = append(b.Rings, restore.Saved{State: *state, LastChange: saved.LastChange, LongestLease: saved.LongestLease})
	return nil
}
