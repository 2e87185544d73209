package memcached

import (
	"bufio"
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// transcribe parses an input that arrives in pieces. It returns what goes to the servers,
// with the proxy's own replies in brackets, and "." if the connection is closed.
func transcribe(input []byte, pieceSize int) string {
	p := parser{ownKeys: ownKeysOf("cache")}
	var out []byte
	for used, arrived := 0, 0; !p.ended; {
		size := p.parse(input[used:arrived])
		used += size
		for _, c := range p.commands {
			if c.verb != 0 {
				out = c.appendTo(out, 0)
			}
			if c.ownReply != "" && !c.noreply {
				out = fmt.Appendf(out, "[%s]", c.ownReply)
			}
		}
		p.commands = nil
		if size == 0 && arrived == len(input) {
			break
		}
		arrived = min(arrived+pieceSize, len(input))
	}
	if p.ended {
		out = append(out, '.')
	}
	return string(out)
}

func own(reply string) string { return "[" + reply + "]" }

var longKey = strings.Repeat("k", maxKey+1)

var requests = map[string]string{
	"get a  b \r\ngets c\n":                        "get a\r\nget b\r\ngets c\r\n",
	"get quit noreply\r\n":                         "get quit\r\nget noreply\r\n",
	"set a 1 -1 8 noreply\r\ndelete b\r\n":         "set a 1 -1 8\r\ndelete b\r\n",
	"add a 007 +5 0\r\n\r\n":                       "add a 7 5 0\r\n\r\n",
	"cas a 0 0 1 18446744073709551615\r\nx\r\n":    "cas a 0 0 1 18446744073709551615\r\nx\r\n",
	"incr a 1 noreply\r\ndecr a 2\r\ntouch a -1\n": "incr a 1\r\ndecr a 2\r\ntouch a -1\r\n",
	"delete a 0 noreply\r\ndelete noreply\r\n":     "delete a\r\ndelete noreply\r\n",
	"version\r\nquit\r\nget a\r\n":                 own(replyVersion) + ".",
	"set a 0 0 5\r\nab":                            "",

	"flush_all\r\n\r\nget\r\nget a\r\n":   own(replyUnknown) + own(replyUnknown) + own(replyUnknown) + "get a\r\n",
	"incr a -1\r\ntouch a b\r\n":          own(replyBadDelta) + own(replyBadTime),
	"delete a b\r\nincr a b noreply\r\n":  own(replyBadLine),
	"get a b\rflush_all\r\nget \x00\r\n":  own(replyBadLine) + own(replyBadLine),
	"get a " + longKey + "\r\n":           own(replyBadLine),
	"get ringward:proxy:cache:record\r\n": own(replyReserved),
	"set a 3519330281 0 1\r\nx\r\n":       own(replyReserved),

	// None of these values may be run as a command.
	"set " + longKey + " 0 0 8\r\ndelete b\r\nget a\r\n": own(replyBadLine) + "get a\r\n",
	"set a b 0 0 8\r\ndelete b\r\n":                      own(replyBadLine) + ".",
	"set a 4294967296 0 8\r\ndelete b\r\n":               own(replyBadLine) + ".",
	"set a 0 0 -1\r\ndelete b\r\n":                       own(replyBadLine) + ".",
	"set a 0 0 1\r\nxy\r\ndelete b\r\n":                  own(replyBadChunk) + ".",
	"SET a 0 0 8\r\ndelete b\r\n":                        own(replyUnknown) + ".",
	"ms a 8\r\ndelete b\r\n":                             own(replyUnknown) + ".",
	"\x80\x01\r\ndelete b\r\n":                           own(replyUnknown) + ".",
	"set a 0 0 33554433\r\ndelete b\r\n":                 "delete a\r\n" + own(replyTooLarge),
}

func TestRequests(t *testing.T) {
	for input, want := range requests {
		assert.Equal(t, want, transcribe([]byte(input), len(input)), "%q", input)
	}
}

func TestLimits(t *testing.T) {
	get := func(keys int) []byte { return []byte("get" + strings.Repeat(" k", keys) + "\r\n") }
	assert.Equal(t, maxKeys, strings.Count(transcribe(get(maxKeys), inputSize), "get k\r\n"))
	assert.Equal(t, own(replyManyKeys), transcribe(get(maxKeys+1), inputSize))
	assert.Equal(t, own(replyLongLine)+".", transcribe(bytes.Repeat([]byte("k"), maxLine), inputSize))
}

// FuzzParser checks that pieces do not matter, and that the servers get only
// commands that read back as themselves.
func FuzzParser(f *testing.F) {
	for input := range requests {
		f.Add([]byte(input))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		require.Equal(t, transcribe(input, len(input)), transcribe(input, 1))

		p := parser{ownKeys: ownKeysOf("cache")}
		p.parse(input)
		for _, c := range p.commands {
			if c.verb == 0 {
				continue
			}
			require.False(t, bytes.ContainsAny(c.key, " \r\n\x00"), "key %q", c.key)
			sent := c.appendTo(nil, 0)
			again := parser{ownKeys: p.ownKeys}
			require.Equal(t, len(sent), again.parse(sent))
			c.noreply, c.ownReply, c.endsGet = false, "", c.verb.reads()
			require.Equal(t, []command{c}, again.commands)
		}
	})
}

