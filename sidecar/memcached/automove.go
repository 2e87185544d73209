package memcached

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"
)

// When entries are deleted in bulk, memcached's "slab automove" frees pages by copying the
// entries that remain on them. In 1.6.18 each copy gets a new cas value, so a leftover that
// is copied would pass for a current entry. So automove is off while leftovers are cleared.

const (
	automoveOff     = "0"
	turnAutomoveOff = "slabs automove " + automoveOff + "\r\n"
	// savedAutomoveSeconds is how long a server remembers the mode that it had.
	savedAutomoveSeconds = 24 * 60 * 60
)

// withoutAutomove runs a job with automove off. The mode is saved on the server, so that
// if this proxy is killed, the one that takes up the job restores it.
func (s *server) withoutAutomove(l *link, job func() error) error {
	mode, err := s.automoveMode()
	if err != nil {
		return err
	}
	key := s.proxy.ownKeys + "automove"
	var pause call
	if mode != automoveOff {
		pause.addf("ms %s %d T%d\r\n%s\r\n", key, len(mode), savedAutomoveSeconds, mode)
	}
	savedReply := pause.addf("mg %s v\r\n", key)
	pause.addf(turnAutomoveOff)
	if err := l.do(&pause); err != nil {
		return err
	}
	saved, err := parseMeta(pause.reply(savedReply))
	if err != nil {
		return err
	}
	if mode == automoveOff && saved.found {
		mode = string(saved.value)
	}
	jobErr := job()
	_, err = l.ask("slabs automove %s\r\n", mode)
	return cmp.Or(jobErr, err)
}

// automoveMode asks on a connection of its own, since a link takes no reply of many lines.
func (s *server) automoveMode() (string, error) {
	conn, err := s.proxy.dial(s.addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(s.proxy.life, func() { conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(s.proxy.config.Timeout)) // if it fails, so does the write
	if _, err := io.WriteString(conn, "stats settings\r\n"); err != nil {
		return "", err
	}
	lines := bufio.NewScanner(conn)
	for lines.Scan() && strings.HasPrefix(lines.Text(), "STAT ") {
		mode, found := strings.CutPrefix(lines.Text(), "STAT slab_automove ")
		if found {
			return mode, nil
		}
	}
	return "", cmp.Or(lines.Err(), errors.New("its settings lack slab_automove"))
}
