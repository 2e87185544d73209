package memcached

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// mostListed bounds the memory for one listing. A server with more is listed again.
const mostListed = 1 << 20

// errCrawlerBusy means that the server is being listed by somebody else.
var errCrawlerBusy = errors.New("its LRU crawler is busy")

// listed is an entry as a server lists it.
type listed struct {
	key  string
	cas  uint64
	size int
}

// list returns those of a server's entries that are wanted, and whether that is all of them.
// It reads at full speed, since the server's crawler can do nothing else meanwhile.
func (s *server) list(ctx context.Context, wanted func(listed) bool) (entries []listed, isAll bool, err error) {
	conn, err := s.proxy.dial(s.addr)
	if err != nil {
		return nil, false, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	// Walking the hash table misses no entry. Walking the LRUs, as "all" does, misses busy ones.
	if _, err := io.WriteString(conn, "lru_crawler metadump hash\r\n"); err != nil {
		return nil, false, err
	}
	lines := bufio.NewReaderSize(conn, 64<<10)
	for len(entries) < mostListed {
		if lines.Buffered() < 4<<10 { // the next line may not be whole
			_ = conn.SetReadDeadline(time.Now().Add(10 * s.proxy.config.Timeout))
		}
		rawLine, err := lines.ReadSlice('\n')
		if err != nil {
			return nil, false, err
		}
		line := string(withoutEnding(rawLine))
		switch {
		case line == "END":
			return entries, true, nil
		case strings.HasPrefix(line, "BUSY"):
			return nil, false, errCrawlerBusy
		}
		entry, err := parseListed(line)
		if err != nil {
			return nil, false, err
		}
		// A key that a binary client stored may hold a line break. No client of the proxy can ask for it.
		isClientKey := isKey([]byte(entry.key)) && !strings.HasPrefix(entry.key, s.proxy.ownKeys)
		if isClientKey && wanted(entry) {
			entry.key = strings.Clone(entry.key) // lets go of the line
			entries = append(entries, entry)
		}
	}
	return entries, false, nil
}

// parseListed reads a line such as "key=a%3Ab exp=-1 la=17 cas=2 fetch=no cls=1 size=63".
func parseListed(line string) (entry listed, err error) {
	for field := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(field, "=")
		switch name {
		case "key":
			entry.key, err = url.PathUnescape(value)
		case "cas":
			entry.cas, err = strconv.ParseUint(value, 10, 64)
		case "size":
			entry.size, err = strconv.Atoi(value)
		}
		if err != nil {
			break
		}
	}
	if err != nil || entry.key == "" {
		return listed{}, fmt.Errorf("lru_crawler metadump answered %.80q", line)
	}
	return entry, nil
}
