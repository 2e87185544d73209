package memcached

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
)

// largestItem is the highest item size that memcached can be given.
const largestItem = 1 << 30

var errRefused = errors.New("the server refused a command")

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// nextWord splits off the first word. As for memcached, only spaces divide words.
func nextWord(text []byte) (word, rest []byte) {
	for len(text) > 0 && text[0] == ' ' {
		text = text[1:]
	}
	end := bytes.IndexByte(text, ' ')
	if end < 0 {
		return text, nil
	}
	return text[:end], text[end:]
}

// lastWord splits off the last word of a server's line, and the space before it.
func lastWord(line []byte) (rest, word []byte) {
	space := bytes.LastIndexByte(line, ' ')
	return line[:max(space, 0)], line[space+1:]
}

// withoutEnding returns a line without its LF or CRLF.
func withoutEnding(line []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
}

// appendReply reads the reply to one command. A get has one key, so a value is followed by END.
func appendReply(to []byte, from *bufio.Reader) ([]byte, error) {
	line, err := from.ReadSlice('\n')
	if err != nil {
		return to, err
	}
	to = append(to, line...)
	var sizeText []byte
	var ending string
	switch {
	case hasPrefix(line, "VALUE "): // VALUE key flags size [cas]
		_, rest := nextWord(withoutEnding(line[len("VALUE "):]))
		_, rest = nextWord(rest)
		sizeText, _ = nextWord(rest)
		ending = "\r\nEND\r\n"
	case hasPrefix(line, "VA "): // VA size flags...
		sizeText, _ = nextWord(withoutEnding(line[len("VA "):]))
		ending = "\r\n"
	default:
		return to, nil
	}
	size, err := strconv.ParseUint(string(sizeText), 10, 32)
	if err != nil || size > largestItem {
		return to, fmt.Errorf("it sent %.80q", line)
	}
	start, length := len(to), int(size)+len(ending)
	to = slices.Grow(to, length)[:start+length]
	if _, err := io.ReadFull(from, to[start:]); err != nil {
		return to, err
	}
	if !hasPrefix(to[start+int(size):], ending) {
		return to, fmt.Errorf("it sent a value that is not %d bytes long", size)
	}
	return to, nil
}

// item is the reply to a meta command. It has the fields that were asked for.
type item struct {
	// found says that the key was there, or that the command was carried out.
	found bool
	value []byte
	flags uint64
	cas   uint64
	// secondsLeft is -1 for an entry that never expires.
	secondsLeft int64
}

func (it item) isPlaceholder() bool { return it.found && it.flags == placeholderFlags }

func (it item) isEntry() bool { return it.found && it.flags != placeholderFlags }

func parseMeta(reply []byte) (item, error) {
	line, data, _ := bytes.Cut(reply, []byte("\r\n"))
	code, fields := nextWord(line)
	switch string(code) {
	case "EN", "NF", "NS", "EX":
		return item{}, nil
	case "HD", "VA":
	default:
		return item{}, fmt.Errorf("%w: %.80q", errRefused, line)
	}
	it := item{found: true, value: bytes.TrimSuffix(data, []byte("\r\n"))}
	for field := range bytes.FieldsSeq(fields) {
		var err error
		switch field[0] {
		case 'f':
			it.flags, err = strconv.ParseUint(string(field[1:]), 10, 64)
		case 'c':
			it.cas, err = strconv.ParseUint(string(field[1:]), 10, 64)
		case 't':
			it.secondsLeft, err = strconv.ParseInt(string(field[1:]), 10, 64)
		}
		if err != nil {
			return item{}, fmt.Errorf("the server answered %.80q", line)
		}
	}
	return it, nil
}

// appendValue adds the entry in a server's reply to a get or gets, without the END behind it.
func appendValue(out, reply []byte, withCas bool, casMask uint64) []byte {
	reply = reply[:len(reply)-len("END\r\n")]
	lineEnd := bytes.IndexByte(reply, '\n') - 1
	line := reply[:lineEnd]
	var casText []byte
	if withCas {
		line, casText = lastWord(line)
	}
	upToFlags, _ := lastWord(line)
	_, flags := lastWord(upToFlags)
	if string(flags) == placeholderFlagsText {
		return out
	}
	if !withCas {
		return append(out, reply...)
	}
	cas, _ := strconv.ParseUint(string(casText), 10, 64) // zero matches no entry
	out = append(append(out, line...), ' ')
	out = strconv.AppendUint(out, cas^casMask, 10)
	return append(out, reply[lineEnd:]...)
}
