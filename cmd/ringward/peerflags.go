package main

import (
	"cmp"
	"net"

	"github.com/spf13/pflag"

	"github.com/ringward/ringward/ringstore"
)

// addPeerFlags gives serve the flags of a member of a cluster.
func addPeerFlags(flags *pflag.FlagSet, config *ringstore.ClusterConfig) {
	flags.StringVar(&config.Peer, "peer", "", "be a member of a cluster, which the others reach at `HOST:PORT`")
	flags.StringSliceVar(&config.Seeds, "cluster", nil, "the members' peer addresses, as `HOST:PORT,...`")
	flags.StringVar(&config.Listen, "peer-listen", "", "`HOST:PORT` to bind for the other members (default --peer)")
	flags.StringVar((*string)(&config.Certs), "peer-certs", "", "`DIR` with this member's certificate, from 'ringward cluster certs'")
}

// checkPeerFlags refuses flags that would be ignored, and so leave a coordinator alone that was meant not to be.
func checkPeerFlags(flags *pflag.FlagSet, config ringstore.Config) error {
	for _, name := range []string{"peer", "cluster", "peer-listen", "peer-certs"} {
		switch {
		case !flags.Changed(name):
		case len(config.Endpoints) > 0:
			return usagef("give --%s or --etcd, not both: coordinators on an external etcd have no peers", name)
		case config.Cluster.Peer == "":
			return usagef("--%s is for a member of a cluster: give this member's own address as --peer", name)
		}
	}
	// The API opens last, so this would otherwise show only once the cluster has stored the address.
	listen, _ := flags.GetString("listen")
	if peer := cmp.Or(config.Cluster.Listen, config.Cluster.Peer); sameSocket(listen, peer) {
		return usagef("the API at %s and the other members at %s cannot share a port: give --peer one of its own, such as 7401", listen, peer)
	}
	return nil
}

// sameSocket reports whether two addresses surely cannot both be bound. It resolves no name.
func sameSocket(a, b string) bool {
	hostA, portA, errA := net.SplitHostPort(a)
	hostB, portB, errB := net.SplitHostPort(b)
	isAny := func(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
	samePort := errA == nil && errB == nil && portA == portB && portA != "0"
	return samePort && (hostA == hostB || isAny(hostA) || isAny(hostB))
}
