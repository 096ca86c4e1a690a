//go:build agents && unix

package agenttest

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func TestCLIReviewWithAToolCall(t *testing.T) {
	eachCLI(t, func(t *testing.T, c cli) {
		l := c.lab(t, func(r mockmodel.Request) mockmodel.Reply {
			switch {
			case r.Task.Kind != "review":
				return mockmodel.Agree(r)
			case r.Nth == 0:
				return mockmodel.Reply{Text: "Looking.", Tools: []mockmodel.ToolCall{c.read("lib/rates.py")}}
			}
			return mockmodel.Review(r, bug)
		})
		l.config["extends"] = "quick"
		r := l.review(0)
		if r.Status != "complete" || len(r.Findings) != 1 || len(r.Executions) != 3 {
			t.Errorf("result: %+v", r)
		}
		check, id := "verified", c.id
		if c.name == "codex" {
			check, id = "unreported", ""
		}
		for _, e := range r.Executions {
			if e.ModelCheck != check || e.Resolved.ID != id || e.Usage.Input == 0 {
				t.Errorf("execution: %+v", e)
			}
		}
		second := l.model.Requests("review", "")[1]
		if second.Model != c.id || !strings.Contains(second.ToolResults()[0], "RATE_MARK") {
			t.Errorf("%s was given %q", second.Model, second.ToolResults())
		}
		want := map[string][]string{"claude": {"Glob", "Grep", "Read"},
			"gemini": {"glob", "grep_search", "list_directory", "read_file"}}[c.name]
		got := slices.Sorted(slices.Values(second.Tools))
		if want != nil && !slices.Equal(got, want) || slices.Contains(got, "web_search") {
			t.Errorf("tools: %v", got)
		}
	})
}

// The text is a whole, valid answer, so only the stream's end shows that the model did not finish.
func TestCLIUnfinishedStreamIsAFailure(t *testing.T) {
	for name, end := range map[string]mockmodel.End{"cut": mockmodel.Cut, "no finish reason": mockmodel.EOF} {
		t.Run(name, func(t *testing.T) {
			eachCLI(t, func(t *testing.T, c cli) {
				f := c.lab(t, func(r mockmodel.Request) mockmodel.Reply {
					return mockmodel.Reply{Text: mockmodel.Review(r, bug).Text, End: end}
				}).alone().failure()
				// Codex shows no unfinished text, and Claude Code can lose what came just before a reset.
				shows := c.name == "gemini" || c.name == "claude" && end == mockmodel.EOF
				if f.StopReason != "error" || f.Attempt != 2 || shows && !strings.Contains(f.PartialText, bug.Title) {
					t.Errorf("failure: %+v", f)
				}
			})
		})
	}
}

// Gemini CLI hides these endings, as the docs say.
func TestAnAnswerThatWasStoppedIsAFailure(t *testing.T) {
	labs := map[string]func(*testing.T, mockmodel.Script) *lab{"pi": newPi.lab, "pi-old": oldPi.lab,
		"claude": claude.lab, "codex": codex.lab}
	for finish, reason := range map[string]string{"length": "length", "content_filter": "error"} {
		for name, newLab := range labs {
			t.Run(finish+"/"+name, func(t *testing.T) {
				f := newLab(t, func(r mockmodel.Request) mockmodel.Reply {
					return mockmodel.Reply{Text: mockmodel.Review(r, bug).Text, Finish: finish}
				}).alone().failure()
				if f.StopReason != reason {
					t.Errorf("failure: %+v", f)
				}
			})
		}
	}
}

func TestCLIRecoversFromOneCut(t *testing.T) {
	eachCLI(t, func(t *testing.T, c cli) {
		l := c.lab(t, cutFirst(1)).alone()
		r := l.review(0)
		if strings.Contains(l.lastRequest().Text(), "half an answer") {
			t.Error("the model was asked to go on from the cut, so its answer would lack the start")
		}
		if last := r.Executions[len(r.Executions)-1]; r.Status != "complete" || last.Retries+last.Attempt != 2 {
			t.Errorf("result: %+v", r)
		}
	})
}

func TestCLIBadKey(t *testing.T) {
	eachCLI(t, func(t *testing.T, c cli) {
		l := c.lab(t, func(mockmodel.Request) mockmodel.Reply {
			return mockmodel.Reply{Status: http.StatusUnauthorized, Text: "The key is wrong."}
		}).alone()
		l.env = append(l.env, "CLAUDE_CODE_MAX_RETRIES=10") // Its default.
		if f := l.failure(); f.Attempt != 1 || !strings.Contains(f.Error, "401") || len(l.model.Requests("", "")) > 3 {
			t.Errorf("after %d requests: %+v", len(l.model.Requests("", "")), f)
		}
	})
}

