package wire

import (
	"crypto/rand"
	"time"
)

// NewToken returns a bearer token of 130 random bits.
func NewToken() string { return "rw_" + rand.Text() }

// Rights are what the holder of a credential may do.
type Rights struct {
	Role  string   `json:"role,omitempty" enum:"reader,node,operator" doc:"Absent only if the credential is damaged."`
	Rings []string `json:"rings,omitzero" doc:"The rings that it is limited to. Absent means all."`
	Nodes []string `json:"nodes,omitzero" doc:"The node ids that it is tied to; a last * stands for any ending. Absent if it is not tied."`
}

// NewCredential asks for a credential to be stored.
type NewCredential struct {
	Rights
	// SHA256 is the hash of a token that the caller has made, in hexadecimal.
	SHA256 string `json:"sha256,omitempty"`
}

// Where a credential is kept.
const (
	InStore = "store"
	InFile  = "file"
)

// Credential describes one, without its token or its hash.
type Credential struct {
	Name string `json:"name"`
	Rights
	Source    string    `json:"source" enum:"store,file" doc:"One in the store holds on every coordinator. One in the file holds on the coordinator that answers."`
	Created   time.Time `json:"created,omitzero"`
	CreatedBy string    `json:"created_by,omitempty"`
	Problem   string    `json:"problem,omitempty" doc:"Why it is not in force, if it is not."`
}

// Credentials are those that a coordinator knows.
type Credentials struct {
	Required    bool         `json:"required" doc:"Whether this coordinator asks for a credential."`
	Credentials []Credential `json:"credentials"`
}

// CreatedCredential is one that has just been stored.
type CreatedCredential struct {
	Credential
	Token string `json:"token,omitempty" doc:"Shown this once, and only if the request had no sha256."`
}

// Revocation says what became of a credential.
type Revocation struct {
	Name        string `json:"name"`
	StillInFile bool   `json:"still_in_file" doc:"The answering coordinator's credentials file has the same token, which therefore still works there."`
}
