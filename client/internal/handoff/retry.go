package handoff

import (
	"slices"
	"time"
)

// retry holds back one kind of job, or the copies from one source, after a failure.
type retry struct {
	kind   Kind
	source string
	// at is when the pause ends, or zero once it has.
	at time.Duration
	// pause doubles with each failure in a row.
	pause time.Duration
	// why is the last failure, for the report.
	why string
}

const (
	firstPause   = 25 * time.Millisecond
	longestPause = 2 * time.Second

	// noSource is the source of every job but a Copy.
	noSource = ""
)

// doubled returns the pause that follows another, or the first after zero.
func doubled(pause time.Duration) time.Duration { return min(max(2*pause, firstPause), longestPause) }

// retryOf returns nil if the last such job did not fail.
func (s *scheduler) retryOf(kind Kind, source string) *retry {
	for i := range s.retries {
		if s.retries[i].kind == kind && s.retries[i].source == source {
			return &s.retries[i]
		}
	}
	return nil
}

// lastPause grows with the failures in a row of such jobs, and is zero without any.
func (s *scheduler) lastPause(kind Kind, source string) time.Duration {
	if r := s.retryOf(kind, source); r != nil {
		return r.pause
	}
	return 0
}

// paused reports whether such a job must not start yet.
func (s *scheduler) paused(kind Kind, source string) bool {
	r := s.retryOf(kind, source)
	return r != nil && s.now < r.at
}

// endElapsedPauses reports whether any pause has ended since the last call.
func (s *scheduler) endElapsedPauses() (ended bool) {
	for i := range s.retries {
		r := &s.retries[i]
		if r.at != 0 && r.at <= s.now {
			r.at = 0
			ended = true
		}
	}
	return ended
}

func (s *scheduler) forgetRetries(kind Kind) {
	s.retries = slices.DeleteFunc(s.retries, func(r retry) bool { return r.kind == kind })
}

// updateRetry lengthens the pause after a job that failed, and forgets it after one
// that succeeded.
func (s *scheduler) updateRetry(j *Job, err error) {
	if err == nil {
		s.retries = slices.DeleteFunc(s.retries, func(r retry) bool { return r.kind == j.Kind && r.source == j.Source.ID })
		return
	}
	if s.retryOf(j.Kind, j.Source.ID) == nil {
		s.retries = append(s.retries, retry{kind: j.Kind, source: j.Source.ID})
	}
	r := s.retryOf(j.Kind, j.Source.ID)
	r.pause = doubled(r.pause)
	r.at = s.now + r.pause
	r.why = printable(j.String() + ": " + err.Error())
}