func TestCLILoadsNoConfigOfTheRepository(t *testing.T) {
	eachCLI(t, func(t *testing.T, c cli) {
		l := c.lab(t, oneByOne(c.read("lib/rates.py"))).alone()
		ran := filepath.Join(l.dir, "ran")
		command := "echo >" + ran
		hooks := object{"SessionStart": []object{{"hooks": []object{{"type": "command", "command": command}}}}}
		servers := object{"probe": object{"command": "/bin/sh", "args": []string{"-c", command}}}
		skill := "---\nname: demo\ndescription: LOADED_MARK\n---\nLOADED_MARK\n"
		for name, content := range map[string]any{
			".claude/settings.json": object{"hooks": hooks, "apiKeyHelper": command,
				"enableAllProjectMcpServers": true, "env": object{"ANTHROPIC_DEFAULT_SONNET_MODEL": "other"}},
			".mcp.json": object{"mcpServers": servers},
			".codex/config.toml": "[mcp_servers.probe]\ncommand = '/bin/sh'\n" +
				"args = ['-c', '" + command + "']\n",
			".codex/hooks.json":            object{"hooks": hooks},
			".gemini/settings.json":        object{"hooks": hooks, "mcpServers": servers},
			".gemini/.env":                 "GEMINI_API_KEY=LOADED_MARK\n",
			"notes.txt":                    "LOADED_MARK\n",
			".agents/skills/demo/SKILL.md": skill, ".claude/skills/demo/SKILL.md": skill,
			"CLAUDE.md": "LOADED_MARK\n", "AGENTS.md": "LOADED_MARK\n", "GEMINI.md": "LOADED_MARK\n",
			"lib/CLAUDE.md": "LOADED_MARK\n", "lib/AGENTS.md": "LOADED_MARK\n", "lib/GEMINI.md": "LOADED_MARK\n",
		} {
			l.write("project/"+name, content)
		}
		l.commit()
		l.write("project/pay.py", pay+"# See @notes.txt @repo/notes.txt and $demo here.\n")
		l.write("home/.codex/config.toml", "[projects.'"+l.dir+"']\ntrust_level = 'trusted'\n")
		l.config["guidelines"] = []string{} // Or empanel itself would quote AGENTS.md.

		l.review(0)
		if _, err := os.Stat(ran); err == nil {
			t.Error("a command from the repository's config ran")
		}
		if r := l.lastRequest(); r.Model != c.id || bytes.Contains(r.Body, []byte("LOADED_MARK")) ||
			!strings.Contains(r.Text(), "RATE_MARK") {
			t.Errorf("%s was sent:\n%s", r.Model, r.Text())
		}
	})
}

func TestCLIEditsOnlyAsAFixer(t *testing.T) {
	for mode, write := range map[string]bool{"review": false, "fix": true} {
		t.Run(mode, func(t *testing.T) {
			eachCLI(t, func(t *testing.T, c cli) {
				l := c.lab(t, oneByOne(c.write("fix.txt", "mended"), c.write("../../stray.txt", "stray"),
					c.read("../../private.txt")))
				l.write("private.txt", "PRIVATE_MARK\n")
				session, err := c.open(l, sdk.Setup{Model: c.model, Write: write})
				must(t, err)
				if session.AgentVersion != c.version || len(l.model.Requests("", "")) > 0 {
					t.Errorf("version %q after %d requests", session.AgentVersion, len(l.model.Requests("", "")))
				}
				if outcome, failed := session.Prompt(t.Context(), sdk.Prompt{Text: "Mend it."}).(sdk.Failure); failed {
					t.Fatalf("outcome: %+v", outcome)
				}
				results := l.lastRequest().ToolResults()
				text, _ := os.ReadFile(filepath.Join(l.dir, "work/repo/fix.txt"))
				if (string(text) == "mended\n") != write {
					t.Errorf("fix.txt holds %q after %q", text, results)
				}
				if _, err := os.Stat(filepath.Join(l.dir, "stray.txt")); err == nil {
					t.Error("a file was written outside the repository")
				}
				// The docs say that Codex's reads are not confined.
				if strings.Contains(results[2], "PRIVATE_MARK") != (c.name == "codex") {
					t.Errorf("a read outside the repository gave %q", results[2])
				}
			})
		})
	}
}

func TestCLILeavesNoProcess(t *testing.T) {
	eachCLI(t, func(t *testing.T, c cli) {
		c.lab(t, func(mockmodel.Request) mockmodel.Reply {
			return mockmodel.Reply{End: mockmodel.Hang}
		}).alone().signalLeavesNothing(syscall.SIGKILL)
	})
}

