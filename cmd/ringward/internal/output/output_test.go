package output

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTextNeverActsOnATerminal(t *testing.T) {
	const hostile = "é\x1b[2J\n\t\u009b\u202e\x7f\xff"
	assert.Equal(t, `é\x1b[2J\n\t\u009b\u202e\x7f\xff`, Escape(hostile))
	var out bytes.Buffer
	require.NoError(t, JSON(&out, hostile))
	assert.Equal(t, `"é\u001b[2J\n\t\u009b\u202e\u007f`, out.String()[:34])
}
