// Package relay is the executor that lets any outside agent, or a person, answer through a folder.
package relay

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/natefinch/atomic"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

const (
	poll      = 100 * time.Millisecond
	maxAnswer = 16 << 20
)

// New returns the executor.
func New() *sdk.Executor {
	const about = "The folder for requests and answers. It is made if it is missing."
	return &sdk.Executor{
		Name: "relay", Title: "Relay",
		Doc:     "Writes each call to a folder, and waits for an agent or a person to answer.",
		Options: agent.Schema[options](map[string]string{"dir": about}, nil), Tools: true, Writes: true,
		Check: check, Prompt: prompt,
	}
}

type options struct {
	Dir string `json:"dir"`
}

func folder(raw sdk.Options) (string, error) {
	var o options
	if err := raw.Decode(&o); err != nil {
		return "", err
	} else if o.Dir == "" {
		return "", errors.New("options.dir is empty; name the folder for requests and answers")
	} else if !filepath.IsAbs(o.Dir) {
		o.Dir = filepath.Join(raw.Dir, o.Dir)
	}
	if info, err := os.Stat(o.Dir); err == nil && !info.IsDir() {
		return "", fmt.Errorf("options.dir names %s, which is a file; name a folder", o.Dir)
	}
	return o.Dir, nil
}

func check(_ context.Context, setup sdk.Setup) (sdk.Ready, error) {
	dir, err := folder(setup.Options)
	return sdk.Ready{Found: "requests go to " + dir}, err
}

func prompt(ctx context.Context, setup sdk.Setup, p sdk.Prompt) sdk.Outcome {
	dir, err := folder(setup.Options)
	if err == nil {
		err = create(dir)
	}
	if err != nil {
		return agent.Permanent(err.Error())
	}
	c := call{dir: dir, id: idOf(setup, p.Text)}
	c.text = request(setup, p.Text, c.path(".answer"))
	p.Report(sdk.Progress{Action: "waiting for an answer to " + c.path(".request.md")})
	text, err := c.wait(ctx)
	if ctx.Err() != nil && err != nil {
		return agent.Stopped(ctx)
	} else if err != nil {
		return agent.Permanent(err.Error())
	}
	return sdk.Success{Text: text}
}

// create keeps a new folder out of git's sight, or its files would join the change that they are about.
func create(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("options.dir cannot be made: %w", err)
	}
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600)
}

// idOf is the same after a restart, so that an answer which came meanwhile is found. A fix is the
// exception: its worth is in the files of a folder that a restart fills anew.
func idOf(setup sdk.Setup, prompt string) string {
	parts := []any{setup.Model, setup.Thinking, setup.System, prompt}
	if setup.Write {
		parts = append(parts, time.Now().String())
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func request(setup sdk.Setup, prompt, answer string) string {
	rights := "Read the files there as you need, and change none."
	if setup.Write {
		rights = "Make your edits there, and nowhere else."
	}
	if setup.Model != "" {
		rights += "\nThe model that was asked for is " + setup.Model + "."
	}
	return fmt.Sprintf("# Request\n\nRoot: %s\n\nThat folder holds the repository. %s\n"+
		"Write your whole answer to a file of another name, and then rename that to:\n\n    %s\n\n"+
		"# System prompt\n\n%s\n\n# Prompt\n\n%s\n",
		setup.Root, rights, answer, strings.TrimSpace(setup.System), prompt)
}

// call is one request in the folder.
type call struct{ dir, id, text string }

func (c call) path(ending string) string { return filepath.Join(c.dir, c.id+ending) }

// wait leaves the request in place when ctx ends, since someone may be at work on it.
func (c call) wait(ctx context.Context) (string, error) {
	for written := false; ; written = true {
		if text, err := c.take(); !errors.Is(err, fs.ErrNotExist) {
			return text, err
		}
		// One from before a restart may name another root, and one that is gone was taken by a twin call.
		if _, err := os.Stat(c.path(".request.md")); err != nil || !written {
			if err := atomic.WriteFile(c.path(".request.md"), strings.NewReader(c.text)); err != nil {
				return "", fmt.Errorf("the request cannot be written; check options.dir: %w", err)
			}
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(poll):
		}
	}
}

// take reads the answer, and moves it and its request to the folder done, so that it serves once.
func (c call) take() (string, error) {
	file, err := os.Open(c.path(".answer"))
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxAnswer+1), unicode.BOMOverride(transform.Nop)))
	info, statErr := file.Stat()
	if err := errors.Join(err, statErr, file.Close()); err != nil {
		return "", fmt.Errorf("the answer cannot be read; put another in its place: %w", err)
	} else if info.Size() > maxAnswer {
		return "", fmt.Errorf("%s is over 16 MiB; put a shorter answer in its place", file.Name())
	}
	done := call{dir: filepath.Join(c.dir, "done"), id: c.id}
	if err := os.MkdirAll(done.dir, 0o700); err != nil {
		return "", err
	}
	// The request goes first, so that it is never seen without its answer. It may be gone already.
	_ = os.Rename(c.path(".request.md"), done.path(".request.md"))
	return string(text), os.Rename(c.path(".answer"), done.path(".answer"))
}
