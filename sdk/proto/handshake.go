// Package proto is the generated form of the plugin protocol. Plugins written in Go import
// package sdk in its place.
package proto

// The go-plugin handshake. Version changes only when old plugins could no longer be served.
const (
	Version     = 1
	CookieKey   = "EMPANEL_PLUGIN"
	CookieValue = "empanel"
)

// MaxMessage is the largest message, in bytes, that either side accepts.
const MaxMessage = 256 << 20
