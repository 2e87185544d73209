package load

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

func TestAPlanIsRecalledOnlyForItsOwnBatchAndEpoch(t *testing.T) {
	r, err := ring.New("r", "uid", ring.Defaults(), time.Now())
	require.NoError(t, err)
	later, err := r.Next(r.Draft(time.Now()))
	require.NoError(t, err)
	planned := change.Batch{Leave: []string{"n1"}}
	pinned := &transition.PinnedLoad{}
	var plans Plans
	plans.Remember(r, planned, "", pinned)

	confirmed := planned
	confirmed.IfEpoch = r.Epoch()
	confirmed.Reason = "its disk is gone"
	confirmed.Force = true
	confirmed.AcceptDigest = "digest"
	assert.Same(t, pinned, plans.Recall(r, confirmed, "operator"))

	assert.Nil(t, plans.Recall(r, change.Batch{Leave: []string{"n2"}}, "operator"))
	assert.Nil(t, plans.Recall(r, planned, transition.Coordinator))
	assert.Nil(t, plans.Recall(later, planned, "operator"))

	plans.Remember(later, planned, "", pinned)
	assert.Nil(t, plans.Recall(r, planned, "operator"), "a plan of a past epoch is forgotten")
}
