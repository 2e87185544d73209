package ringstore

import "context"

// LimitHistory stands in for maxLoadHistory.
func (l *Loads) LimitHistory(bytes int) { l.history.limit = bytes }

// EtcdRevision counts all writes.
func (l *Loads) EtcdRevision(ctx context.Context) (int64, error) {
	found, err := l.s.get(ctx, formatKey)
	if err != nil {
		return 0, err
	}
	return found.Header.Revision, nil
}

// CompactEtcd does as etcd's owner would.
func (l *Loads) CompactEtcd(ctx context.Context, revision int64) error {
	_, err := l.s.etcd.Compact(ctx, revision)
	return err
}

// Bytes is the memory that reports are counted to take.
func (l *Loads) Bytes() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bytes
}
