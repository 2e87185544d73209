package memcached

import (
	"bytes"
	"strconv"
)

// The limits on a request.
const (
	maxKey   = 250
	maxLine  = 1 << 20
	maxKeys  = 1 << 16
	maxValue = 32 << 20
)

// The replies that the proxy gives by itself. Most have memcached's words.
const (
	replyUnknown  = "ERROR\r\n"
	replyBadLine  = "CLIENT_ERROR bad command line format\r\n"
	replyBadChunk = "CLIENT_ERROR bad data chunk\r\n"
	replyBadDelta = "CLIENT_ERROR invalid numeric delta argument\r\n"
	replyBadTime  = "CLIENT_ERROR invalid exptime argument\r\n"
	replyLongLine = "CLIENT_ERROR line is longer than 1 MiB\r\n"
	replyManyKeys = "CLIENT_ERROR more than 65536 keys\r\n"
	replyReserved = "CLIENT_ERROR key or flags are reserved for the proxy\r\n"
	replySlow     = "CLIENT_ERROR timed out waiting for the rest of the request\r\n"
	replyTooLarge = "SERVER_ERROR object too large for cache\r\n"
	replyVersion  = "VERSION 1.6.0-ringward\r\n"
)

// verb is a command's name. The zero verb is for a request that reaches no server.
type verb uint8

const (
	verbGet verb = iota + 1
	verbGets
	verbSet
	verbAdd
	verbReplace
	verbAppend
	verbPrepend
	verbCas
	verbIncr
	verbDecr
	verbTouch
	verbDelete
)

var verbNames = [...]string{"", "get", "gets", "set", "add", "replace", "append", "prepend", "cas", "incr", "decr", "touch", "delete"}

func verbNamed(name []byte) verb {
	for v, known := range verbNames {
		if string(name) == known {
			return verb(v)
		}
	}
	return 0
}

func (v verb) reads() bool { return v == verbGet || v == verbGets }

func (v verb) hasData() bool { return verbSet <= v && v <= verbCas }

// canRunTwice reports whether running a command again leaves the entry as running it once does.
func (v verb) canRunTwice() bool {
	return v.reads() || v == verbSet || v == verbTouch || v == verbDelete
}

// command is a request for one key. A get of several keys is several commands.
// Its slices point into the client's input.
type command struct {
	verb    verb
	noreply bool
	// endsGet marks the last key of a get.
	endsGet bool
	flags   uint32
	// expiry is the low 32 bits of what the client gave, which is how memcached reads it.
	expiry int32
	// number is the cas value, or the amount of an incr or decr.
	number uint64
	key    []byte
	// data has its CRLF.
	data []byte
	// ownReply, if set, is what the client is told.
	ownReply string
}

// appendTo writes the command for a server. Only checked fields are written, and never
// the client's own line, so the server cannot read it differently. It always asks for a
// reply, since the replies of a shared connection are told apart by counting.
func (c *command) appendTo(out []byte, casMask uint64) []byte {
	out = append(append(append(out, verbNames[c.verb]...), ' '), c.key...)
	switch {
	case c.verb.hasData():
		out = strconv.AppendUint(append(out, ' '), uint64(c.flags), 10)
		out = strconv.AppendInt(append(out, ' '), int64(c.expiry), 10)
		out = strconv.AppendInt(append(out, ' '), int64(len(c.data)-len("\r\n")), 10)
		if c.verb == verbCas {
			out = strconv.AppendUint(append(out, ' '), c.number^casMask, 10)
		}
	case c.verb == verbIncr || c.verb == verbDecr:
		out = strconv.AppendUint(append(out, ' '), c.number, 10)
	case c.verb == verbTouch:
		out = strconv.AppendInt(append(out, ' '), int64(c.expiry), 10)
	}
	return append(append(out, "\r\n"...), c.data...)
}

// isKey reports whether memcached would read a text as one key. Like memcached and
// twemproxy, it lets other control characters pass.
func isKey(key []byte) bool {
	for _, b := range key {
		switch b {
		case ' ', '\r', '\n', 0:
			return false
		}
	}
	return len(key) > 0 && len(key) <= maxKey
}

// parser turns a client's input into commands.
type parser struct {
	// ownKeys is the prefix of the keys that clients may not use.
	ownKeys  string
	commands []command
	// skip is how many bytes of a refused value are still to come.
	skip int
	// ended says that the connection must be closed once the commands are answered.
	ended bool
}

// parse takes whole requests from the input, until it has a window of commands.
// It returns how many bytes it has used.
func (p *parser) parse(input []byte) (used int) {
	for !p.ended && len(p.commands) < windowSize {
		size := min(p.skip, len(input)-used)
		p.skip -= size
		if size == 0 {
			size = p.parseRequest(input[used:])
		}
		if size == 0 {
			break
		}
		used += size
	}
	return used
}

func (p *parser) reply(text string) { p.commands = append(p.commands, command{ownReply: text}) }

// replyAndEnd is for when nobody can tell where the next request starts. To go on
// could take a value for a command.
func (p *parser) replyAndEnd(text string) {
	p.reply(text)
	p.ended = true
}

