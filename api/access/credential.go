package access

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/transition"
)

// Credential says what the holder of a token may do. It has only the hash of the token.
type Credential struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Rings limits the credential to these rings. Without any, it covers all.
	Rings Rings `json:"rings,omitempty"`
	// Nodes ties the credential to these nodes. Without any, it acts as any node.
	Nodes   Nodes     `json:"nodes,omitempty"`
	Hash    Hash      `json:"sha256"`
	Created time.Time `json:"created,omitzero"`
}

// Rings are ring names.
type Rings []string

// UnmarshalJSON refuses null and an empty list: whoever takes the last ring off
// the list does not mean to grant all the others.
func (r *Rings) UnmarshalJSON(text []byte) error {
	err := json.Unmarshal(text, (*[]string)(r))
	if err == nil && len(*r) == 0 {
		return errors.New("rings is empty: name some, or leave the field out to cover all")
	}
	return err
}

// Hash is a token's SHA-256. A token is 130 random bits, so a slow or salted
// hash would add nothing, and the time that a comparison takes gives nothing away.
type Hash [sha256.Size]byte

func hashOf(token string) Hash { return sha256.Sum256([]byte(token)) }

// MarshalText writes hexadecimal.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText keeps the text out of its error, since it may be a token pasted by mistake.
func (h *Hash) UnmarshalText(text []byte) error {
	decoded, err := hex.AppendDecode(nil, text)
	if err != nil || len(decoded) != len(h) {
		return errors.New("sha256 must be 64 hexadecimal digits")
	}
	*h = Hash(decoded)
	return nil
}

// New makes a credential and its token, which is kept nowhere. Any nodes tie it to those.
func New(name string, role Role, rings []string, nodes ...string) (c Credential, token string, err error) {
	token = wire.NewToken()
	c, err = WithHash(name, role, hashOf(token), rings, nodes)
	return c, token, err
}

// WithHash makes a credential for a token that exists.
func WithHash(name string, role Role, hash Hash, rings, nodes []string) (Credential, error) {
	c := Credential{
		Name:    name,
		Role:    role,
		Rings:   sortedSet(rings),
		Nodes:   sortedSet(nodes),
		Hash:    hash,
		Created: time.Now().UTC().Truncate(time.Second),
	}
	return c, c.validate()
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func sameSet(a, b []string) bool { return slices.Equal(sortedSet(a), sortedSet(b)) }

// sameRights reports whether two credentials may do the same, under the same name.
func (c *Credential) sameRights(other *Credential) bool {
	return c.Name == other.Name && c.Role == other.Role && sameSet(c.Rings, other.Rings) && sameSet(c.Nodes, other.Nodes)
}

// A name begins with a letter and has no colon, so that history never shows one
// that passes for an address. It has no capitals, so that no token is a name.
var namePattern = regexp.MustCompile(`^[a-z][a-z0-9._@-]{0,62}$`)

// CheckName refuses what cannot be a credential's name. Its error does not repeat a token.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return errors.New("a credential's name is 1 to 63 of a-z, 0-9 and . _ @ -, beginning with a letter")
	}
	if name == transition.Coordinator {
		return fmt.Errorf("history uses the name %s for the coordinator's own changes: choose another", name)
	}
	return nil
}

func (c *Credential) validate() error {
	if err := CheckName(c.Name); err != nil {
		return err
	}
	if !c.Role.Includes(Reader) {
		return fmt.Errorf("the role of %s must be reader, node or operator", c.Name)
	}
	if c.Hash == (Hash{}) || c.Hash == hashOf("") {
		return fmt.Errorf("%s needs the sha256 of a token", c.Name)
	}
	for _, name := range c.Rings {
		if err := ring.CheckName(name); err != nil {
			return err
		}
	}
	return c.validateNodes()
}
