package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func fieldFlags(cmd *cobra.Command, addrUsage string) *change.Fields {
	var f change.Fields
	flags := cmd.Flags()
	flags.Func("weight", "relative capacity `W`; a join's default is 1", func(text string) error {
		weight, err := strconv.ParseFloat(text, 64)
		if f.Weight = &weight; err != nil || !(weight > 0 && weight <= ring.MaxWeight) {
			return errors.New("give a number above 0 and at most " + strconv.Itoa(ring.MaxWeight))
		}
		return nil
	})
	flags.Func("zone", "`ZONE` that fails as one, such as a rack", func(zone string) error {
		f.Zone = &zone
		return nil
	})
	flags.Func("tokens", "positions `T,T` on a tokens ring; '' returns to hashed ones", func(list string) error {
		f.Tokens = append([]ring.Token{}, f.Tokens...)
		for text := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
			var token ring.Token
			if err := token.UnmarshalText([]byte(text)); err != nil {
				return err
			}
			f.Tokens = append(f.Tokens, token)
		}
		return nil
	})
	flags.StringVar(&f.Addr, "addr", "", addrUsage)
	return &f
}

func named(ids []string, fields change.Fields) (members []change.Member, err error) {
	if len(ids) > 1 && (fields.Addr != "" || len(fields.Tokens) > 0) {
		return nil, usagef("--addr and --tokens are for one node at a time")
	}
	for _, id := range ids {
		members = append(members, change.Member{ID: id, Fields: fields})
	}
	return members, nil
}

// splitAddr takes an id that was written ID=ADDR apart, unless --addr gave the address.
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
	m.ID, m.Addr = id, addr
	return nil
}
