// Package backendpb is the generated form of the plugin protocol. Backends written
// in Go use package sdk instead.
package backendpb

//go:generate go run github.com/bufbuild/buf/cmd/buf@v1.75.0 generate
