package memcached

import (
	"bytes"
	"context"
	"strconv"
	"time"
)

// A gate counts the writes that run on a server for keys that it is about to lose.
//
// Without it, an incr could reach the old owner just after the record has moved on to
// cutover. Nobody could tell whether the entry was moved with or without it. So in
// transfer, a proxy first raises the count and sees that the record still has its epoch.
// It lowers the count behind its writes. Moves wait until the count is zero.
//
// A proxy that was killed leaves the count raised. So after a while, the gate is closed
// by force: it gets a value that is no number. A proxy that was only slow then fails
// to lower the count, and so knows that its writes may have come too late.

// gateSeconds is how long a gate stays on its server.
const gateSeconds = 24 * 60 * 60

func (p *Proxy) gateKey(epoch uint64) string {
	return p.ownKeys + "gate:" + strconv.FormatUint(epoch, 10)
}

// enterGate raises the count. If it succeeds, the next call must end with leaveGate.
func (p *Proxy) enterGate(st *state) error {
	var enter call
	enter.addf("ma %s N%d J1\r\n", p.gateKey(st.record.Epoch), gateSeconds)
	if err := st.link.do(&enter); err != nil {
		return err
	}
	if !st.stillHeldAfter(&enter) {
		var leave call
		p.leaveGate(st, &leave)
		_ = st.link.do(&leave) // if it fails, the gate is closed by force
		return errOutdated
	}
	_, err := parseMeta(enter.reply(0))
	return err
}

// leaveGate adds the command that lowers the count.
func (p *Proxy) leaveGate(st *state, c *call) { c.addf("ma %s MD\r\n", p.gateKey(st.record.Epoch)) }

// leftGateInTime reports whether a call that ended with leaveGate ran before any move.
func leftGateInTime(c *call) bool { return bytes.HasPrefix(c.reply(c.count-1), []byte("HD")) }

// closeGate returns once no write of an epoch can run and be acknowledged. The
// server's record must have a later epoch.
func (p *Proxy) closeGate(ctx context.Context, l *link, epoch uint64) error {
	key := p.gateKey(epoch)
	deadline := time.Now().Add(p.config.Timeout / 4)
	for time.Now().Before(deadline) {
		reply, err := l.ask("mg %s v\r\n", key)
		if err != nil {
			return err
		}
		gate, err := parseMeta(reply)
		if err != nil {
			return err
		}
		// memcached pads a number that has become shorter with spaces.
		writers, _ := strconv.ParseUint(string(bytes.TrimSpace(gate.value)), 10, 64)
		if writers == 0 { // also if the gate is missing or closed
			return nil
		}
		if !sleep(ctx, time.Millisecond) {
			return ctx.Err()
		}
	}
	_, err := l.ask("ms %s 6 T%d\r\nclosed\r\n", key, gateSeconds)
	return err
}
