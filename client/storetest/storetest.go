// Package storetest checks a store against what Ringward's guarantees assume of it.
// Call it from a test. It starts no node and no coordinator.
//
// It cannot cut the power, so it does not show that a store syncs what it writes.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
)

// The faults that a check finds. Its error wraps one for each rule that is broken.
var (
	ErrWrongMerge       = errors.New("wrong merge")
	ErrDroppedDelete    = errors.New("dropped delete")
	ErrIncompleteExport = errors.New("incomplete export")
	ErrExcessExport     = errors.New("export outside its spans")
	ErrWrongRemoval     = errors.New("wrong removal of a span")
	ErrChangedRecord    = errors.New("changed record")
	ErrNotDurable       = errors.New("not durable")
	ErrIgnoredFailure   = errors.New("ignored failure")
	ErrBlockedWrites    = errors.New("blocked writes")
	ErrWrongScan        = errors.New("wrong scan")
	ErrWrongDigest      = errors.New("wrong digest")
)

// Subject is a kind of store to check.
type Subject[S any] struct {
	// Open opens the store in a directory, which is empty unless the store was opened
	// there before. closeStore may be nil.
	Open func(dir string) (store S, closeStore func() error, err error)
	// Volatile says that the store is meant to keep nothing once it is closed.
	Volatile bool
	// TextOnly limits keys and values to short ASCII text, for a store that takes no other.
	TextOnly bool
}

// CheckStorage returns an error that names each fault that it finds in a Storage.
func CheckStorage(ctx context.Context, subject Subject[records.Storage]) error {
	return run(ctx, subject, slices.Concat(storeChecks, storageChecks), func(storage records.Storage) *store {
		return &store{
			Store:   records.Store{Storage: storage},
			storage: storage,
			write:   func(ctx context.Context, r records.Record) error { return storage.Merge(ctx, []records.Record{r}) },
			get:     storage.Get,
		}
	})
}

// Access says how to reach single records of a node.Store, whose format is its own.
type Access[S node.Store] struct {
	// Encode returns a record as the store's handler would give it to Request.Commit.
	Encode func(records.Record) []byte
	// Get returns the Stamp, Deleted and Value that the store has, or the zero Record.
	Get func(ctx context.Context, store S, at records.Position) (records.Record, error)
}

// CheckStore returns an error that names each fault that it finds in a node.Store.
// The store must take each record's hash as given, and not work it out from the key.
func CheckStore[S node.Store](ctx context.Context, subject Subject[S], access Access[S]) error {
	if access.Encode == nil || access.Get == nil {
		return errors.New("an Access needs Encode and Get")
	}
	return run(ctx, subject, storeChecks, func(s S) *store {
		return &store{
			Store: s,
			write: func(ctx context.Context, r records.Record) error { return importBytes(ctx, s, access.Encode(r)) },
			get:   func(ctx context.Context, at records.Position) (records.Record, error) { return access.Get(ctx, s, at) },
		}
	})
}

// check is one rule. It returns the first fault that it finds.
type check struct {
	rule string
	run  func(*trial) error
}

func run[S any](ctx context.Context, subject Subject[S], checks []check, adapt func(S) *store) error {
	if subject.Open == nil {
		return errors.New("a Subject needs Open")
	}
	open := func(dir string) (*store, error) {
		opened, closeStore, err := subject.Open(dir)
		if err != nil {
			return nil, fmt.Errorf("cannot open the store: %w", err)
		}
		s := adapt(opened)
		s.dir = dir
		s.closeStore = closeStore
		return s, nil
	}
	var faults []error
	for _, c := range checks {
		t := &trial{ctx: ctx, openIn: open, volatile: subject.Volatile, textOnly: subject.TextOnly}
		if err := t.run(c); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", c.rule, err))
		}
	}
	return errors.Join(faults...)
}

// trial is one run of one check, with the stores that it has opened.
type trial struct {
	ctx                context.Context
	openIn             func(dir string) (*store, error)
	volatile, textOnly bool

	root   string
	opened []*store
	// store is empty when the check begins.
	store *store
}

func (t *trial) run(c check) (err error) {
	t.root, err = os.MkdirTemp("", "storetest")
	if err != nil {
		return err
	}
	defer func() {
		for _, s := range t.opened {
			err = errors.Join(err, s.close())
		}
		err = errors.Join(err, os.RemoveAll(t.root))
	}()
	t.store, err = t.openEmpty()
	if err != nil {
		return err
	}
	return c.run(t)
}

func (t *trial) openEmpty() (*store, error) {
	dir, err := os.MkdirTemp(t.root, "")
	if err != nil {
		return nil, err
	}
	return t.open(dir)
}

func (t *trial) open(dir string) (*store, error) {
	s, err := t.openIn(dir)
	if err == nil {
		t.opened = append(t.opened, s)
	}
	return s, err
}
