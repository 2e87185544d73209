package agent

import (
	"encoding/base64"
	"errors"
)

// trialKey takes the writes that only show whether the storage takes any. The label is
// not used for that, since writing it again could hide that it had been lost.
const trialKey = "trial"

var errLabelLost = errors.New("the application's storage has lost its label, so it has been wiped or replaced")

// checkStorage is part of each ping. An application may answer those while the database
// behind it fails, or has come back empty.
func (s *session) checkStorage() error {
	label := s.label.Load()
	if label == nil {
		return nil
	}
	values, err := s.get(s.ctx, []string{labelKey})
	if err != nil {
		return err
	}
	if values[0] != *label {
		s.fail(errLabelLost)
		return errLabelLost
	}
	// One failed write proves little: the application may have refused only that value.
	if s.writeFailed.Swap(false) {
		return s.tryWriting()
	}
	return nil
}

func (s *session) tryWriting() error {
	value := base64.StdEncoding.EncodeToString([]byte(trialKey))
	return s.write("put", putCall{Entries: []entry{{Key: trialKey, Value: value}}})
}
