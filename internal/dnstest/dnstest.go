// Package dnstest runs a name server on loopback for tests. It answers from the
// records that a test gives it, and never asks another server.
package dnstest

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
)

// maxOverUDP is how many records a UDP reply has. As some real servers do, this one
// leaves out the rest without saying so.
const maxOverUDP = 3

// Server is a running name server.
type Server struct {
	// Addr is its IP address and port.
	Addr    string
	records atomic.Pointer[[]string]
	tcp     net.Listener
}

// Start serves on TCP and UDP until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	s := new(Server)
	s.Set()
	var udp net.PacketConn
	var err error
	for range 100 { // a free TCP port may be taken for UDP
		s.tcp, err = net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		s.Addr = s.tcp.Addr().String()
		udp, err = net.ListenPacket("udp", s.Addr)
		if err == nil {
			break
		}
		s.StopTCP()
	}
	require.NoError(t, err)

	var tasks sync.WaitGroup
	tasks.Go(func() { s.serveUDP(udp) })
	tasks.Go(func() {
		for {
			conn, err := s.tcp.Accept()
			if err != nil {
				return
			}
			tasks.Go(func() { s.serveTCP(conn) })
		}
	})
	t.Cleanup(func() {
		s.StopTCP()
		udp.Close()
		tasks.Wait()
	})
	return s
}

// StopTCP leaves the server with UDP alone.
func (s *Server) StopTCP() { s.tcp.Close() }

// Set replaces all records. Each has one of these forms:
//
//	NAME IP
//	NAME SRV PRIORITY TARGET PORT
//	NAME SERVFAIL
func (s *Server) Set(records ...string) { s.records.Store(&records) }

func (s *Server) serveUDP(conn net.PacketConn) {
	query := make([]byte, 1500)
	for {
		n, from, err := conn.ReadFrom(query)
		if err != nil {
			return
		}
		_, _ = conn.WriteTo(s.answer(query[:n], maxOverUDP), from)
	}
}

func (s *Server) serveTCP(conn net.Conn) {
	defer conn.Close()
	var length uint16
	if binary.Read(conn, binary.BigEndian, &length) != nil {
		return
	}
	query := make([]byte, length)
	if _, err := io.ReadFull(conn, query); err != nil {
		return
	}
	reply := s.answer(query, 1000)
	_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
}

func (s *Server) answer(query []byte, limit int) []byte {
	var m dnsmessage.Message
	if m.Unpack(query) != nil || len(m.Questions) != 1 {
		return nil
	}
	question := m.Questions[0]
	m.Response, m.Authoritative, m.RCode, m.Additionals = true, true, dnsmessage.RCodeNameError, nil
	for _, record := range *s.records.Load() {
		words := strings.Fields(record)
		if !strings.EqualFold(words[0]+".", question.Name.String()) {
			continue
		}
		if words[1] == "SERVFAIL" {
			m.RCode = dnsmessage.RCodeServerFailure
			break
		}
		m.RCode = dnsmessage.RCodeSuccess
		kind, body := resource(words[1:])
		if kind == question.Type && len(m.Answers) < limit {
			header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: body})
		}
	}
	reply, _ := m.Pack() // an empty reply fails the lookup
	return reply
}

func resource(words []string) (dnsmessage.Type, dnsmessage.ResourceBody) {
	if words[0] == "SRV" {
		priority, _ := strconv.ParseUint(words[1], 10, 16)
		port, _ := strconv.ParseUint(words[3], 10, 16)
		target := dnsmessage.MustNewName(words[2] + ".")
		return dnsmessage.TypeSRV, &dnsmessage.SRVResource{Priority: uint16(priority), Weight: 1, Port: uint16(port), Target: target}
	}
	ip := netip.MustParseAddr(words[0])
	if ip.Is4() {
		return dnsmessage.TypeA, &dnsmessage.AResource{A: ip.As4()}
	}
	return dnsmessage.TypeAAAA, &dnsmessage.AAAAResource{AAAA: ip.As16()}
}
