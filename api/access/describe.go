package access

import "github.com/ringward/ringward/api/wire"

// Describe returns what may be shown of a credential in a file.
func (c Credential) Describe() wire.Credential {
	rights := wire.Rights{Role: string(c.Role), Rings: c.Rings, Nodes: c.Nodes}
	return wire.Credential{Name: c.Name, Rights: rights, Source: wire.InFile, Created: c.Created}
}

// Describe returns what may be shown of a stored credential.
func (s Stored) Describe() wire.Credential {
	described := s.Credential.Describe()
	described.Source = wire.InStore
	described.CreatedBy = s.CreatedBy
	if s.Problem != nil {
		described.Problem = s.Problem.Error()
	}
	return described
}
