package ringstore

import (
	"context"
	"net"
	"sync"
)

// findAliases returns two of the addresses that lead to one place, in the order
// given. It passes over a name that does not resolve within briefTimeout.
//
// etcd finds a new member's id by resolving the members' addresses. Where two are
// the same it may take the wrong id, even that of a member which has voted.
func findAliases(ctx context.Context, addresses []string) (one, other string, found bool) {
	ctx, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	places := make([][]string, len(addresses))
	var resolving sync.WaitGroup
	for i, address := range addresses {
		resolving.Go(func() {
			host, port, _ := net.SplitHostPort(address)
			ips, _ := net.DefaultResolver.LookupIP(ctx, "ip", host)
			for _, ip := range ips {
				places[i] = append(places[i], net.JoinHostPort(ip.String(), port))
			}
		})
	}
	resolving.Wait()

	addressAt := map[string]string{}
	for i, address := range addresses {
		for _, place := range places[i] {
			if earlier, taken := addressAt[place]; taken && earlier != address {
				return earlier, address, true
			}
			addressAt[place] = address
		}
	}
	return "", "", false
}