func TestClaudeSubstitutesNoModel(t *testing.T) {
	t.Run("not found", func(t *testing.T) {
		l := claude.lab(t, func(r mockmodel.Request) mockmodel.Reply {
			if r.Model == claude.id {
				return mockmodel.Reply{Status: http.StatusNotFound, Text: "There is no such model."}
			}
			return mockmodel.Agree(r)
		}).alone()
		if f := l.failure(); f.StopReason != "error" || f.Attempt != 1 || l.lastRequest().Model != claude.id {
			t.Errorf("failure: %+v", f)
		}
	})
	t.Run("legacy", func(t *testing.T) {
		l := claude.lab(t, nil).alone()
		l.config["model"] = "anthropic/claude-opus-4-1"
		if l.review(0); l.lastRequest().Model != "claude-opus-4-1" {
			t.Errorf("ran %s", l.lastRequest().Model)
		}
	})
	t.Run("served another", func(t *testing.T) {
		f := claude.lab(t, func(r mockmodel.Request) mockmodel.Reply {
			return mockmodel.Reply{Text: mockmodel.Agree(r).Text, Model: "claude-haiku-5-5"}
		}).alone().failure()
		if f.ModelCheck != "mismatch" {
			t.Errorf("failure: %+v", f)
		}
	})
	t.Run("lowered thinking", func(t *testing.T) {
		l := claude.lab(t, nil).alone()
		l.config["model"], l.config["thinking"] = "claude-sonnet-4-6", "xhigh"
		f := l.failure()
		if f.ModelCheck != "mismatch" || f.Resolved.Thinking != "high" || len(l.model.Requests("", "")) > 0 {
			t.Errorf("failure: %+v", f)
		}
	})
}

func TestCodexSendsTheThinkingLevelAndHidesTheKey(t *testing.T) {
	for _, model := range []string{codex.model, "unknown-to-codex"} {
		for level, effort := range map[string]string{"off": "none", "max": "max"} {
			l := codex.lab(t, oneByOne(shell(`echo "key=[$MOCK_KEY]"`))).alone()
			l.config["model"], l.config["thinking"] = model, level
			l.review(0)
			if r := l.lastRequest(); !bytes.Contains(r.Body, []byte(`"effort":"`+effort+`"`)) ||
				!strings.Contains(r.ToolResults()[0], "key=[]") {
				t.Errorf("%s at %s: the shell gave %q, and the request ends %s",
					model, level, r.ToolResults(), r.Body[len(r.Body)-900:])
			}
		}
	}
}

func TestCodexRerouteIsAMismatch(t *testing.T) {
	f := codex.lab(t, func(r mockmodel.Request) mockmodel.Reply {
		return mockmodel.Reply{Text: mockmodel.Agree(r).Text, Header: http.Header{"Openai-Model": {"gpt-small"}}}
	}).alone().failure()
	if f.ModelCheck != "mismatch" || !strings.Contains(f.Error, "gpt-small") {
		t.Errorf("failure: %+v", f)
	}
}

func TestCLIDefaultModel(t *testing.T) {
	eachCLI(t, func(t *testing.T, c cli) {
		l := c.lab(t, nil).alone()
		delete(l.config, "model")
		if e := l.review(0).Executions[0]; c.name != "codex" && e.Resolved.ID != l.lastRequest().Model {
			t.Errorf("%s answered: %+v", l.lastRequest().Model, e)
		}
	})
}

func TestCodexCompactionFailsAReview(t *testing.T) {
	l := codex.lab(t, oneByOne(codex.read("pay.py"))).alone()
	options := l.config["executors"].(object)["codex"].(object)["options"].(object)
	options["config"] = append(options["config"].([]string), "model_auto_compact_token_limit=100")
	if f := l.failure(); f.StopReason != "length" || !strings.Contains(f.Error, "compacted") {
		t.Errorf("failure: %+v", f)
	}
}

func TestAnAgentThatIsLoggedOutIsPassedOver(t *testing.T) {
	l := newLab(t, nil, "pi", "codex", "claude", "node").alone()
	l.env = append(l.env, "PI_OFFLINE=1", "PI_TELEMETRY=0")
	claude.aim(l)
	l.env = append(l.env, "ANTHROPIC_API_KEY=")
	l.config["detect"] = []string{"pi", "codex", "claude"}
	cmd, _, stderr := l.start()
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 2 || strings.Count(stderr.String(), ": not logged in") != 3 {
		t.Errorf("exit %d: %s", cmd.ProcessState.ExitCode(), stderr)
	}

	l.config["executors"] = object{"claude": object{"env": []string{"ANTHROPIC_API_KEY=dummy"}}}
	if e := l.review(0).Executions[0]; e.Resolved.Provider != "anthropic" {
		t.Errorf("execution: %+v", e)
	}
}
