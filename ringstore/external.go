package ringstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// maxPrefix keeps the keys of the largest transaction within one request.
const maxPrefix = 100

// connect makes the store one on an external etcd. It returns once some member
// answers and allows what the config asks for.
func (s *Store) connect(ctx context.Context, config Config) error {
	s.prefix = strings.TrimSuffix(cmp.Or(config.Prefix, DefaultPrefix), "/") + "/"
	if len(s.prefix) > maxPrefix {
		return fmt.Errorf("the etcd prefix is %d bytes long; the limit is %d", len(s.prefix), maxPrefix)
	}
	err := s.dial(ctx, config)
	if err == nil && config.Compact {
		err = s.checkMayCompact(ctx)
	}
	if err != nil {
		return fmt.Errorf("cannot use etcd at %s: %w", strings.Join(config.Endpoints, ", "), err)
	}
	return nil
}

func (s *Store) dial(ctx context.Context, config Config) (err error) {
	if (config.Username == "") != (config.Password == "") {
		return errors.New("give both a user and a password, or neither")
	}
	// The first client has no user, since logging in would hide why a connection fails.
	settings := clientSettings(config)
	s.etcd, err = clientv3.New(settings)
	if err != nil {
		return err
	}
	if err := s.dialMembers(ctx, config.Endpoints); err != nil {
		return err
	}
	if config.Username == "" {
		return nil
	}

	s.closeMembers()
	s.login = s.etcd
	settings.Username = config.Username
	settings.Password = config.Password
	settings.Endpoints = s.login.Endpoints() // those that answer
	s.etcd, err = clientv3.New(settings)
	if err != nil {
		return err
	}
	// The client would send its old token along when it logs in again, for which
	// etcd 3.4 refuses it, for ever.
	s.etcd.Auth = s.login.Auth
	return s.dialMembers(ctx, config.Endpoints)
}

// clientSettings leaves out the user.
func clientSettings(config Config) clientv3.Config {
	// gRPC would wait up to two minutes before it noticed the end of an outage.
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: callTimeout}
	reconnect.Backoff.BaseDelay = 100 * time.Millisecond
	reconnect.Backoff.MaxDelay = time.Second
	return clientv3.Config{
		Endpoints:            config.Endpoints,
		TLS:                  config.TLS,
		DialTimeout:          callTimeout,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 3 * time.Second,
		DialOptions:          []grpc.DialOption{grpc.WithConnectParams(reconnect)},
		Logger:               zap.NewNop(),
	}
}

// checkVersion refuses an etcd older than those that are tested; before 3.3 it
// would ignore nested transactions. One that does not tell its version is trusted.
func (s *Store) checkVersion(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, _ := etcdserverpb.NewMaintenanceClient(s.etcd.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{})
	for _, old := range []string{"3.0.", "3.1.", "3.2.", "3.3."} {
		if strings.HasPrefix(reply.GetVersion(), old) {
			return fmt.Errorf("it has version %s, and Ringward needs 3.4 or later", reply.GetVersion())
		}
	}
	return nil
}

var userRefusals = []error{
	rpctypes.ErrUserEmpty,
	rpctypes.ErrPermissionDenied,
	rpctypes.ErrAuthFailed,
	rpctypes.ErrInvalidAuthToken,
	rpctypes.ErrAuthOldRevision,
}

// refusesUser reports whether etcd has answered, and refused because of who asks.
func refusesUser(err error) bool {
	return slices.ContainsFunc(userRefusals, func(refusal error) bool { return errors.Is(err, refusal) })
}
