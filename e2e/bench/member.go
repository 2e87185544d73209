package main

import (
	"context"
	"sync"
	"time"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring/lease"
)

// members are nodes with nothing to copy, each with a connection and a live lease of its own.
type members struct {
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// startMembers gets the nodes leases, and has them acknowledge every epoch at once.
func (s *server) startMembers(name string, ids []string) *members {
	m := new(members)
	var life context.Context
	life, m.stop = context.WithCancel(ctx)
	each(len(ids), 16, func(i int) {
		a := must(admin.New(admin.Config{Endpoints: []string{s.url}}))
		held := must(a.Grant(ctx, name, ids[i], lease.Claim{Storage: ids[i]}, 0))
		m.tasks.Go(func() {
			defer a.Close()
			for {
				report := lease.Report{Ack: held.Epoch}
				if len(held.Copy) > 0 {
					report.Copied = held.Epoch
				}
				var err error
				held, err = a.Renew(life, name, ids[i], admin.Renewal{Lease: held.ID, Report: report, Seen: held.Tag, Wait: time.Minute})
				if life.Err() != nil {
					return
				}
				check(err)
			}
		})
	})
	return m
}

func (m *members) close() {
	m.stop()
	m.tasks.Wait()
}
