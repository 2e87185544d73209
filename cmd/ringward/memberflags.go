package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// addMemberFlags gives cmd the flags that describe a node.
func addMemberFlags(cmd *cobra.Command, addrUsage string) *change.Fields {
	var fields change.Fields
	flags := cmd.Flags()
	flags.Func("weight", "relative capacity `W`; a join's default is 1", func(text string) error {
		weight, err := strconv.ParseFloat(text, 64)
		inRange := weight > 0 && weight <= ring.MaxWeight // false for NaN too
		if err != nil || !inRange {
			return errors.New("give a number above 0 and at most " + strconv.Itoa(ring.MaxWeight))
		}
		fields.Weight = &weight
		return nil
	})
	flags.Func("zone", "`ZONE` that fails as one, such as a rack", func(zone string) error {
		fields.Zone = &zone
		return nil
	})
	flags.Func("tokens", "positions `T,T` on a tokens ring; '' returns to hashed ones", func(list string) error {
		if fields.Tokens == nil {
			fields.Tokens = []ring.Token{} // an empty list asks for hashed tokens, and nil for no change
		}
		for text := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
			var token ring.Token
			if err := token.UnmarshalText([]byte(text)); err != nil {
				return err
			}
			fields.Tokens = append(fields.Tokens, token)
		}
		return nil
	})
	flags.StringVar(&fields.Addr, "addr", "", addrUsage)
	return &fields
}

// addHealthFlags gives cmd --up and --down. As with any boolean flag, --up=false
// is allowed, and means down.
func addHealthFlags(cmd *cobra.Command, fields *change.Fields) {
	cmd.Flags().BoolFunc("up", "mark as up, on a timed ring", func(text string) error {
		up, err := strconv.ParseBool(text)
		fields.Up = new(up)
		return err
	})
	cmd.Flags().BoolFunc("down", "mark as down, on a timed ring", func(text string) error {
		down, err := strconv.ParseBool(text)
		fields.Up = new(!down)
		return err
	})
	cmd.MarkFlagsMutuallyExclusive("up", "down")
}

// membersWith gives each of the ids the same fields.
func membersWith(ids []string, fields change.Fields) ([]change.Member, error) {
	isForOneNode := fields.Addr != "" || len(fields.Tokens) > 0
	if isForOneNode && len(ids) > 1 {
		return nil, usagef("--addr and --tokens are for one node at a time")
	}
	var members []change.Member
	for _, id := range ids {
		members = append(members, change.Member{ID: id, Fields: fields})
	}
	return members, nil
}

// splitAddr takes apart an id that was written ID=ADDR, unless --addr gave the address.
func splitAddr(m *change.Member) error {
	if m.Addr != "" {
		return nil
	}
	id, addr, _ := strings.Cut(m.ID, "=")
	switch {
	case id == "" || addr == "":
		return usagef("%q is not ID=ADDR, such as n1=10.0.0.1:7000", m.ID)
	case strings.Contains(addr, "="):
		return usagef("%q has more than one '=': give the id alone, and the address as --addr", m.ID)
	}
	m.ID = id
	m.Addr = addr
	return nil
}
