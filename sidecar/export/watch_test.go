package export

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/client"
)

func TestAnEditIsNotMendedFromARingThatMayBeStale(t *testing.T) {
	w := watcher{exporter: newExporter(Config{}), triedEpoch: 7, exportedEpoch: 7, triedAt: time.Now().Add(-time.Hour)}
	assert.True(t, w.isDue(client.Status{Epoch: 7, Connected: true}))
	assert.False(t, w.isDue(client.Status{Epoch: 7}))
	w.exportedEpoch = 6
	assert.True(t, w.isDue(client.Status{Epoch: 7}), "an export that failed is tried again during an outage")
}
