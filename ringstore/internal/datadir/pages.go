package datadir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A bbolt file is a B+ tree of buckets, each of which is a B+ tree of values.
// bbolt's own check cannot be used on one that may be damaged: it follows the
// file's pointers through mapped memory, in a goroutine whose panic nobody can
// recover. So the trees are walked here, with every offset checked.
//
//	page            id (8 bytes), kind (2), elements (2), further pages (4), then the elements
//	branch element  key's offset from the element (4), key's length (4), child page (8)
//	leaf element    flags (4), key's offset (4), key's length (4), value's length (4)
//	bucket's value  root page (8), sequence (8), and if the root is 0 its only page
const (
	pageHeaderSize   = 16
	elementSize      = 16
	bucketHeaderSize = 16

	branchPage = 1
	leafPage   = 2
	bucketFlag = 1
)

var (
	native        = binary.NativeEndian
	errPastTheEnd = errors.New("it points past its end")
	errDisordered = errors.New("its keys are out of order")
)

// walkPages calls visit for each value, in order. It reuses the memory of keys and values.
func walkPages(file io.ReaderAt, h header, visit func(bucket string, key, value []byte) error) error {
	w := walker{file: file, pageSize: h.pageSize, used: make([]bool, h.size/h.pageSize), visit: visit}
	return w.walkPage(&tree{}, h.root)
}

type walker struct {
	file     io.ReaderAt
	pageSize int64
	// used says which pages have been read. A page that is reached twice is an error.
	used []bool
	// spare has the memory of pages that are done with.
	spare [][]byte
	visit func(bucket string, key, value []byte) error
}

// tree is how far the walk of one bucket has come. The tree of all buckets has no name.
type tree struct {
	bucket string
	// The next key must be above lastKey, and at least the key of the branch that led to it.
	lastKey, branchKey []byte
}

// pageError names the page in which a walk failed.
type pageError struct {
	id    uint64
	cause error
}

func (e *pageError) Error() string { return fmt.Sprintf("page %d: %v", e.id, e.cause) }
func (e *pageError) Unwrap() error { return e.cause }

func (w *walker) walkPage(t *tree, id uint64) error {
	page, err := w.readPage(id)
	if err == nil {
		err = w.walkElements(t, page)
		w.spare = append(w.spare, page)
	}
	_, namesAPage := errors.AsType[*pageError](err)
	if err == nil || namesAPage {
		return err
	}
	return &pageError{id: id, cause: err}
}

// readPage returns a page together with those that it runs on into.
func (w *walker) readPage(id uint64) ([]byte, error) {
	if id >= uint64(len(w.used)) {
		return nil, errors.New("there is no such page")
	}
	var page []byte
	if n := len(w.spare); n > 0 {
		page = w.spare[n-1]
		w.spare = w.spare[:n-1]
	}
	page = resized(page, w.pageSize)
	if _, err := w.file.ReadAt(page, int64(id)*w.pageSize); err != nil {
		return nil, err
	}
	if native.Uint64(page) != id {
		return nil, errors.New("it does not start with its own number")
	}
	further := uint64(native.Uint32(page[12:]))
	for i := id; i <= id+further; i++ {
		if i >= uint64(len(w.used)) || w.used[i] {
			return nil, errors.New("it overlaps another page, or the end of the file")
		}
		w.used[i] = true
	}
	page = resized(page, int64(1+further)*w.pageSize)
	_, err := w.file.ReadAt(page[w.pageSize:], int64(id+1)*w.pageSize)
	return page, err
}

func resized(data []byte, size int64) []byte {
	return slices.Grow(data, max(int(size)-len(data), 0))[:size]
}

func (w *walker) walkElements(t *tree, page []byte) error {
	if len(page) < pageHeaderSize {
		return errPastTheEnd
	}
	kind := native.Uint16(page[8:])
	count := int(native.Uint16(page[10:]))
	if len(page) < pageHeaderSize+count*elementSize {
		return errPastTheEnd
	}
	var walkElement func(*tree, []byte) error
	switch {
	case kind == leafPage:
		walkElement = w.walkLeafElement
	case kind == branchPage && count > 0:
		walkElement = w.walkBranchElement
	default:
		return errors.New("it is neither a branch nor a leaf")
	}
	for i := range count {
		if err := walkElement(t, page[pageHeaderSize+i*elementSize:]); err != nil {
			return err
		}
	}
	return nil
}

// walkBranchElement and walkLeafElement are given the page from their element on.
func (w *walker) walkBranchElement(t *tree, element []byte) error {
	keyStart := uint64(native.Uint32(element))
	keyEnd := keyStart + uint64(native.Uint32(element[4:]))
	if keyEnd > uint64(len(element)) {
		return errPastTheEnd
	}
	key := element[keyStart:keyEnd]
	if !t.mayFollow(key) {
		return errDisordered
	}
	t.branchKey = append(t.branchKey[:0], key...)
	child := native.Uint64(element[8:])
	return w.walkPage(t, child)
}

func (w *walker) walkLeafElement(t *tree, element []byte) error {
	keyStart := uint64(native.Uint32(element[4:]))
	keyEnd := keyStart + uint64(native.Uint32(element[8:]))
	valueEnd := keyEnd + uint64(native.Uint32(element[12:]))
	if valueEnd > uint64(len(element)) {
		return errPastTheEnd
	}
	key, value := element[keyStart:keyEnd], element[keyEnd:valueEnd]
	if !t.mayFollow(key) {
		return errDisordered
	}
	t.lastKey = append(t.lastKey[:0], key...)
	// etcd puts no bucket inside another.
	isBucket := native.Uint32(element)&bucketFlag != 0
	inTreeOfBuckets := t.bucket == ""
	if isBucket != inTreeOfBuckets {
		return errors.New("a bucket and a value are mixed up")
	}
	if isBucket {
		return w.walkBucket(string(key), value)
	}
	return w.visit(t.bucket, key, value)
}

func (w *walker) walkBucket(name string, value []byte) error {
	if len(value) < bucketHeaderSize {
		return errPastTheEnd
	}
	t := &tree{bucket: name}
	if root := native.Uint64(value); root != 0 {
		return w.walkPage(t, root)
	}
	return w.walkElements(t, value[bucketHeaderSize:])
}

func (t *tree) mayFollow(key []byte) bool {
	return bytes.Compare(key, t.lastKey) > 0 && bytes.Compare(key, t.branchKey) >= 0
}
