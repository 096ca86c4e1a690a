package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// textOrJSON is the --format of a command that has no other.
type textOrJSON struct{ json bool }

func (f *textOrJSON) register(cmd *cobra.Command, what string) {
	cmd.Flags().Var(f, "format", "write "+what+" as `FORMAT`: text or json")
}

func (*textOrJSON) Type() string { return "string" }

func (f *textOrJSON) String() string {
	if f.json {
		return "json"
	}
	return "text"
}

func (f *textOrJSON) Set(format string) error {
	if f.json = strings.EqualFold(format, "json"); !f.json && !strings.EqualFold(format, "text") {
		return errors.New("it is not text or json")
	}
	return nil
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// readInput reads a file, or stdin for "-", up to one byte past the limit.
func readInput(ctx context.Context, name string, limit int64) ([]byte, error) {
	file := os.Stdin
	if name != "-" {
		var err error
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(io.LimitReader(file, limit+1))
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done(): // A read from a terminal cannot be cancelled.
		return nil, ctx.Err()
	}
}

func interactive() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

var stdin = bufio.NewReader(os.Stdin)

// ask returns the user's line, or "" on Ctrl-C.
func ask(ctx context.Context, question string) string {
	fmt.Fprint(os.Stderr, question)
	answer := make(chan string, 1)
	go func() {
		line, _ := stdin.ReadString('\n')
		answer <- strings.TrimSpace(line)
	}()
	select {
	case line := <-answer:
		return line
	case <-ctx.Done():
		return ""
	}
}
