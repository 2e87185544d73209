package load

const MaxReporters = maxReporters

// LimitHistory stands in for maxHistoryBytes.
func (l *Ledger) LimitHistory(bytes int) { l.inEtcd.history.limit = bytes }

// Bytes is the memory that the reports are counted to take.
func (l *Ledger) Bytes() int {
	l.memory.mu.Lock()
	defer l.memory.mu.Unlock()
	return l.memory.bytes
}
