package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"
)

// client is the SDK's own, on the real binary, in a repository with one new file.
type client struct {
	*testing.T
	*mcp.ClientSession
	dir string
	// onAsking, if set, is run when progress says that a model is being asked.
	onAsking atomic.Pointer[func()]
}

func connect(t *testing.T) *client {
	setup := &testscript.Env{WorkDir: t.TempDir()}
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+w", setup.WorkDir).Run() }) // Snapshots are read-only.
	if err := isolate(setup); err != nil {
		t.Fatal(err)
	}
	c := &client{T: t, dir: setup.WorkDir}
	c.write("repo/pay.py", "total = 0\n")
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Env = filepath.Join(c.dir, "repo"), setup.Vars
		return cmd
	}
	if err := command("git", "init", "-q").Run(); err != nil {
		t.Fatal(err)
	}
	options := &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			if run := c.onAsking.Load(); run != nil && strings.Contains(r.Params.Message, "asking") {
				(*run)()
			}
		},
	}
	var err error
	c.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "test"}, options).
		Connect(t.Context(), &mcp.CommandTransport{Command: command("empanel", "mcp", "--log-level", "debug")}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func (c *client) write(name, text string) {
	name = filepath.Join(c.dir, name)
	_ = os.MkdirAll(filepath.Dir(name), 0o755) // The write says if this failed.
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		c.Fatal(err)
	}
}

// script sets up one reviewer, whose answers follow the rule.
func (c *client) script(rule string) {
	c.write(".home/.config/empanel/config.yaml", `{extends: none, reviewers: {solo: {prompt: Find bugs.}},
  stages: [{kind: review}, {kind: aggregate}], executor: script, executors: {script: {options: {file: s.yaml}}}}`)
	c.write(".home/.config/empanel/s.yaml", "{version: 1, rules: [{label: ask, text: Because.}, "+rule+"]}")
}

func (c *client) call(ctx context.Context, tool, arguments string) (*mcp.CallToolResult, error) {
	params := &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}
	params.SetProgressToken(tool)
	return c.CallTool(ctx, params)
}

func (c *client) expect(tool, arguments string, isError bool, want string) string {
	c.Helper()
	result, err := c.call(c.Context(), tool, arguments)
	if err != nil {
		c.Fatal(err)
	}
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError != isError || !strings.Contains(text, want) || isError && result.StructuredContent != nil {
		c.Fatalf("%s %s: want %q and error %v, got %+v\n%s", tool, arguments, want, isError, result, text)
	}
	return text
}

func TestMCPToolsShareTheCommandsWork(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.expect("list", `{}`, true, "no review")
	c.expect("review", `{}`, true, "agent")
	c.expect("review", `{"pipeline": "checks"}`, false, "NO MODEL")
	c.script("{fault: error, message: THE-CAUSE, permanent: true}")
	c.expect("review", `{}`, true, "THE-CAUSE")
	c.expect("list", `{}`, true, "INCOMPLETE")
	c.expect("review", `{"staged": true}`, true, "Nothing was reviewed")

	c.script("{findings: [{path: pay.py, line: 1, severity: high, title: Zero, body: Scripted., confidence: 90}]}")
	var result struct{ Findings []struct{ ID string } }
	if err := json.Unmarshal([]byte(c.expect("review", `{}`, false, "SCRIPTED")), &result); err != nil {
		t.Fatal(err)
	}
	id := result.Findings[0].ID
	c.expect("list", `{}`, false, id)
	c.expect("ask", fmt.Sprintf(`{"id": %q, "question": "Why?"}`, id), false, "Because.")
	c.expect("dismiss", `{"id": "", "reason": "Any"}`, true, "id is empty")
	c.expect("dismiss", fmt.Sprintf(`{"id": %q, "reason": "Meant"}`, id), false, "Dismissed "+id)
	c.expect("list", `{}`, false, `"findings":[]`)

	c.write("repo/.empanel.yaml", "reviewers: {lint: {plugin: command, options: {command: [sh]}}}")
	c.expect("review", `{}`, true, "empanel trust")
}

func TestMCPCancellingEndsTheReview(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.script("{delay: 1h}")
	ctx, cancel := context.WithCancel(t.Context())
	c.onAsking.Store(new(func() { cancel() }))
	if result, err := c.call(ctx, "review", `{}`); err == nil {
		t.Fatalf("the call was not cancelled: %+v", result)
	}
	// The same call waits for the first one's lock, so it begins only if that one has ended.
	ctx, cancel = context.WithCancel(t.Context())
	c.onAsking.Store(new(func() { cancel() }))
	if result, err := c.call(ctx, "review", `{}`); err == nil {
		t.Fatalf("the second call was not cancelled: %+v", result)
	}
	if err := c.Close(); err != nil {
		t.Errorf("the server did not end by itself: %v", err)
	}
}
