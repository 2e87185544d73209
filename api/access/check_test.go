package access

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/ring/change"
)

func TestTheRoleNodeIsEnoughForAHealthCheck(t *testing.T) {
	mark := change.Batch{Update: []change.Member{{ID: "a", Fields: change.Fields{Up: new(false)}}}, Check: true, Reason: "health check"}
	assert.NoError(t, (&Credential{Role: Node}).CheckBatch(mark))
}
