package access

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ringward/ringward/ring"
)

// Nodes are the node ids to which a credential is tied. One that ends in *
// stands for every id that begins with the rest.
type Nodes []string

// UnmarshalJSON refuses null and an empty list: whoever takes the last node off
// the list does not mean to grant all the others.
func (n *Nodes) UnmarshalJSON(text []byte) error {
	err := json.Unmarshal(text, (*[]string)(n))
	if err == nil && len(*n) == 0 {
		return errors.New("nodes is empty: name some, or leave the field out to act as any node")
	}
	return err
}

// Tied reports whether the credential acts only as some nodes.
func (c *Credential) Tied() bool { return len(c.Nodes) > 0 }

// ActsAs reports whether the credential may speak for a node.
func (c *Credential) ActsAs(id string) bool {
	return !c.Tied() || slices.ContainsFunc(c.Nodes, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return id == pattern || (isPrefix && strings.HasPrefix(id, prefix))
	})
}

func (c *Credential) validateNodes() error {
	if c.Tied() && c.Role != Node {
		return fmt.Errorf("%s has the role %s, and only the role node can be tied to node ids", c.Name, c.Role)
	}
	for _, pattern := range c.Nodes {
		if err := checkPattern(pattern); err != nil {
			return err
		}
	}
	return nil
}

func checkPattern(pattern string) error {
	prefix := strings.TrimSuffix(pattern, "*")
	switch {
	case pattern == "*":
		return errors.New("the pattern * ties a credential to nothing: begin it with what the ids share, as in kv-*, or name no nodes")
	case strings.Contains(prefix, "*"):
		return fmt.Errorf("the pattern %.60q has a * before its end: only a last * is allowed, as in kv-*", pattern)
	}
	return ring.CheckID(pattern)
}
