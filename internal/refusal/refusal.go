// Package refusal gives an error a kind, so that the API can choose a status
// for it without reading its text. It never words an error itself.
package refusal

import "fmt"

// Kind is why a request was refused. errors.Is(err, kind) finds it.
type Kind string

// The kinds.
const (
	Invalid     Kind = "invalid"     // wrong whatever the state
	Forbidden   Kind = "forbidden"   // more than the asker may ask for
	NotFound    Kind = "not found"   // names something that does not exist
	Conflict    Kind = "conflict"    // wrong in the present state
	Gone        Kind = "gone"        // names something that has ended
	Locked      Kind = "locked"      // another holds it, for now
	Limit       Kind = "limit"       // would pass a stated limit
	Busy        Kind = "busy"        // did not get its turn; the same request may work soon
	Unavailable Kind = "unavailable" // may work later, or on another coordinator
	Full        Kind = "full"        // there is no room to store it
)

func (k Kind) Error() string { return string(k) }

// Errorf returns an error of this kind, worded as fmt.Errorf would.
func (k Kind) Errorf(format string, args ...any) error { return k.Wrap(fmt.Errorf(format, args...)) }

// Wrap gives err this kind and keeps its text. It returns nil for nil.
func (k Kind) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return &refused{k, err}
}

type refused struct {
	kind  Kind
	cause error
}

func (r *refused) Error() string   { return r.cause.Error() }
func (r *refused) Unwrap() []error { return []error{r.kind, r.cause} }
