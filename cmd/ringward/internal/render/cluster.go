package render

import (
	"cmp"
	"io"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
)

// Cluster prints the verdict, a table of the coordinators, and their problems.
func Cluster(w io.Writer, cluster wire.Cluster) error {
	output.Line(w, "%s: %s", cluster.State, cluster.Verdict)
	output.BlankLine(w)
	t := output.NewTable(w, "PEER", "ROLE", "STATE", "URL", "VERSION", "CERTIFICATE UNTIL")
	for _, m := range cluster.Members {
		state := "down"
		if m.Leader {
			state = "leads"
		} else if m.Up {
			state = "up"
		}
		expires := "-"
		if !m.CertificateExpires.IsZero() {
			expires = m.CertificateExpires.Format(time.DateOnly)
		}
		t.Row(cmp.Or(m.Peer, "-"), cmp.Or(string(m.Role), "-"), state, cmp.Or(m.URL, "-"), cmp.Or(m.Version, "-"), expires)
	}
	if err := t.Flush(); err != nil {
		return err
	}
	for _, m := range cluster.Members {
		if m.Problem != "" {
			output.BlankLine(w)
			output.Line(w, "%s: %s", m.Peer, m.Problem)
		}
	}
	return nil
}
