package admin

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
)

const credentialsPath = "/v1/credentials"

// Credentials lists those in the store, and those in the file of the coordinator that answers.
func (c *Client) Credentials(ctx context.Context) (wire.Credentials, error) {
	return rest.Get[wire.Credentials](ctx, c.rest, rest.Request{Method: http.MethodGet, Path: credentialsPath})
}

// CreateCredential stores a credential, which holds on every coordinator, and returns its
// token. Only the token's hash is sent. The token is returned with an error too: if
// that is no refusal, the credential may have been stored.
func (c *Client) CreateCredential(ctx context.Context, name string, rights wire.Rights) (token string, err error) {
	token = wire.NewToken()
	hash := sha256.Sum256([]byte(token))
	return token, c.PutCredential(ctx, name, wire.NewCredential{Rights: rights, SHA256: hex.EncodeToString(hash[:])})
}

// PutCredential stores a credential for a token that exists already. If the store has
// just that one, it succeeds and changes nothing.
func (c *Client) PutCredential(ctx context.Context, name string, credential wire.NewCredential) error {
	if credential.SHA256 == "" {
		return errors.New("PutCredential needs the SHA256 of a token: CreateCredential makes a new one")
	}
	request := rest.Request{Method: http.MethodPut, Path: credentialsPath + "/" + url.PathEscape(name)}
	_, err := rest.Send[wire.CreatedCredential](ctx, c.rest, request, credential)
	return err
}

// RevokeCredential removes a credential from the store. The last operator needs force.
func (c *Client) RevokeCredential(ctx context.Context, name string, force bool) (wire.Revocation, error) {
	return rest.Get[wire.Revocation](ctx, c.rest, rest.Request{
		Method: http.MethodDelete, Path: credentialsPath + "/" + url.PathEscape(name), Query: url.Values{"force": {strconv.FormatBool(force)}},
	})
}

// DisableCredentials deletes all stored credentials, so that coordinators on loopback
// ask for none again. It is refused while any coordinator's flags make it ask.
func (c *Client) DisableCredentials(ctx context.Context) error {
	_, err := rest.Get[wire.Credentials](ctx, c.rest, rest.Request{Method: http.MethodPost, Path: credentialsPath + "/disable"})
	return err
}
