package ringstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/ringward/ringward/internal/durable"
	"github.com/ringward/ringward/ringstore/internal/datadir"
)

// A member of a cluster keeps etcd's files in memberDir, and has a plain file in
// the place of etcdDir. The first version of Ringward fails on that file. Without
// it, that version would start empty, or take itself for the only writer.
const (
	memberDir  = "etcd.member"
	memberNote = "This directory belongs to a member of a Ringward cluster. Its data is in " + memberDir + ".\n"
)

// findData sets e.data to where etcd's files are, or should be.
func (e *embedded) findData() error {
	info, err := os.Stat(e.path(etcdDir))
	hasLoneData := err == nil && info.IsDir()
	hasNote := err == nil && !info.IsDir()
	hasMemberData := fileutil.Exist(e.path(memberDir))
	if hasLoneData && hasMemberData {
		return fmt.Errorf("data directory %s holds both a lone coordinator's data, in %s, and a cluster's, in %s: move the one that is not wanted out of it", e.dir, etcdDir, memberDir)
	}
	e.data = etcdDir
	if hasNote || hasMemberData {
		e.data = memberDir
	}
	return nil
}

func (e *embedded) isMember() bool { return e.data == memberDir }

// becomeMember stores a record, and turns the directory into a member's if it is not yet.
func (e *embedded) becomeMember(record datadir.Membership) error {
	if !e.isMember() {
		if err := os.MkdirAll(e.path(etcdDir), 0o700); err != nil {
			return err
		}
	}
	if err := record.Write(e.path(e.data)); err != nil {
		return err
	}
	if !e.isMember() {
		if err := os.Rename(e.path(etcdDir), e.path(memberDir)); err != nil {
			return err
		}
		e.data = memberDir
	}
	if !fileutil.Exist(e.path(etcdDir)) {
		if err := os.WriteFile(e.path(etcdDir), []byte(memberNote), 0o600); err != nil {
			return err
		}
	}
	return durable.SyncDirectory(e.dir)
}

// becomeLone turns a member's directory back into a lone coordinator's, provided
// that its cluster has no other member.
func (e *embedded) becomeLone() error {
	record, err := e.readMembership()
	if err != nil {
		return err
	}
	alone := record.ClusterID != 0 && record.Alone()
	if !alone {
		return fmt.Errorf("data directory %s belongs to a member of a cluster: start it with its --peer, as %s. If that cluster has lost its majority for good, see 'ringward cluster salvage --help'", e.dir, record.PeerURL)
	}
	if err := e.removeNote(); err != nil {
		return dataDirError(err)
	}
	if err := os.Rename(e.path(memberDir), e.path(etcdDir)); err != nil {
		return dataDirError(err)
	}
	e.data = etcdDir
	return nil
}

func (e *embedded) removeNote() error {
	if err := os.Remove(e.path(etcdDir)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (e *embedded) readMembership() (datadir.Membership, error) {
	record, err := datadir.ReadMembership(e.path(e.data))
	if err == nil && e.isMember() && record.PeerURL == "" {
		err = fmt.Errorf("%s lacks its record of the cluster", e.path(memberDir))
	}
	if _, newer := errors.AsType[datadir.NewerFormatError](err); newer {
		return record, err
	}
	return record, e.explainDamage(err)
}

// holdsNothing reports whether the directory's etcd has never started, or stopped
// so early that nobody can depend on what it did.
func (e *embedded) holdsNothing() bool {
	if !e.progress.Get().New {
		return false
	}
	if !e.isMember() {
		return datadir.HoldsNoKeys(e.path(etcdDir))
	}
	// A founder adds the others only once it has started. One that joins must keep
	// any entry, since the leader takes it to have that for good.
	record, _ := datadir.ReadMembership(e.path(memberDir))
	return len(record.ToAdd) > 0 || datadir.HoldsNoEntries(e.path(memberDir))
}

// clear removes etcd's files, and makes the directory that of no member.
func (e *embedded) clear() error {
	if err := os.RemoveAll(e.path(etcdDir)); err != nil {
		return err
	}
	e.data = etcdDir
	return os.RemoveAll(e.path(memberDir))
}

// successorRecord returns the record for data that a restore puts in this
// directory. By it, the former members that still run are told to stop.
func (e *embedded) successorRecord() datadir.Membership {
	old, _ := datadir.ReadMembership(e.path(e.data)) // damage may be why a restore is wanted
	successor := datadir.Membership{Others: old.Others, Replaces: old.Replaces}
	if old.ClusterID != 0 {
		successor.Replaces = append(successor.Replaces, old.ClusterID)
	}
	return successor
}
