package agent

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

// Linger is how long an agent may take to exit once it has said its last.
const Linger = 5 * time.Second

// MaxLine is the longest line that is read from an agent or a server.
const MaxLine = 64 << 20

// Process is a running agent that writes a JSON object on each line. Its fields are those of a
// [proc.Process], unless a test plays a stream from memory.
type Process struct {
	Title  string
	Stdin  io.WriteCloser
	Stdout io.Reader
	Stderr func() string
	Wait   func() error
	// Kill may be called from any goroutine.
	Kill func()
	// Close ends the agent and all that it started.
	Close func()

	lines *bufio.Scanner
	// unescaped holds the objects of the last line that are still to be returned.
	unescaped [][]byte
	// chatter is the last output that was no JSON object, such as a wrapper script's.
	chatter string
}

// Start starts the agent, with command.Env added to the environment. The caller must call Close.
func Start(ctx context.Context, title string, setup sdk.Setup, command proc.Command) (*Process, error) {
	flags := "--no-ignore\n"
	if _, err := os.Stat(filepath.Join(setup.Root, ".empanel-base")); err == nil && !setup.Write {
		flags += "--glob=!/.empanel-base\n" // The old files are searched only when their folder is named.
	}
	if err := os.WriteFile(RipgrepConfig(setup), []byte(flags), 0o600); err != nil {
		return nil, fmt.Errorf("write ripgrep's settings: %w", err)
	}
	command.Env = append(environment(), append(command.Env, "RIPGREP_CONFIG_PATH="+RipgrepConfig(setup))...)
	ctx, kill := context.WithCancel(ctx)
	process, err := proc.Start(ctx, command)
	if err != nil {
		kill()
		return nil, Permanentf("start %s: %v", title, err)
	}
	logger := hclog.FromContext(ctx)
	logger.Debug("started "+title, "pid", process.Pid())
	p := &Process{Title: title, Stdin: process.Stdin, Stdout: process.Stdout, Stderr: process.Stderr,
		Wait: process.Wait, Kill: kill}
	p.Close = func() {
		kill()
		process.Close()
		if stderr := p.Stderr(); stderr != "" {
			logger.Debug(title+"'s standard error", "text", stderr)
		}
	}
	return p, nil
}

// RipgrepConfig is the path of the settings that keep a change's .ignore or .gitignore from hiding
// files from an agent's search.
func RipgrepConfig(setup sdk.Setup) string { return filepath.Join(setup.Scratch, "ripgreprc") }

// environment has no relative folder on PATH, such as node_modules/.bin. An agent and its tools
// work in the snapshot, and would find the change's programs there.
func environment() []string {
	relative := func(folder string) bool { return !filepath.IsAbs(folder) }
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), relative)
	return append(os.Environ(), "PATH="+strings.Join(folders, string(filepath.ListSeparator)))
}

// Ask runs a short command of an agent's in an empty folder, and returns what it printed. A command
// that fails may print nothing; the call itself then shows what is wrong.
func Ask(ctx context.Context, command []string, args ...string) string {
	dir, err := os.MkdirTemp("", "empanel-")
	if err != nil {
		return ""
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeout(ctx, 2*Linger)
	defer cancel()
	process, err := proc.Start(ctx, proc.Command{Args: slices.Concat(command, args), Dir: dir, Env: environment()})
	if err != nil {
		return ""
	}
	process.Send("")
	out, _ := io.ReadAll(io.LimitReader(process.Stdout, 8<<10))
	process.Close()
	return string(out) + "\n" + process.Stderr()
}

// Next decodes the next object into event. It returns false at the end of the output. An event
// that is of no use to the caller may have fields of other types, and those are left as they are.
// Only LF ends a line, since agents write U+2028 raw inside JSON.
func (p *Process) Next(event any) (bool, error) {
	if p.lines == nil {
		p.lines = bufio.NewScanner(p.Stdout)
		p.lines.Buffer(nil, MaxLine+1)
	}
	for len(p.unescaped) == 0 && p.lines.Scan() {
		line := bytes.TrimSpace(p.lines.Bytes())
		if len(line) == 0 {
			continue
		}
		if line[0] == '{' {
			if _, broken := errors.AsType[*json.SyntaxError](json.Unmarshal(line, event)); !broken {
				return true, nil
			}
		}
		if p.unescaped, line = Unescape(p.lines.Bytes()); len(line) > 0 {
			p.chatter += "\n" + string(line[:min(len(line), 300)])
			p.chatter = p.chatter[max(0, len(p.chatter)-1000):]
		}
	}
	if len(p.unescaped) > 0 {
		_ = json.Unmarshal(p.unescaped[0], event) // It is valid.
		p.unescaped = p.unescaped[1:]
		return true, nil
	}
	if errors.Is(p.lines.Err(), bufio.ErrTooLong) {
		return false, errors.New("the agent wrote a line of more than 64 MiB")
	}
	return false, p.lines.Err()
}

// Send writes text to standard input and closes it. Like Tell, it does not block.
func (p *Process) Send(text string) {
	go func() {
		_, _ = io.WriteString(p.Stdin, text)
		_ = p.Stdin.Close()
	}()
}

// ErrLingered is the error of an agent that had to be killed after it had said its last.
var ErrLingered = errors.New("it did not exit, and was killed")

// Finish closes standard input and waits for the agent to exit, but for no longer than limit.
func (p *Process) Finish(limit time.Duration) error {
	_ = p.Stdin.Close()
	timer := time.AfterFunc(limit, p.Kill)
	err := p.Wait()
	if !timer.Stop() && err != nil {
		return ErrLingered
	}
	return err
}

// Tell writes each message as a line of JSON. It does not block, because the agent may want its
// output read before it reads any more. An agent that is gone shows in its exit.
func (p *Process) Tell(messages ...any) {
	go func() {
		for _, message := range messages {
			_ = json.NewEncoder(p.Stdin).Encode(message)
		}
	}()
}

// Said returns the last that the agent wrote besides its events.
func (p *Process) Said() string { return strings.TrimSpace(p.Stderr() + p.chatter) }

// Unfinished explains an agent that exited without a finished answer.
func (p *Process) Unfinished(exit error) sdk.Failure {
	said := p.Said()
	f := Failed("%s ended without a finished answer", p.Title)
	f.Permanent = sdk.IsPermanent(said)
	if proc.Killed(exit) {
		f = sdk.Failure{Reason: sdk.StopTerminated, Message: fmt.Sprintf("%s was terminated (%v)", p.Title, exit)}
	} else if exit != nil {
		f.Message = fmt.Sprintf("%s failed (%v)", p.Title, exit)
	}
	if said != "" {
		f.Message += ": " + said
	}
	return f
}