// parseRequest returns the size of the first request, or zero if it is not whole yet.
func (p *parser) parseRequest(input []byte) int {
	const binaryMagic = 0x80
	if len(input) > 0 && input[0] == binaryMagic {
		p.replyAndEnd(replyUnknown)
		return 0
	}
	size := bytes.IndexByte(input[:min(len(input), maxLine)], '\n') + 1
	if size == 0 {
		if len(input) >= maxLine {
			p.replyAndEnd(replyLongLine)
		}
		return 0
	}
	name, rest := nextWord(withoutEnding(input[:size]))
	v := verbNamed(name)
	switch {
	case v.reads():
		p.parseGet(v, rest)
	case v.hasData():
		return p.parseStorage(v, rest, input, size)
	case v != 0:
		p.parseUpdate(v, rest)
	case string(name) == "version":
		p.reply(replyVersion)
	case string(name) == "quit":
		p.ended = true
	case string(name) == "ms" || verbNamed(bytes.ToLower(name)).hasData(): // a value follows
		p.replyAndEnd(replyUnknown)
	default:
		p.reply(replyUnknown)
	}
	return size
}

// refusalOf returns the reply to a key that cannot be used, or "".
func (p *parser) refusalOf(key []byte) string {
	switch {
	case !isKey(key):
		return replyBadLine
	case hasPrefix(key, p.ownKeys):
		return replyReserved
	}
	return ""
}

func (p *parser) parseGet(v verb, keys []byte) {
	first := len(p.commands)
	for {
		var key []byte
		key, keys = nextWord(keys)
		if len(key) == 0 {
			break
		}
		refusal := p.refusalOf(key)
		if len(p.commands)-first == maxKeys {
			refusal = replyManyKeys
		}
		if refusal != "" {
			p.commands = p.commands[:first]
			p.reply(refusal)
			return
		}
		p.commands = append(p.commands, command{verb: v, key: key})
	}
	if len(p.commands) == first {
		p.reply(replyUnknown)
		return
	}
	p.commands[len(p.commands)-1].endsGet = true
}

// parseNoreply reads the end of a line, which is either empty or "noreply".
func parseNoreply(rest []byte) (noreply, ok bool) {
	word, rest := nextWord(rest)
	extra, _ := nextWord(rest)
	noreply = string(word) == "noreply"
	return noreply, (noreply || len(word) == 0) && len(extra) == 0
}

// parseUpdate reads an incr, decr, touch or delete.
func (p *parser) parseUpdate(v verb, rest []byte) {
	key, afterKey := nextWord(rest)
	argument, rest := nextWord(afterKey)
	if v == verbDelete && string(argument) != "0" { // old clients send a time of 0
		rest = afterKey
	}
	noreply, endsWell := parseNoreply(rest)
	c := command{verb: v, key: key, noreply: noreply}
	refusal := p.refusalOf(key)
	switch {
	case refusal != "":
	case !endsWell:
		refusal = replyBadLine
	case v == verbTouch:
		expiry, err := strconv.ParseInt(string(argument), 10, 64)
		c.expiry = int32(expiry)
		if err != nil {
			refusal = replyBadTime
		}
	case v != verbDelete:
		var err error
		c.number, err = strconv.ParseUint(string(argument), 10, 64)
		if err != nil {
			refusal = replyBadDelta
		}
	}
	if refusal != "" {
		c = command{ownReply: refusal, noreply: noreply}
	}
	p.commands = append(p.commands, c)
}

// parseStorageLine reads: key flags expiry size [cas] [noreply].
func parseStorageLine(v verb, rest []byte) (c command, size int, ok bool) {
	c.verb = v
	c.key, rest = nextWord(rest)
	word, rest := nextWord(rest)
	flags, flagsErr := strconv.ParseUint(string(word), 10, 32)
	word, rest = nextWord(rest)
	expiry, expiryErr := strconv.ParseInt(string(word), 10, 64)
	word, rest = nextWord(rest)
	length, lengthErr := strconv.ParseUint(string(word), 10, 30)
	var casErr error
	if v == verbCas {
		word, rest = nextWord(rest)
		c.number, casErr = strconv.ParseUint(string(word), 10, 64)
	}
	c.flags, c.expiry = uint32(flags), int32(expiry)
	c.noreply, ok = parseNoreply(rest)
	hasNumbers := flagsErr == nil && expiryErr == nil && lengthErr == nil && casErr == nil
	return c, int(length), ok && hasNumbers
}

// parseStorage reads a command that has a value. The value starts at lineSize in the input.
func (p *parser) parseStorage(v verb, rest, input []byte, lineSize int) int {
	c, valueSize, ok := parseStorageLine(v, rest)
	if !ok {
		p.replyAndEnd(replyBadLine)
		return lineSize
	}
	dataSize := valueSize + len("\r\n")
	refused := command{ownReply: p.refusalOf(c.key), noreply: c.noreply}
	switch {
	case refused.ownReply != "":
	case c.flags == placeholderFlags:
		refused.ownReply = replyReserved
	case valueSize > maxValue:
		refused.ownReply = replyTooLarge
		if v == verbSet { // as memcached does, so that the older value is not served
			refused.verb, refused.key = verbDelete, c.key
		}
	}
	if refused.ownReply != "" {
		p.commands = append(p.commands, refused)
		p.skip = dataSize
		return lineSize
	}
	if len(input) < lineSize+dataSize {
		return 0
	}
	c.data = input[lineSize : lineSize+dataSize]
	if string(c.data[valueSize:]) == "\r\n" {
		p.commands = append(p.commands, c)
	} else {
		p.replyAndEnd(replyBadChunk)
	}
	return lineSize + dataSize
}
