// Package launch starts plugin processes and connects to them.
//
// Plugins run under package proc, so they die with the host whatever language they are written in.
package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
	"github.com/empanel-dev/empanel/sdk/proto"
)

// Spec says how to start a plugin.
type Spec struct {
	Name    string
	Command []string
	// Dir is the working directory. Empty means the plugin's scratch folder.
	Dir string
	// Env is the whole environment.
	Env []string
	Log hclog.Logger
}

// Program is a plugin with the options that config gives it, checked and ready to start.
type Program struct {
	Spec Spec
	sdk.Description
	Config sdk.Options
	Ready  sdk.Ready
	// Named is the environment that config gives it.
	Named   []string
	BuiltIn bool
}

// Plugin is a running plugin.
type Plugin struct {
	*sdk.Client
	// Scratch is a private folder that Close removes.
	Scratch string

	name   string
	folder scratch
	client *plugin.Client
	runner *processRunner
	kill   context.CancelFunc
}

const (
	startLimit = 30 * time.Second
	// exitLimit is how long a plugin has to exit by itself. go-plugin would wait for ever on a frozen one.
	exitLimit = 250 * time.Millisecond
)

// Start starts a plugin, which is killed when ctx ends. An error is an [sdk.Failure].
func Start(ctx context.Context, spec Spec) (*Plugin, error) {
	scratch, err := newScratch()
	if err != nil {
		message := fmt.Sprintf("plugin %s needs a temporary folder: %v", spec.Name, err)
		return nil, sdk.Failure{Reason: sdk.StopError, Message: message}
	}
	if spec.Dir == "" {
		spec.Dir = scratch.dir
	}
	ctx, kill := context.WithCancel(ctx)
	log := spec.Log.Named(spec.Name)
	printed := log.StandardWriter(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug})
	p := &Plugin{Scratch: filepath.Join(scratch.dir, "files"), folder: scratch, name: spec.Name, kill: kill}
	p.runner = &processRunner{lifetime: ctx, name: spec.Name}
	p.client = plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			ProtocolVersion: proto.Version, MagicCookieKey: proto.CookieKey, MagicCookieValue: proto.CookieValue,
		},
		Plugins:          plugin.PluginSet{"plugin": &connector{}},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		SkipHostEnv:      true,
		// A socket in a private folder needs no TLS. Windows uses loopback TCP, which does.
		AutoMTLS:         runtime.GOOS == "windows",
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: scratch.dir},
		StartTimeout:     startLimit,
		Logger:           spec.Log,
		SyncStdout:       printed,
		SyncStderr:       printed,
		RunnerFunc: func(_ hclog.Logger, handshake *exec.Cmd, _ string) (runner.Runner, error) {
			env := slices.Concat(spec.Env, handshake.Env)
			p.runner.command = proc.Command{Args: spec.Command, Dir: spec.Dir, Env: env}
			return p.runner, os.Mkdir(p.Scratch, 0o700)
		},
	})
	if err := p.connect(); err != nil {
		failure := p.whyNotStarted(err)
		p.Close()
		return nil, failure
	}
	return p, nil
}

func (p *Plugin) connect() error {
	protocol, err := p.client.Client()
	if err != nil {
		return err
	}
	client, err := protocol.Dispense("plugin")
	p.Client, _ = client.(*sdk.Client)
	return err
}

func (p *Plugin) whyNotStarted(err error) sdk.Failure {
	failure := sdk.Failure{Reason: sdk.StopError, Message: fmt.Sprintf("plugin %s did not start: %v", p.name, err)}
	if p.runner.process == nil {
		return failure
	}
	line := p.runner.firstLine()
	fields := strings.Split(line, "|")
	switch {
	case line == "":
		const silent = "it never sent the handshake; its main function must call sdk.Serve"
		return p.Explain(sdk.Failure{Reason: sdk.StopTerminated, Message: silent})
	case len(fields) < 4:
		failure.Message = fmt.Sprintf("plugin %s printed %q before the handshake; a plugin must log to standard error",
			p.name, line)
	case fields[1] != strconv.Itoa(proto.Version):
		advice := "rebuild the plugin with this version's SDK"
		if version, _ := strconv.Atoi(fields[1]); version > proto.Version {
			advice = "upgrade empanel"
		}
		failure.Message = fmt.Sprintf("plugin %s speaks protocol version %s and this empanel speaks %d: %s",
			p.name, fields[1], proto.Version, advice)
	}
	failure.Permanent = true
	return failure
}

// Explain adds the exit status and the end of standard error to a failure that the plugin's own
// death caused. Any other error comes back as the failure that it is.
func (p *Plugin) Explain(err error) sdk.Failure {
	failure, ok := errors.AsType[sdk.Failure](err)
	if !ok {
		return sdk.Failure{Reason: sdk.StopError, Message: err.Error()}
	}
	if failure.Reason != sdk.StopTerminated {
		return failure
	}
	// The connection breaks a moment before the exit status can be had.
	select {
	case <-p.runner.exited:
	case <-time.After(exitLimit):
		return failure
	}
	status := "exit status 0"
	if err := p.runner.process.Wait(); err != nil {
		status = err.Error()
	}
	if p.Client != nil {
		failure.Message = "terminated"
	}
	message := fmt.Sprintf("%s: plugin %s ended with %s\n%s", failure.Message, p.name, status, p.runner.lastWords())
	failure.Message = strings.TrimSpace(message)
	return failure
}

// Close ends the plugin and all that it started.
func (p *Plugin) Close() {
	defer time.AfterFunc(exitLimit, p.kill).Stop()
	p.client.Kill()
	p.kill()
	if p.runner.process != nil {
		p.runner.process.Close()
	}
	p.folder.remove()
}

type connector struct{ plugin.NetRPCUnsupportedPlugin }

func (*connector) GRPCServer(*plugin.GRPCBroker, *grpc.Server) error { return errors.ErrUnsupported }

func (*connector) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return sdk.NewClient(conn), nil
}
