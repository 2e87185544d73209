// Package adopt reads the files of a running nginx, twemproxy or Redis Cluster
// fleet into a ring's settings and members, and writes a ring back as a config.
// It never approximates: what would put one key on another server is refused by
// name. It writes no file and talks to no server.
package adopt

import (
	"fmt"
	"io"
)

// Program names the software whose file is read or written.
type Program string

// The programs. Redis can be imported only.
const (
	Nginx     Program = "nginx"
	Twemproxy Program = "twemproxy"
	Redis     Program = "redis"
)

// ImportFile reads the fleet in a file, and in those that it includes. pool
// names an upstream or a pool, and may be empty if only one could be meant.
func ImportFile(from Program, path, pool string) (*Fleet, error) {
	src, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return importSource(from, src, pool)
}

// Import is ImportFile for a stream. It opens no file, so it follows no include.
func Import(from Program, in io.Reader, pool string) (*Fleet, error) {
	src, err := readSource(in)
	if err != nil {
		return nil, err
	}
	return importSource(from, src, pool)
}

func importSource(from Program, src *source, pool string) (*Fleet, error) {
	var fleet *Fleet
	var err error
	switch from {
	case Nginx:
		fleet, err = importNginx(src, pool)
	case Twemproxy:
		fleet, err = importTwemproxy(src, pool)
	case Redis:
		fleet, err = importRedis(src, pool)
	default:
		return nil, fmt.Errorf("cannot import from %.40q: choose nginx, twemproxy or redis", from)
	}
	if err != nil {
		return nil, err
	}
	if err := fleet.check(); err != nil {
		return nil, err
	}
	return fleet, nil
}
