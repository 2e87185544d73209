package main

import (
	"fmt"
	"hash/crc32"
	"time"

	"github.com/buraksezer/consistent"
	"github.com/cespare/xxhash/v2"
	jump "github.com/dgryski/go-jump"
	rendezvous "github.com/dgryski/go-rendezvous"
	"github.com/go-kit/log"
	"github.com/golang/groupcache/consistenthash"
	"github.com/grafana/ckit/peer"
	"github.com/grafana/ckit/shard"
	"github.com/grafana/dskit/kv/consul"
	dskit "github.com/grafana/dskit/ring"
	"github.com/grafana/dskit/services"

	"github.com/ringward/ringward/client"
)

// keys holds the same keys in both forms, so that nobody pays for a conversion.
type keys struct {
	strings []string
	bytes   [][]byte
}

// lookupAll writes each key's last owner to out. Every library gets a loop of
// its own, so that none pays for an indirect call that its users would not.
type lookupAll func(k keys, out []string)

// contender builds a ring, or returns nil if it cannot name that many owners.
// All hash with XXH64, and those with virtual nodes have 256, as Ringward does.
type contender struct {
	name  string
	build func(ids []string, owners int) lookupAll
}

// That library advises a prime number of partitions. 16,381 is the nearest to Ringward's default.
const (
	fewPartitionsName  = "buraksezer, few partitions"
	manyPartitionsName = "buraksezer, 16,381 partitions"
)

var peers = []contender{
	{"go-jump", goJump},
	{fewPartitionsName, func(ids []string, owners int) lookupAll { return buraksezer(ids, owners, fewPartitions(len(ids))) }},
	{manyPartitionsName, func(ids []string, owners int) lookupAll { return buraksezer(ids, owners, 16381) }},
	{"groupcache", groupcache},
	{"go-rendezvous", goRendezvous},
	{"ckit", ckit},
	{"dskit", dskitRing},
}

func ringwardLookup(c *client.Client, owners int) lookupAll {
	if owners == 1 {
		return func(k keys, out []string) {
			for i, key := range k.strings {
				owner, _ := c.Owner(key)
				out[i] = owner.ID
			}
		}
	}
	return func(k keys, out []string) {
		for i, key := range k.strings {
			out[i] = c.Route(key).Read()[owners-1].ID
		}
	}
}

// byteWiseCRC looks up keys on an nginx ring, with the plainest form of its hash.
func byteWiseCRC(c *client.Client) lookupAll {
	return func(k keys, out []string) {
		for i, key := range k.bytes {
			sum := ^uint32(0)
			for _, b := range key {
				sum = sum>>8 ^ crc32.IEEETable[byte(sum)^b]
			}
			owner, _ := c.OwnerOfHash(uint64(^sum) << 32)
			out[i] = owner.ID
		}
	}
}

func bareHash(k keys, out []string) {
	for i, key := range k.strings {
		out[i] = key[:xxhash.Sum64String(key)&1]
	}
}

func goJump(ids []string, owners int) lookupAll {
	if owners > 1 {
		return nil
	}
	return func(k keys, out []string) {
		for i, key := range k.strings {
			out[i] = ids[jump.Hash(xxhash.Sum64String(key), len(ids))]
		}
	}
}

type member string

func (m member) String() string { return string(m) }

type hasher struct{}

func (hasher) Sum64(data []byte) uint64 { return xxhash.Sum64(data) }

// fewPartitions is the library's default, which is its fastest setting, for as
// long as that leaves a partition for each node.
func fewPartitions(nodes int) int {
	if nodes <= consistent.DefaultPartitionCount {
		return consistent.DefaultPartitionCount
	}
	return 2710
}

func buraksezer(ids []string, owners, partitions int) lookupAll {
	members := make([]consistent.Member, len(ids))
	for i, id := range ids {
		members[i] = member(id)
	}
	r := consistent.New(members, consistent.Config{Hasher: hasher{}, PartitionCount: partitions})
	if owners == 1 {
		return func(k keys, out []string) {
			for i, key := range k.bytes {
				out[i] = string(r.LocateKey(key).(member))
			}
		}
	}
	return func(k keys, out []string) {
		for i, key := range k.bytes {
			out[i] = string(must(r.GetClosestN(key, owners))[owners-1].(member))
		}
	}
}

func groupcache(ids []string, owners int) lookupAll {
	if owners > 1 {
		return nil
	}
	r := consistenthash.New(256, func(data []byte) uint32 { return uint32(xxhash.Sum64(data)) })
	r.Add(ids...)
	return func(k keys, out []string) {
		for i, key := range k.strings {
			out[i] = r.Get(key)
		}
	}
}

func goRendezvous(ids []string, owners int) lookupAll {
	if owners > 1 {
		return nil
	}
	r := rendezvous.New(ids, xxhash.Sum64String)
	return func(k keys, out []string) {
		for i, key := range k.strings {
			out[i] = r.Lookup(key)
		}
	}
}

func ckit(ids []string, owners int) lookupAll {
	members := make([]peer.Peer, len(ids))
	for i, id := range ids {
		members[i] = peer.Peer{Name: id, Addr: id, State: peer.StateParticipant}
	}
	r := shard.Ring(256)
	r.SetPeers(members)
	return func(k keys, out []string) {
		for i, key := range k.strings {
			out[i] = must(r.Lookup(shard.StringKey(key), owners, shard.OpRead))[owners-1].Name
		}
	}
}

// dskitRing has its default random tokens, and reuses its buffers.
func dskitRing(ids []string, owners int) lookupAll {
	desc := dskit.NewDesc()
	random := dskit.NewRandomTokenGeneratorWithSeed(1)
	var taken []uint32
	for _, id := range ids {
		tokens := random.GenerateTokens(256, taken)
		taken = append(taken, tokens...)
		desc.AddIngester(id, id, "", tokens, dskit.ACTIVE, time.Now(), false, time.Time{}, nil)
	}
	store, closer := consul.NewInMemoryClient(dskit.GetCodec(), log.NewNopLogger(), nil)
	defer closer.Close()
	check(store.CAS(ctx, "ring", func(any) (any, bool, error) { return desc, false, nil }))
	r := must(dskit.NewWithStoreClientAndStrategy(dskit.Config{ReplicationFactor: owners, HeartbeatTimeout: time.Hour},
		"ring", "ring", store, dskit.NewDefaultReplicationStrategy(), nil, log.NewNopLogger()))
	check(services.StartAndAwaitRunning(ctx, r))
	check(services.StopAndAwaitTerminated(ctx, r)) // it has read the ring
	if r.InstancesCount() != len(ids) {
		panic(fmt.Sprint("dskit has ", r.InstancesCount(), " instances"))
	}
	return func(k keys, out []string) {
		descs, hosts, zones := dskit.MakeBuffersForGet()
		for i, key := range k.strings {
			out[i] = must(r.Get(uint32(xxhash.Sum64String(key)), dskit.Read, descs, hosts, zones)).Instances[owners-1].Id
		}
	}
}
