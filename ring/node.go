package ring

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// State says whether a running transition adds or removes a node.
type State string

// The states of a member.
const (
	Joining State = "joining"
	Active  State = "active"
	Leaving State = "leaving"
)

// Node is a member of a ring.
type Node struct {
	ID     string  `json:"id"`
	Addr   string  `json:"addr"`
	Zone   string  `json:"zone"`
	Weight float64 `json:"weight"`
	State  State   `json:"state" enum:"joining,active,leaving"`
	Up     bool    `json:"up"`
	Tokens []Token `json:"tokens,omitempty" doc:"Explicit positions on a tokens ring."`
	// Order exists because nginx gives a shared point to the server listed first.
	Order uint64 `json:"order,omitempty" doc:"Rises in the order in which nodes joined."`
	// A member with neither Storage nor Stateless matches no lease: its disk is lost.
	Storage   string `json:"storage_id,omitempty" doc:"The disk that holds this node's ranges."`
	Stateless bool   `json:"stateless,omitempty" doc:"The node keeps no data."`
	Waived    bool   `json:"waived,omitempty" doc:"The running transition goes on without this node's data."`
}

// Owner is a node as a lookup names it.
type Owner struct {
	ID, Addr string
}

// Token is a position in the hash space. It is written as a decimal string,
// since JavaScript loses 64-bit integers.
type Token uint64

// MarshalText writes t in decimal.
func (t Token) MarshalText() ([]byte, error) { return strconv.AppendUint(nil, uint64(t), 10), nil }

// UnmarshalText reads a decimal number.
func (t *Token) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 64)
	if err != nil {
		return fmt.Errorf("%.40q is not a whole number from 0 to %d", text, uint64(math.MaxUint64))
	}
	*t = Token(n)
	return nil
}

// Validate says why a ring could not have n as a member.
func (n *Node) Validate() error {
	if err := CheckID(n.ID); err != nil {
		return err
	}
	if err := n.validateFields(); err != nil {
		return fmt.Errorf("node %q: %w", n.ID, err)
	}
	return nil
}

func (n *Node) validateFields() error {
	switch {
	case n.Addr == "":
		return errors.New("addr is missing: give the address at which clients reach the node")
	case !(n.Weight >= MinWeight && n.Weight <= MaxWeight):
		return fmt.Errorf("weight must be a positive number from %f to %d, not %v", MinWeight, MaxWeight, n.Weight)
	case n.State != Joining && n.State != Active && n.State != Leaving:
		return fmt.Errorf("unknown state %.40q", n.State)
	}
	return errors.Join(
		CheckText("addr", n.Addr, MaxText), CheckText("zone", n.Zone, MaxText), CheckText("storage_id", n.Storage, MaxText))
}

// CheckID says why id cannot name a node.
func CheckID(id string) error {
	switch {
	case id == "":
		return fmt.Errorf("a node id is empty: give 1 to %d bytes of printable text", MaxText)
	case id == "." || id == "..":
		return fmt.Errorf("node id %q cannot be part of a URL path: choose another", id)
	case strings.TrimSpace(id) != id:
		return fmt.Errorf("node id %.40q starts or ends with white space: remove it", id)
	}
	return CheckText("node id", id, MaxText)
}

// CheckText refuses text that is too long, or that a terminal or a config file
// could take for anything but text.
func CheckText(field, text string, limit int) error {
	switch {
	case len(text) > limit:
		return fmt.Errorf("%s is %d bytes long; the limit is %d", field, len(text), limit)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return fmt.Errorf("%s %.60q must be printable UTF-8 text", field, text)
	}
	return nil
}
