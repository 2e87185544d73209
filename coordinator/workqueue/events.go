package workqueue

import (
	"context"
	"io"
	"slices"
	"time"
)

const (
	// longEvent is the size above which an event of a watch is sent in pieces.
	longEvent  = 1 << 20
	eventPiece = 256 << 10
	// maxPieceTurn ends the turn of a piece that waits for its reader, and so uses no processor.
	maxPieceTurn = 2 * time.Millisecond
)

// SendEvent writes an event of a watch. Long ones take turns piece by piece. Otherwise
// each watcher that reads quickly would keep a processor busy, and renewals would
// wait behind them all. Priority does not count, so that no stream falls silent.
func (l *Limiter) SendEvent(ctx context.Context, w io.Writer, event []byte) error {
	if len(event) <= longEvent {
		_, err := w.Write(event)
		return err
	}
	for piece := range slices.Chunk(event, eventPiece) {
		if err := l.sendPiece(ctx, w, piece); err != nil {
			return err
		}
	}
	return nil
}

func (l *Limiter) sendPiece(ctx context.Context, w io.Writer, piece []byte) error {
	// An event that has begun ends only by a failed write.
	turn, err := l.events.Enter(context.WithoutCancel(ctx), Reader)
	if err != nil {
		return err
	}
	defer turn.Release()
	defer time.AfterFunc(maxPieceTurn, turn.Release).Stop()
	_, err = w.Write(piece)
	return err
}
