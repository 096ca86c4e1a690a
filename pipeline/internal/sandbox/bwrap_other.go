//go:build !linux

package sandbox

import (
	"context"
	"errors"
)

type bwrap struct{ version string }

var errLinux = errors.New("proofs need a sandbox, and bubblewrap runs only on Linux; set the prove stage's " +
	"`sandbox` to a wrapper command, such as a container")

func (*Sandbox) findBwrap(context.Context) error { return errLinux }

func (bwrap) run(context.Context, job) (Run, error) { return Run{}, errLinux }
