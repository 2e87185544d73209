package workload

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

type operation int

const (
	opGet operation = iota
	opPut
	opDelete
)

// chooseOperation makes 1 delete, 9 puts and 10 gets out of 20 requests.
func chooseOperation(random *rand.Rand) operation {
	roll := random.IntN(20)
	switch {
	case roll < 1:
		return opDelete
	case roll < 10:
		return opPut
	}
	return opGet
}

// request makes one request, and counts how it went.
func (w *Workload) request(ctx context.Context, random *rand.Rand) {
	bounded, cancel := context.WithTimeout(ctx, w.config.Timeout)
	defer cancel()
	key := w.config.Key(random)
	op := chooseOperation(random)

	var err error
	if op == opGet {
		err = w.read(bounded, key)
	} else {
		err = w.write(bounded, key, op)
	}
	// A request that ends with the whole workload is no failure of the store.
	if err != nil && ctx.Err() == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.stats.Failed++
		w.stats.Failure = cmp.Or(w.stats.Failure, err.Error())
	}
}

func (w *Workload) write(ctx context.Context, key string, op operation) error {
	w.mu.Lock()
	if w.ledgers[key] == nil {
		w.ledgers[key] = newLedger()
	}
	l := w.ledgers[key]
	pending := l.begin(op)
	w.mu.Unlock()

	var err error
	if op == opDelete {
		err = w.store.Delete(ctx, key)
	} else {
		err = w.store.Put(ctx, key, w.encodeValue(key, pending.serial))
	}
	if err != nil {
		return err
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.stats.Writes++
	if l.lastAcknowledged == 0 {
		w.stats.Keys++
	}
	l.acknowledge(pending)
	return nil
}

func (w *Workload) read(ctx context.Context, key string) error {
	violation, err := w.checkedGet(ctx, key)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stats.Reads++
	if violation != "" {
		w.stats.Stale++
		w.stats.Violation = cmp.Or(w.stats.Violation, violation)
	}
	return nil
}

// checkedGet reads a key. If the store may not give that answer, it says why.
func (w *Workload) checkedGet(ctx context.Context, key string) (violation string, err error) {
	var before ledger
	w.mu.Lock()
	l := w.ledgers[key]
	if l != nil {
		before = l.snapshot()
	}
	w.mu.Unlock()

	value, found, err := w.store.Get(ctx, key)
	if err != nil {
		return "", err
	}
	if before.lastAcknowledged == 0 {
		return "", nil // the key may still hold whatever it held before this workload
	}
	serial, isOurs := w.decodeValue(key, value)

	w.mu.Lock()
	defer w.mu.Unlock()
	var saw string
	switch {
	case !found && l.mayLack(before):
		return "", nil
	case !found:
		saw = "nothing"
	case isOurs && l.mayHold(before, serial):
		return "", nil
	default:
		saw = fmt.Sprintf("the value %.80q", value)
	}
	return fmt.Sprintf("key %q had %s after its write %d was acknowledged", key, saw, before.lastAcknowledged), nil
}

// encodeValue makes a value that names its workload, its write and its key, such
// as "5f3a9c01 7 key-42".
func (w *Workload) encodeValue(key string, serial int) []byte {
	return fmt.Appendf(nil, "%s%d %s", w.prefix, serial, key)
}

// decodeValue returns the number of the write that stored a value, if this
// workload wrote it to this key.
func (w *Workload) decodeValue(key string, value []byte) (serial int, ok bool) {
	rest, hasPrefix := strings.CutPrefix(string(value), w.prefix)
	number, writtenTo, _ := strings.Cut(rest, " ")
	serial, err := strconv.Atoi(number)
	return serial, err == nil && hasPrefix && writtenTo == key
}
