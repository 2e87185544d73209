package ringstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	memberEvery   = 500 * time.Millisecond
	memberTimeout = time.Second
)

var errMembers = errors.New("an etcd member stopped answering")

// member is a connection to one member of an external etcd. The client spreads
// calls over all that accept connections, so one that is paused or cut off from
// the others would swallow its share of them unless it were left out.
type member struct {
	endpoint string
	conn     *grpc.ClientConn
}

// lineup lasts until a member is left out.
type lineup struct {
	life context.Context
	end  context.CancelFunc
}

func newLineup() *lineup {
	life, end := context.WithCancel(context.Background())
	return &lineup{life, end}
}

// dial returns once some member answers and allows what the config asks for, or says why not.
func (s *Store) dial(ctx context.Context, config Config) error {
	if err := s.dialMembers(ctx, config); err != nil || !config.Compact {
		return err
	}
	return s.checkMayCompact(ctx)
}

func (s *Store) dialMembers(ctx context.Context, config Config) (err error) {
	if (config.Username == "") != (config.Password == "") {
		return errors.New("give both a user and a password, or neither")
	}
	// gRPC would wait up to two minutes before it noticed the end of an outage.
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: patience}
	reconnect.Backoff.BaseDelay, reconnect.Backoff.MaxDelay = 100*time.Millisecond, time.Second
	settings := clientv3.Config{
		Endpoints: config.Endpoints, TLS: config.TLS,
		DialTimeout: patience, DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(reconnect)}, Logger: zap.NewNop(),
	}
	if s.etcd, err = clientv3.New(settings); err != nil {
		return err
	}
	// This comes before logging in, which would hide why a connection fails.
	if err := s.awaitMembers(ctx, config.Endpoints); err != nil || config.Username == "" {
		return err
	}
	s.closeMembers()
	s.login, settings.Username, settings.Password = s.etcd, config.Username, config.Password
	settings.Endpoints = s.login.Endpoints()
	if s.etcd, err = clientv3.New(settings); err != nil {
		return err
	}
	// The client would send its old token along when it logs in again, for which
	// etcd 3.4 refuses it, for ever.
	s.etcd.Auth = s.login.Auth
	return s.awaitMembers(ctx, config.Endpoints)
}

func (s *Store) closeMembers() {
	for _, m := range s.members {
		_ = m.conn.Close()
	}
	s.members = nil
}

func (s *Store) awaitMembers(ctx context.Context, endpoints []string) (err error) {
	for _, endpoint := range endpoints {
		conn, err := s.etcd.Dial(endpoint)
		if err != nil {
			return err
		}
		s.members = append(s.members, member{endpoint, conn})
	}
	deadline := time.Now().Add(patience)
	for range every(ctx, probeEvery) {
		if err = s.chooseMembers(ctx); err == nil {
			return s.checkVersion(ctx)
		} else if time.Now().After(deadline) {
			return err
		}
	}
	return ctx.Err()
}

// checkVersion refuses an etcd older than those that are tested; before 3.3 it
// would ignore nested transactions. One that does not tell its version is trusted.
func (s *Store) checkVersion(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, _ := etcdserverpb.NewMaintenanceClient(s.etcd.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{})
	for _, old := range []string{"3.0.", "3.1.", "3.2.", "3.3."} {
		if strings.HasPrefix(reply.GetVersion(), old) {
			return fmt.Errorf("it has version %s, and Ringward needs 3.4 or later", reply.GetVersion())
		}
	}
	return nil
}

// chooseMembers has the client use only members that are part of a quorum, or
// all if none is.
func (s *Store) chooseMembers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	errs := make([]error, len(s.members))
	var asking sync.WaitGroup
	for i, m := range s.members {
		asking.Go(func() {
			_, err := etcdserverpb.NewKVClient(m.conn).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(s.prefix + formatKey)})
			// A member that refuses the user has answered. It is for other calls to say so.
			if status.Code(err) != codes.OK && !refusesUser(rpctypes.Error(err)) {
				errs[i] = fmt.Errorf("%s: %s", m.endpoint, status.Convert(err).Message())
			}
		})
	}
	asking.Wait()
	var chosen []string
	none := !slices.Contains(errs, nil)
	for i, m := range s.members {
		if errs[i] == nil || none {
			chosen = append(chosen, m.endpoint)
		}
	}
	if before := s.etcd.Endpoints(); !slices.Equal(before, chosen) {
		if s.etcd.SetEndpoints(chosen...); s.login != nil {
			s.login.SetEndpoints(chosen...)
		}
		if slices.ContainsFunc(before, func(endpoint string) bool { return !slices.Contains(chosen, endpoint) }) {
			s.log.Warn("leaving out etcd members that do not answer", "error", errors.Join(errs...))
			s.restartWatch(errMembers)
			s.renewals.reset()
			s.lineup.Swap(newLineup()).end()
		}
	}
	if none {
		return errors.Join(errs...)
	}
	return nil
}

func refusesUser(err error) bool {
	return slices.ContainsFunc([]error{
		rpctypes.ErrUserEmpty, rpctypes.ErrPermissionDenied, rpctypes.ErrAuthFailed, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision,
	}, func(refusal error) bool { return errors.Is(err, refusal) })
}
