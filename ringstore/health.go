package ringstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ringward/ringward/internal/refusal"
)

const (
	probeEvery   = 250 * time.Millisecond
	probeTimeout = 2 * time.Second
	// maxProbeGap is the longest time between two good probes that is not taken
	// for an outage of etcd or a pause of this process.
	maxProbeGap = time.Second
	// stuckWatchTimeout is how long the mirror may stand still while probes fail.
	stuckWatchTimeout = 2 * callTimeout
)

// health is what the store knows of whether etcd answers and takes writes.
type health struct {
	mu                 sync.Mutex
	lastGoodProbe      time.Time
	uninterruptedSince time.Time
	// probeErr is what Err returns, and fullErr what Full does.
	probeErr, fullErr error
}

// noteProbe reports whether probes have just begun to fail, or to succeed.
func (h *health) noteProbe(err error) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changed = (err == nil) != (h.probeErr == nil)
	h.probeErr = err
	if err == nil {
		now := time.Now()
		if now.Sub(h.lastGoodProbe) > maxProbeGap {
			h.uninterruptedSince = now
		}
		h.lastGoodProbe = now
	}
	return changed
}

// noteFull reports whether the store has just become full, or ceased to be. A
// node cannot get a lease from a full store, so being full is an interruption.
func (h *health) noteFull(err error) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	wasFull, isFull := h.fullErr != nil, err != nil
	h.fullErr = err
	if wasFull || isFull {
		h.uninterruptedSince = time.Now()
	}
	return wasFull != isFull
}

func (h *health) noteInterruption() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.uninterruptedSince = time.Now()
}

// UninterruptedSince returns since when nodes have been able to get and renew
// leases here: this process was not paused, and etcd answered and was not full.
// Earlier time must not count against a node. During an interruption it returns now.
func (s *Store) UninterruptedSince() time.Time {
	h := &s.health
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	if now.Sub(h.lastGoodProbe) > maxProbeGap || h.fullErr != nil {
		return now
	}
	return h.uninterruptedSince
}

// Err says why the mirror cannot be trusted to be current, or is nil.
func (s *Store) Err() error {
	s.health.mu.Lock()
	defer s.health.mu.Unlock()
	return s.health.probeErr
}

// Full says why nothing new can be stored, or is nil.
func (s *Store) Full() error {
	s.health.mu.Lock()
	defer s.health.mu.Unlock()
	return s.health.fullErr
}

// probe keeps Err current, and restarts a watch that is stuck, until ctx ends.
func (s *Store) probe(ctx context.Context) {
	var lastRevision int64
	lastProgress := time.Now()
	for range every(ctx, probeEvery) {
		err := s.probeOnce(ctx)
		if ctx.Err() != nil {
			return
		}

		// A watch can die unnoticed. One that is only busy with a large ring must be left to finish.
		revision := s.mirror.currentRevision()
		if err == nil || revision != lastRevision {
			lastRevision = revision
			lastProgress = time.Now()
		} else if time.Since(lastProgress) > stuckWatchTimeout {
			lastProgress = time.Now()
			s.restartWatch(errWatchStuck)
		}

		changed := s.health.noteProbe(err)
		if changed && err != nil {
			s.log.Error("lost touch with etcd", "error", err)
		} else if changed {
			s.log.Info("in touch with etcd again")
		}
	}
}

func (s *Store) probeOnce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := s.catchUp(ctx)
	if err == nil && s.formatUnknown.Load() {
		err = fmt.Errorf("etcd key %s has changed: it must hold %d", s.prefix+formatKey, Format)
	}
	if err == nil || errors.Is(err, errRestoring) {
		return err
	}
	return refusal.Unavailable.Errorf("this coordinator is out of touch with etcd: try again, or use another coordinator (%w)", err)
}
