package wire

import (
	"fmt"
	"net/netip"
	"strings"
	"time"
)

// Where a coordinator lists the others, and shows that it is one of them.
const (
	CoordinatorsPath = "/v1/coordinators"
	ProofPath        = CoordinatorsPath + "/proof"
)

// Coordinators are those that run on one store.
type Coordinators struct {
	Coordinators []Coordinator `json:"coordinators"`
	Key          []byte        `json:"key,omitempty" doc:"The Ed25519 public key that verifies their proofs. Absent for a lone coordinator."`
}

// Coordinator is one that is running.
type Coordinator struct {
	URL     string    `json:"url,omitempty" doc:"Where clients reach it directly. Absent if it advertises none."`
	Version string    `json:"version"`
	Peer    string    `json:"peer,omitempty" doc:"Its peer address, if it is a member of an embedded cluster."`
	Started time.Time `json:"started"`
	Leader  bool      `json:"leader" doc:"Whether it drives the rings."`
	Self    bool      `json:"self" doc:"Whether it is the one that answers."`
}

// Proof shows that a coordinator is one of those that share a key.
type Proof struct {
	Signature []byte `json:"signature" doc:"Ed25519, of three lines with no last newline: 'ringward coordinator', the URL that it advertises, and the nonce."`
}

// ProofText is what a Proof signs. With the URL in it, whoever has taken over a
// coordinator's address gains nothing by passing the nonce on to another.
func ProofText(url, nonce string) []byte {
	return []byte("ringward coordinator\n" + url + "\n" + nonce)
}

// NoticeName is that of the reply header, and of the comment in a watch stream, that carry a Notice.
const NoticeName = "Ringward-Coordinators"

// Notice tells a client that there are several coordinators to choose from.
type Notice struct {
	// Tag changes when their URLs or their key do.
	Tag uint64
	// Spread is the time over which clients should spread their calls and their moves.
	Spread time.Duration
}

const noticeFormat = "%x %d"

func (n Notice) String() string { return fmt.Sprintf(noticeFormat, n.Tag, n.Spread.Milliseconds()) }

// ParseNotice is the reverse of String. It ignores anything that follows.
func ParseNotice(text string) (n Notice, ok bool) {
	if text == "" {
		return n, false
	}
	var milliseconds uint32
	_, err := fmt.Sscanf(text, noticeFormat, &n.Tag, &milliseconds)
	n.Spread = time.Duration(milliseconds) * time.Millisecond
	return n, err == nil
}

// IsLoopback reports whether the host of a URL means this machine.
func IsLoopback(host string) bool {
	if strings.EqualFold(host, "localhost") {
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}
