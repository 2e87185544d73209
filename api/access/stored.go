package access

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ringward/ringward/ringstore"
)

// storedFormat is the version of a credential's value in the store.
const storedFormat = 1

// Stored is a credential in the store.
type Stored struct {
	Format int `json:"format"`
	Credential
	CreatedBy string `json:"created_by,omitempty"`

	// Problem says why the value is not a credential. Only Name is then set.
	Problem error `json:"-"`
}

// decodeStored returns a keyring's credentials, sorted by name. One that is damaged, or of
// a later format, admits nobody and leaves the others in force.
func decodeStored(keyring *ringstore.Keyring) (all []Stored) {
	values := keyring.Credentials()
	hashes := map[Hash]bool{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		stored, err := decodeValue(name, values[name])
		if err == nil && hashes[stored.Hash] {
			err = errors.New("it has the token of another")
		}
		if err != nil {
			stored = Stored{Credential: Credential{Name: name}, Problem: err}
		}
		hashes[stored.Hash] = true
		all = append(all, stored)
	}
	return all
}

func decodeValue(name, value string) (stored Stored, err error) {
	var version struct{ Format int }
	if err := json.Unmarshal([]byte(value), &version); err != nil {
		return stored, err
	}
	if version.Format != storedFormat {
		return stored, fmt.Errorf("it has format %d, and this version of Ringward reads format %d", version.Format, storedFormat)
	}
	decoder := json.NewDecoder(strings.NewReader(value))
	decoder.DisallowUnknownFields() // a limit that this version cannot enforce must not be lifted
	if err := decoder.Decode(&stored); err != nil {
		return stored, err
	}
	if stored.Name != name {
		return stored, errors.New("it is stored under another name than its own")
	}
	return stored, stored.validate()
}

// ManagesCredentials reports whether the credential may do everything. One that is
// limited to some rings may not, or it could make itself a wider one.
func (c *Credential) ManagesCredentials() bool { return c.Role == Operator && len(c.Rings) == 0 }
