package main

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"

	"go.etcd.io/etcd/server/v3/embed"

	"github.com/ringward/ringward/client/admin"
)

// cluster is one server, or the members of one cluster: of Ringward, or of etcd.
type cluster []*server

// at spreads numbers evenly over the members.
func (c cluster) at(i int) *server { return c[i%len(c)] }

func (c cluster) memory() (total float64) {
	for _, s := range c {
		total += s.memory()
	}
	return total
}

// startCluster starts the members together, since none serves until a majority runs.
func startCluster(size int, startMember func(peer, allPeers string) *server) cluster {
	var peers []string
	for _, port := range freePorts(size) {
		peers = append(peers, "127.0.0.1:"+port)
	}
	c := make(cluster, size)
	each(size, size, func(i int) { c[i] = startMember(peers[i], strings.Join(peers, ",")) })
	return c
}

func coordinators(size int) cluster {
	if size == 1 {
		return cluster{serve()}
	}
	return startCluster(size, func(peer, allPeers string) *server {
		dir := must(os.MkdirTemp(scratch, "data"))
		s := start(exec.Command(ringward(), "serve", "--listen", "127.0.0.1:0", "--data-dir", dir, "--peer", peer, "--cluster", allPeers))
		s.dir = dir
		s.Client = must(admin.New(admin.Config{Endpoints: []string{s.url}}))
		return s
	})
}

const etcdRole = "etcd"

func etcdMembers(size int) cluster {
	return startCluster(size, func(peer, allPeers string) *server {
		dir := must(os.MkdirTemp(scratch, etcdRole))
		s := start(peerCommand(etcdRole, dir, peer, allPeers))
		s.dir = dir
		return s
	})
}

// serveEtcd is this program when etcdMembers has started it.
func serveEtcd(dir, peer, allPeers string) {
	c := embed.NewConfig()
	c.Name, c.Dir, c.LogLevel = peer, dir, "fatal"
	c.ListenClientUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	c.ListenPeerUrls = []url.URL{{Scheme: "http", Host: peer}}
	c.AdvertisePeerUrls = c.ListenPeerUrls
	var members []string
	for addr := range strings.SplitSeq(allPeers, ",") {
		members = append(members, addr+"=http://"+addr)
	}
	c.InitialCluster = strings.Join(members, ",")
	e := must(embed.StartEtcd(c))
	<-e.Server.ReadyNotify()
	fmt.Fprintf(os.Stderr, "serving http://%s\n", e.Clients[0].Addr())
	<-e.Server.StopNotify()
}