func TestValuesAreFramedByTheirLength(t *testing.T) {
	const hit = "VALUE k 5 7 12\r\n\r\nEND\r\n\r\nEND\r\n"
	reply, err := appendReply(nil, bufio.NewReader(strings.NewReader(hit+"STORED\r\n")))
	require.NoError(t, err)
	assert.Equal(t, hit, string(reply))
	assert.Equal(t, "VALUE k 5 7 13\r\n\r\nEND\r\n\r\n", string(appendValue(nil, reply, true, 1)))

	for _, broken := range []string{"VALUE k 0 1\r\nxy\r\nEND\r\n", "VALUE k\r\n", "VA 4000000000\r\n", "VA 5\r\nx"} {
		_, err := appendReply(nil, bufio.NewReader(strings.NewReader(broken)))
		assert.Error(t, err, "%q", broken)
	}
}

func TestAPlaceholderIsAMiss(t *testing.T) {
	reply := fmt.Appendf(nil, "VALUE k %d 0\r\n\r\nEND\r\n", uint32(placeholderFlags))
	assert.Empty(t, appendValue(nil, reply, false, 0))
}

func TestRecordFormats(t *testing.T) {
	stored := func(text string) []byte { return fmt.Appendf(nil, "VA %d c90\r\n%s\r\n", len(text), text) }
	rec, err := decodeRecord(stored(`{"format":1,"uid":"u","takeover":2,"epoch":9,"previous":8,"gains":[{"since":4,"until":5,"below":70},{"since":8,"until":9}]}`))
	require.NoError(t, err)
	assert.Equal(t, record{Format: 1, UID: "u", Takeover: 2, Epoch: 9, Previous: 8, Gains: []gain{{4, 5, 70}, {8, 9, 90}}, cas: 90}, rec)

	_, err = decodeRecord(stored(`{"format":2}`))
	assert.ErrorContains(t, err, "format 2")
	_, err = decodeRecord([]byte(replyUnknown))
	assert.ErrorContains(t, err, "memcached 1.6")
}

func TestTheOldestGainsBecomeOneThatCoversBoth(t *testing.T) {
	var rec record
	for i := range uint64(mostGains + 1) {
		rec = rec.withGain(gain{Since: i + 1, Until: i + 2, Below: 100 + i})
	}
	assert.Len(t, rec.Gains, mostGains)
	assert.Equal(t, gain{Since: 1, Until: 3, Below: 101}, rec.Gains[0])
}
