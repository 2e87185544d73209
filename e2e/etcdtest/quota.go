package etcdtest

import (
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Cure takes the way out of a full quota that docs/cluster.md gives. It returns
// the last instant at which the alarm still stood.
func (m *Member) Cure(etcd *clientv3.Client) time.Time {
	m.t.Helper()
	ctx := m.t.Context()
	status, err := etcd.Status(ctx, m.URL)
	require.NoError(m.t, err)
	_, err = etcd.Compact(ctx, status.Header.Revision, clientv3.WithCompactPhysical())
	require.NoError(m.t, err)
	_, err = etcd.Defragment(ctx, m.URL)
	require.NoError(m.t, err)
	cured := time.Now()
	_, err = etcd.AlarmDisarm(ctx, &clientv3.AlarmMember{})
	require.NoError(m.t, err)
	return cured
}
