package datadir

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cespare/xxhash/v2"
	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	etcdpaths "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"google.golang.org/protobuf/proto"
)

// Seal is a checksum of all that a database holds, with the number of the last
// bbolt transaction that wrote to it. bbolt itself has checksums only for its two
// header pages. A seal is taken when etcd stops cleanly, and Check compares it at
// the next start.
type Seal struct {
	Transaction int    `json:"transaction"`
	Checksum    uint64 `json:"checksum,string"`
}

// SealOf returns the seal of the database of an etcd that has stopped.
func SealOf(dir string) (Seal, error) {
	path := etcdpaths.ToBackendFileName(dir)
	db, err := readDatabase(path, trustAny)
	if err != nil {
		return Seal{}, fmt.Errorf("the database %s %w", path, err)
	}
	return db.seal, nil
}

// database is what reading one has shown.
type database struct {
	// applied is the last entry of etcd's write-ahead log whose effect the database holds.
	applied uint64
	seal    Seal

	// hasKeys says that it holds a key that was stored through etcd.
	hasKeys bool
	// hasMember says that it names a member of the etcd cluster.
	hasMember bool
}

// These are for readDatabase: trustAny never decodes etcd's keys, and trustNone always does.
func trustAny(int) bool  { return true }
func trustNone(int) bool { return false }

// readDatabase reads every key and value of etcd's bbolt file. Most of the time
// goes into decoding etcd's keys. That is left out if the file's last transaction
// is trusted, because a seal covers it or etcd has just closed the file.
// Its errors are worded to follow the file's name, as in "is cut short".
func readDatabase(path string, trusted func(transaction int) bool) (db database, err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0) // as etcd will
	if err != nil {
		return db, unreadable(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return db, unreadable(err)
	}
	if info.Size() == 0 {
		return db, errEmpty
	}
	header, err := readHeader(path)
	if err != nil {
		return db, garbled(err)
	}
	if info.Size() < header.size {
		return db, fmt.Errorf("is cut short: it has %d of %d bytes", info.Size(), header.size)
	}
	sum := xxhash.New()
	decodeKeys := !trusted(header.transaction)
	err = walkPages(file, header, func(bucket string, key, value []byte) error {
		for _, part := range [][]byte{[]byte(bucket), key, value} {
			_, _ = sum.Write(part)
		}
		if bucket != schema.Key.String() {
			return db.decodeMetadata(bucket, key, value)
		}
		db.hasKeys = true
		if decodeKeys {
			return checkRevision(key, value)
		}
		return nil
	})
	if err != nil {
		return db, garbled(err)
	}
	db.seal = Seal{Transaction: header.transaction, Checksum: sum.Sum64()}
	return db, nil
}

// header is what the newer of a bbolt file's two header pages says.
type header struct {
	transaction int
	// root is the page at the top of the tree of buckets.
	root uint64
	// pageSize and size, which is of all pages in use, are in bytes.
	pageSize, size int64
}

func readHeader(path string) (h header, err error) {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return h, err
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		h = header{
			transaction: tx.ID(),
			root:        uint64(tx.Cursor().Bucket().Root()),
			pageSize:    int64(db.Info().PageSize),
			size:        tx.Size(),
		}
		return nil
	})
	return h, err
}

// decodeMetadata decodes a value that etcd keeps about itself. etcd decodes these
// as it starts, and would exit over a garbled one.
func (db *database) decodeMetadata(bucket string, key, value []byte) error {
	switch bucket {
	case schema.Lease.String():
		return proto.Unmarshal(value, new(leasepb.Lease))
	case schema.Members.String():
		db.hasMember = true
		return json.Unmarshal(value, new(membership.Member))
	case schema.Meta.String():
		if string(key) != string(schema.MetaConsistentIndexKeyName) {
			return nil
		}
		_, err := binary.Decode(value, binary.BigEndian, &db.applied)
		return err
	}
	return nil
}

// checkRevision checks one version of one of etcd's keys. It is stored under its
// revision: 8 bytes, an underscore and 8 more, and then a "t" if it is a deletion.
func checkRevision(revision, value []byte) error {
	const length = 17
	deletion := len(revision) == length+1 && revision[length] == 't'
	rightLength := len(revision) == length || deletion
	if !rightLength || revision[8] != '_' {
		return errors.New("a key is no revision")
	}
	var kv mvccpb.KeyValue
	if err := proto.Unmarshal(value, &kv); err != nil {
		return err
	}
	// The value of a deletion has only the key.
	rightRevision := deletion || uint64(kv.ModRevision) == binary.BigEndian.Uint64(revision)
	if len(kv.Key) == 0 || !rightRevision {
		return errors.New("a value is not that of its revision")
	}
	return nil
}
