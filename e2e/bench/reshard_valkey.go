package main

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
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

// fill streams commands that get no replies, which is several times as fast as a client's pipeline.
func (c *valkeyCluster) fill(data *dataset) {
	each(3, 3, func(source int) {
		conn := must(net.Dial("tcp", c.nodes[source].url))
		defer conn.Close()
		commands := bufio.NewWriterSize(conn, 64<<10)
		must(commands.WriteString("CLIENT REPLY OFF\r\n"))
		set := fmt.Sprintf("*3\r\n$3\r\nSET\r\n$%d\r\n", len(keyOf(0)))
		valueHead := fmt.Sprintf("\r\n$%d\r\n", data.valueSize)
		first, last := slotsOf(source)
		for _, record := range data.records {
			key := keyOf(record)
			if slot := slotOf(key); first <= slot && slot <= last {
				must(commands.WriteString(set + key + valueHead))
				must(commands.Write(data.valueOf(record)))
				must(commands.WriteString("\r\n"))
			}
		}
		must(commands.WriteString("CLIENT REPLY ON\r\n"))
		check(commands.Flush())
		must(bufio.NewReader(conn).ReadString('\n'))
	})
}

func (c *valkeyCluster) put(key string, value []byte) error {
	return c.client.Set(ctx, key, value, 0).Err()
}

func (c *valkeyCluster) get(key string) ([]byte, error) { return c.client.Get(ctx, key).Bytes() }

func (c *valkeyCluster) readMoved(data *dataset, visit func(key string, value []byte)) {
	bySlot := make([][]string, valkeySlots)
	for _, record := range data.records {
		key := keyOf(record)
		bySlot[slotOf(key)] = append(bySlot[slotOf(key)], key)
	}
	bySlot = slices.DeleteFunc(bySlot, func(keys []string) bool { return len(keys) == 0 })
	each(len(bySlot), 4, func(i int) {
		for j, value := range must(c.nodes[3].client.MGet(ctx, bySlot[i]...).Result()) {
			text, _ := value.(string)
			visit(bySlot[i][j], []byte(text))
		}
	})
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
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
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
