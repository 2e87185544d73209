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

// Seal identifies the content of a database after one of its transactions.
// bbolt has checksums for its two header pages only.
type Seal struct {
	Transaction int    `json:"transaction"`
	Checksum    uint64 `json:"checksum,string"`
}

// SealOf returns the seal of the database of an etcd that has stopped.
func SealOf(dir string) (Seal, error) {
	path := etcdpaths.ToBackendFileName(dir)
	db, err := readDatabase(path, func(int) bool { return true })
	if err != nil {
		return Seal{}, fmt.Errorf("the database %s %w", path, err)
	}
	return db.seal, nil
}

type database struct {
	// applied is the last entry of the log whose effect the database holds.
	applied uint64
	seal    Seal

	hasKeys, hasMember bool
}

// readDatabase reads every key and value of etcd's bbolt file. Most of the time
// goes into decoding etcd's keys, which is left out for a transaction that is
// vouched for: by its seal, or by an etcd that has just closed it.
func readDatabase(path string, vouchedFor func(transaction int) bool) (db database, err error) {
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
	sum, decodeKeys := xxhash.New(), !vouchedFor(header.transaction)
	err = walkPages(file, header, func(bucket string, key, value []byte) error {
		for _, part := range [][]byte{[]byte(bucket), key, value} {
			_, _ = sum.Write(part)
		}
		return db.take(bucket, key, value, decodeKeys)
	})
	if err != nil {
		return db, garbled(err)
	}
	db.seal = Seal{Transaction: header.transaction, Checksum: sum.Sum64()}
	return db, nil
}

// header is what the newer of a bbolt file's two header pages says.
type header struct {
	transaction    int
	root           uint64
	pageSize, size int64
}

func readHeader(path string) (h header, err error) {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return h, err
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		h = header{transaction: tx.ID(), root: uint64(tx.Cursor().Bucket().Root()), pageSize: int64(db.Info().PageSize), size: tx.Size()}
		return nil
	})
	return h, err
}

// take decodes a value that etcd decodes as it starts, and would exit over.
func (db *database) take(bucket string, key, value []byte, decodeKeys bool) error {
	switch bucket {
	case schema.Key.String():
		db.hasKeys = true
		if decodeKeys {
			return checkRevision(key, value)
		}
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
	if len(revision) != length && !deletion || revision[8] != '_' {
		return errors.New("a key is no revision")
	}
	var kv mvccpb.KeyValue
	if err := proto.Unmarshal(value, &kv); err != nil {
		return err
	}
	if len(kv.Key) == 0 || !deletion && uint64(kv.ModRevision) != binary.BigEndian.Uint64(revision) {
		return errors.New("a value is not that of its revision")
	}
	return nil
}
