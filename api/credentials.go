package api

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/internal/refusal"
)

const (
	credentialsPath = "/v1/credentials"
	credentialPath  = credentialsPath + "/{credential}"
)

func (s *server) credentialRoutes() {
	handle(s, route{
		id: "list-credentials", method: http.MethodGet, path: credentialsPath, role: access.Operator,
		summary: "List the stored credentials, and those in this coordinator's file",
	}, s.listCredentials)
	handle(s, route{
		id: "put-credential", method: http.MethodPut, path: credentialPath, role: access.Operator,
		summary: "Store a credential, which holds on every coordinator",
	}, s.putCredential, http.StatusCreated)
	handle(s, route{
		id: "revoke-credential", method: http.MethodDelete, path: credentialPath, role: access.Operator,
		summary: "Revoke a stored credential",
	}, s.revokeCredential)
	handle(s, route{
		id: "disable-credentials", method: http.MethodPost, path: credentialsPath + "/disable", role: access.Operator,
		summary: "Delete all stored credentials, so that coordinators on loopback ask for none",
	}, s.disableCredentials)
}

func (s *server) listCredentials(ctx context.Context, _ *struct{}) (*reply[wire.Credentials], error) {
	stored, inFile, err := s.keyring.List(ctx, holderOf(ctx))
	if err != nil {
		return nil, err
	}
	list := wire.Credentials{Required: s.keyring.Unauthenticated() == nil, Credentials: []wire.Credential{}}
	for _, c := range stored {
		list.Credentials = append(list.Credentials, c.Describe())
	}
	for _, c := range inFile {
		list.Credentials = append(list.Credentials, c.Describe())
	}
	return answer(list, nil)
}

// credentialBody is wire.NewCredential, with lists that refuse to be empty.
type credentialBody struct {
	Role   access.Role  `json:"role" enum:"reader,node,operator"`
	Rings  access.Rings `json:"rings,omitempty" doc:"Limit it to these rings."`
	Nodes  access.Nodes `json:"nodes,omitempty" doc:"Tie a node credential to these ids; a last * stands for any ending."`
	SHA256 *string      `json:"sha256,omitempty" doc:"The hash of a random token of your own, in hexadecimal, which makes the call harmless to repeat. Without it, the reply has a new token."`
}

type putCredentialInput struct {
	Name string `path:"credential"`
	Body credentialBody
}

func (s *server) putCredential(ctx context.Context, in *putCredentialInput) (*statusReply[wire.CreatedCredential], error) {
	c, token, err := in.credential()
	if err != nil {
		return nil, refusal.Invalid.Wrap(err)
	}
	stored, created, err := s.keyring.Store(ctx, holderOf(ctx), c)
	status := http.StatusOK
	if created {
		status = http.StatusCreated
	}
	return &statusReply[wire.CreatedCredential]{status, wire.CreatedCredential{Credential: stored.Describe(), Token: token}}, err
}

// credential makes a token only if the request has no hash of one.
func (in *putCredentialInput) credential() (c access.Credential, token string, err error) {
	if in.Body.SHA256 == nil {
		return access.New(in.Name, in.Body.Role, in.Body.Rings, in.Body.Nodes...)
	}
	var hash access.Hash
	if err := hash.UnmarshalText([]byte(*in.Body.SHA256)); err != nil {
		return c, "", err
	}
	c, err = access.WithHash(in.Name, in.Body.Role, hash, in.Body.Rings, in.Body.Nodes)
	return c, "", err
}

type revokeCredentialInput struct {
	Name  string `path:"credential"`
	Force bool   `query:"force" doc:"Revoke it even if it is the last stored operator of all rings."`
}

func (s *server) revokeCredential(ctx context.Context, in *revokeCredentialInput) (*reply[wire.Revocation], error) {
	stillInFile, err := s.keyring.RevokeStored(ctx, holderOf(ctx), in.Name, in.Force)
	return answer(wire.Revocation{Name: in.Name, StillInFile: stillInFile}, err)
}

func (s *server) disableCredentials(ctx context.Context, _ *struct{}) (*reply[wire.Credentials], error) {
	return answer(wire.Credentials{Credentials: []wire.Credential{}}, s.keyring.Disable(ctx, holderOf(ctx)))
}
