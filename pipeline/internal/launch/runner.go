package launch

import (
	"context"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/empanel-dev/empanel/sdk/proc"
)

// processRunner runs a plugin for go-plugin. The stock runner would hand the plugin the user's
// standard input and leave it running after the host is killed.
type processRunner struct {
	lifetime context.Context
	name     string
	command  proc.Command
	process  *proc.Process
	stderr   *io.PipeReader
	exited   chan struct{}

	mu    sync.Mutex
	start []byte // the first bytes of standard output
}

func (r *processRunner) Start(context.Context) (err error) {
	reader, writer := io.Pipe()
	r.stderr, r.command.Stderr, r.exited = reader, writer, make(chan struct{})
	if r.process, err = proc.Start(r.lifetime, r.command); err != nil {
		return err
	}
	_ = r.process.Stdin.Close()
	go func() {
		_ = r.process.Wait()
		_ = writer.Close()
		close(r.exited)
	}()
	return nil
}

func (r *processRunner) Write(b []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.start = append(r.start, b[:min(len(b), 200-len(r.start))]...)
	return len(b), nil
}

func (r *processRunner) firstLine() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	line, _, _ := strings.Cut(strings.TrimSpace(string(r.start)), "\n")
	return strings.TrimSpace(line)
}

// lastWords is the end of standard error, without the plugin's log lines.
func (r *processRunner) lastWords() string {
	var words strings.Builder
	for line := range strings.Lines(r.process.Stderr()) {
		if !strings.HasPrefix(line, `{"@level"`) {
			words.WriteString(line)
		}
	}
	return words.String()
}

func (r *processRunner) Stdout() io.ReadCloser {
	return io.NopCloser(io.TeeReader(r.process.Stdout, r))
}

func (r *processRunner) Stderr() io.ReadCloser         { return r.stderr }
func (r *processRunner) Name() string                  { return r.name }
func (*processRunner) Diagnose(context.Context) string { return "" }

// Wait hides the exit status from go-plugin, which would log it as an error. Explain reports it.
func (r *processRunner) Wait(context.Context) error {
	<-r.exited
	return nil
}

func (r *processRunner) Kill(context.Context) error {
	r.process.Close()
	return nil
}

func (r *processRunner) ID() string {
	if r.process == nil {
		return ""
	}
	return strconv.Itoa(r.process.Pid())
}

func (*processRunner) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (*processRunner) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
