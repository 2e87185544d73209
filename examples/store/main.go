// Command store is a whole node of a durable, replicated key-value store.
package main

import (
	"bytes"
	"context"
	"flag"
	"log"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
)

func main() {
	config := records.Config{Gateway: "/kv/"}
	server := flag.String("server", "http://127.0.0.1:7400", "the coordinator's URL")
	flag.StringVar(&config.Listen, "listen", "127.0.0.1:0", "the address to serve on")
	flag.StringVar(&config.Node.Ring, "ring", "store", "the ring's name")
	flag.StringVar(&config.Node.ID, "id", "", "this node's id")
	flag.StringVar(&config.Node.Dir, "dir", "store-data", "this node's directory")
	flag.BoolVar(&config.Node.AwaitJoin, "await-join", false, "wait to be added to the ring")
	flag.Parse()
	check("--dir", os.MkdirAll(config.Node.Dir, 0o700))
	check("--dir", node.CheckDataFile(config.Node.Dir, config.Node.Dir+"/store.db"))
	db, err := bolt.Open(config.Node.Dir+"/store.db", 0o600, &bolt.Options{Timeout: time.Second})
	check("store.db, which only one node may use", err)
	check("store.db", db.Update(func(tx *bolt.Tx) error {
		_, err := tx.CreateBucketIfNotExists(bucket)
		return err
	}))
	config.Node.Endpoints = []string{*server}
	config.Storage = storage{db}
	check("the node", records.Run(context.Background(), config))
}

func check(what string, err error) {
	if err != nil {
		log.Fatalf("%s: %v", what, err)
	}
}

type storage struct{ db *bolt.DB }

var bucket = []byte("records")

func (s storage) Get(_ context.Context, at records.Position) (r records.Record, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		r, err = records.Parse(bytes.Clone(tx.Bucket(bucket).Get(at.SortKey())))
		return err
	})
	return r, err
}

func (s storage) Merge(_ context.Context, batch []records.Record) error {
	return s.db.Batch(func(tx *bolt.Tx) error {
		for _, r := range batch {
			have, err := records.Parse(tx.Bucket(bucket).Get(r.SortKey()))
			if err == nil && r.Stamp.After(have.Stamp) {
				err = tx.Bucket(bucket).Put(r.SortKey(), r.Append(nil))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (s storage) Scan(_ context.Context, from records.Position, last uint64, visit func(records.Record) bool) error {
	return s.db.View(func(tx *bolt.Tx) error {
		c := tx.Bucket(bucket).Cursor()
		for key, data := c.Seek(from.SortKey()); key != nil && records.HashOf(key) <= last; key, data = c.Next() {
			if r, err := records.Parse(data); err != nil || !visit(r) {
				return err
			}
		}
		return nil
	})
}

func (s storage) Drop(_ context.Context, spans ring.Spans) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		c := tx.Bucket(bucket).Cursor()
		for _, span := range spans {
			first := records.Position{Hash: span.First}.SortKey()
			for key, _ := c.Seek(first); key != nil && records.HashOf(key) <= span.Last; key, _ = c.Seek(key) {
				if err := c.Delete(); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
