// Package tallypb is the code generated from tally.proto. It is kept in the repository,
// so only a change to that file needs protoc.
package tallypb

//go:generate protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. tally.proto
