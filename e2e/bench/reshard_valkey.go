package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"
)

const (
	valkeyServer = "valkey-server"
	valkeySlots  = 16384
)

// valkeyCluster is a shardedStore of four primaries without replicas, which save nothing.
type valkeyCluster struct {
	nodes  []*valkeyNode
	client *redis.ClusterClient
}

type valkeyNode struct {
	*server
	client        *redis.Client
	port, busPort string
}

// slotsOf returns the slots that one of the three sources starts with.
func slotsOf(source int) (first, last int) {
	return source * valkeySlots / 3, (source+1)*valkeySlots/3 - 1
}

// movingSlotsOf returns the last quarter of a source's slots.
func movingSlotsOf(source int) (first, last int) {
	first, last = slotsOf(source)
	return last - (last-first+1)/4 + 1, last
}

func startValkey() shardedStore {
	c := new(valkeyCluster)
	for i := range 4 {
		n := startValkeyNode()
		check(n.client.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err())
		if i < 3 {
			first, last := slotsOf(i)
			check(n.client.Do(ctx, "CLUSTER", "ADDSLOTSRANGE", first, last).Err())
		}
		for _, other := range c.nodes {
			check(n.client.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", other.port, other.busPort).Err())
		}
		c.nodes = append(c.nodes, n)
	}
	for _, n := range c.nodes {
		poll("Valkey's nodes know each other", func() bool {
			info := must(n.client.ClusterInfo(ctx).Result())
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_known_nodes:4")
		})
	}
	// With these, no request fails for a pause or a redirection, or waits for a connection.
	c.client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{c.nodes[0].url}, MaxRedirects: 16, ReadTimeout: -1, PoolSize: trafficCallers})
	return c
}

func startValkeyNode() *valkeyNode {
	dir, ports := must(os.MkdirTemp(scratch, "valkey")), freePorts(2)
	cmd := exec.Command(valkeyServer, "--bind", "127.0.0.1", "--port", ports[0], "--dir", dir, "--save", "", "--appendonly", "no",
		"--cluster-enabled", "yes", "--cluster-port", ports[1],
		// The limit would end a migration whose target falls behind.
		"--client-output-buffer-limit", "replica 0 0 0",
		// A migration takes some of its steps on a timer, which runs ten times a second by default.
		"--hz", "100")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(cmd.Start())
	addr := "127.0.0.1:" + ports[0]
	poll("Valkey listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	client := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: -1, Protocol: 2})
	return &valkeyNode{server: &server{url: addr, dir: dir, cmd: cmd}, client: client, port: ports[0], busPort: ports[1]}
}

func freePorts(count int) (ports []string) {
	for range count {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

func (c *valkeyCluster) put(keys []string, values [][]byte) error {
	if len(keys) == 1 {
		return c.client.Set(ctx, keys[0], values[0], 0).Err()
	}
	pipeline := c.client.Pipeline()
	for i, key := range keys {
		pipeline.Set(ctx, key, values[i], 0)
	}
	_, err := pipeline.Exec(ctx)
	return err
}

func (c *valkeyCluster) get(keys []string) ([][]byte, error) {
	if len(keys) == 1 {
		value, err := c.client.Get(ctx, keys[0]).Bytes()
		return [][]byte{value}, err
	}
	pipeline := c.client.Pipeline()
	replies := make([]*redis.StringCmd, len(keys))
	for i, key := range keys {
		replies[i] = pipeline.Get(ctx, key)
	}
	_, err := pipeline.Exec(ctx)
	values := make([][]byte, len(keys))
	for i, reply := range replies {
		values[i] = []byte(reply.Val())
	}
	return values, err
}

func (c *valkeyCluster) willMove(key string) bool {
	slot := slotOf(key)
	for source := range 3 {
		if first, last := movingSlotsOf(source); first <= slot && slot <= last {
			return true
		}
	}
	return false
}

// slotOf is CRC-16/XMODEM, for a key without a hash tag.
func slotOf(key string) int {
	var crc uint16
	for i := range len(key) {
		crc ^= uint16(key[i]) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
	}
	return int(crc) % valkeySlots
}

func (c *valkeyCluster) move() {
	target := c.nodes[3]
	id := must(target.client.Do(ctx, "CLUSTER", "MYID").Text())
	each(3, 3, func(source int) {
		first, last := movingSlotsOf(source)
		check(c.nodes[source].client.Do(ctx, "CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", first, last, "NODE", id).Err())
	})
	poll("Valkey has imported the slots", func() bool { return target.migrationsDone() == 3 })
}

// awaitDeletion does not wait for the memory, which Valkey may free later, as Go does.
func (c *valkeyCluster) awaitDeletion() {
	for source, n := range c.nodes[:3] {
		_, last := movingSlotsOf(source)
		poll("Valkey has deleted the slots", func() bool {
			return n.migrationsDone() == 1 && must(n.client.ClusterCountKeysInSlot(ctx, last).Result()) == 0
		})
	}
}

func (n *valkeyNode) migrationsDone() (count int) {
	for _, migration := range must(n.client.Do(ctx, "CLUSTER", "GETSLOTMIGRATIONS").Slice()) {
		// Names and values alternate.
		switch fields := fmt.Sprint(migration); {
		case strings.Contains(fields, "state success"):
			count++
		case strings.Contains(fields, "state failed"):
			panic("Valkey's migration failed: " + fields)
		}
	}
	return count
}

func (c *valkeyCluster) processes() (servers []*server) {
	for _, n := range c.nodes {
		servers = append(servers, n.server)
	}
	return servers
}

func (c *valkeyCluster) stop() {
	err := c.client.Close()
	for _, n := range c.nodes {
		err = errors.Join(err, n.client.Close())
	}
	check(err)
	stopAndRemove(c.processes())
}
