package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/empanel-dev/empanel/sdk/proc"
	"github.com/empanel-dev/empanel/sdk/secret"
)

// maxOutput bounds each of a program's two streams.
const maxOutput = 64 << 20

// output is what one run of a program left.
type output struct {
	stdout, stderr string
	code           int
	// death is set when a signal ended it.
	death error
}

func run(ctx context.Context, args []string, dir, input string) (output, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stdout, stderr := &capped{stop: stop}, &capped{stop: stop}
	process, err := proc.Start(ctx, proc.Command{
		Args: args, Dir: dir, Stderr: stderr,
		Env: append(os.Environ(), "NO_COLOR=1", "PWD="+dir),
	})
	if err != nil {
		return output{}, fmt.Errorf("%s did not start: %w", args[0], err)
	}
	process.Send(input)
	_, readErr := io.Copy(stdout, process.Stdout)
	err = process.Wait()
	process.Close()
	if err := errors.Join(context.Cause(ctx), readErr); err != nil {
		return output{}, fmt.Errorf("%s was stopped: %w", args[0], err)
	}
	out := output{stdout: stdout.text(), stderr: stderr.text()}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && !proc.Killed(err) {
		out.code = exit.ExitCode()
	} else {
		out.death = err
	}
	return out, nil
}

// capped collects a stream, and stops the program when there is too much of it.
type capped struct {
	data bytes.Buffer
	stop context.CancelCauseFunc
}

func (c *capped) Write(p []byte) (int, error) {
	if c.data.Len()+len(p) > maxOutput {
		c.stop(errors.New("it printed more than 64 MiB; have it print less"))
		return len(p), nil
	}
	return c.data.Write(p)
}

func (c *capped) text() string {
	data, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), c.data.Bytes())
	return string(data)
}

var (
	// trace starts the last words of a Go or Python program. Python exits 1, as if it had found something,
	// and a pipe or a wrapper may turn that into 0.
	trace = regexp.MustCompile(`^(panic: |Traceback \(most recent call last\):)`)
	// goFailure is how the go command tells of a package that it could not load or compile. It then
	// prints the compiler's errors in the form of diagnostics, and analyses nothing that imports it.
	goFailure = regexp.MustCompile(`^(vet(\.exe)?: |# [\w.~/-]+( \[\S+\])?$|go: (errors? |updates to ` +
		`|inconsistent |cannot )|found packages |\s+imports .*import cycle|\S+\.go: (parsing|multiple) //go:build` +
		`|\s*\S+\.go:\d+:\d+: (.* not terminated$|illegal |unexpected NUL|unknown escape|missing import path` +
		`|no required module provides|missing go\.sum entry|package \S+ is not in std|cannot find |module \S+` +
		`|\S+@v\d\S*: |reading \S+: |expected |pattern \S+: |use of internal package|import "\S+" is a program` +
		`|(invalid|malformed) import path|ambiguous import|"\S+" is relative))`)
)

// crashed returns an error if the run shows, whatever its diagnostics, that the work was not done.
func (l *linter) crashed(out output) error {
	if out.death != nil {
		return fmt.Errorf("was killed (%w)", out.death)
	}
	if out.code != 0 && !slices.Contains(l.ExitCodes, out.code) {
		return fmt.Errorf("exited with code %d; if that means that it found something, add it to options.exit_codes",
			out.code)
	}
	for line := range strings.Lines(out.stderr) {
		line = strings.TrimRight(line, "\r\n")
		if trace.MatchString(line) || out.code != 0 && goFailure.MatchString(line) {
			return fmt.Errorf("could not do its work: %s", clip(line, 300))
		}
	}
	if l.crash == nil {
		return nil
	}
	for line := range strings.Lines(out.stdout + "\n" + out.stderr) {
		if line = strings.TrimRight(line, "\r\n"); l.crash.MatchString(line) {
			return fmt.Errorf("printed a line that matches options.crash_pattern: %s", clip(line, 300))
		}
	}
	return nil
}

// tail returns the last lines that the program printed, to end an error with.
func (o output) tail() string {
	text := cmp.Or(strings.TrimSpace(o.stderr), strings.TrimSpace(o.stdout))
	if text == "" {
		return ""
	}
	lines := strings.Split(text, "\n")
	tail := "\nIts output ends:"
	for _, line := range lines[max(0, len(lines)-8):] {
		tail += "\n  " + clip(line, 300)
	}
	return tail
}

// clip masks before it cuts, since half a credential has no shape to be known by.
func clip(text string, limit int) string {
	runes := []rune(secret.Mask(text))
	if len(runes) <= limit {
		return string(runes)
	}
	return string(runes[:limit]) + "…"
}
