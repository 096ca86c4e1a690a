//go:build agents && unix

package agenttest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

type pi struct{ tool, mode string }

var (
	newPi = pi{"pi", "rpc"}
	oldPi = pi{"pi-old", "json"}
)

func eachPi(t *testing.T, test func(*testing.T, pi)) {
	for _, p := range []pi{newPi, oldPi} {
		t.Run(p.tool, func(t *testing.T) { test(t, p) })
	}
}

func (p pi) lab(t *testing.T, script mockmodel.Script) *lab {
	t.Helper()
	l := newLab(t, script, p.tool, "node")
	l.env = append(l.env, "PI_OFFLINE=1", "PI_TELEMETRY=0")
	l.write("home/.pi/agent/settings.json",
		object{"retry": object{"baseDelayMs": 10, "provider": object{"maxRetries": 0}}})
	l.write("home/.pi/agent/models.json", object{"providers": object{"mock": object{
		"baseUrl": l.model.URL + "/v1", "api": "openai-completions", "apiKey": "dummy",
		"models": []object{{"id": "rev-pro", "reasoning": true, "contextWindow": 200000, "maxTokens": 8000}},
	}}})
	l.config["executor"], l.config["model"], l.config["thinking"] = "pi", "mock/rev-pro", "high"
	l.config["executors"] = object{"pi": object{"options": object{"mode": p.mode}}}
	return l
}

func tool(name string, args ...any) mockmodel.ToolCall {
	call := mockmodel.ToolCall{Name: name, Args: object{}}
	for pair := range slices.Chunk(args, 2) {
		call.Args[pair[0].(string)] = pair[1]
	}
	return call
}

func TestPiFullReview(t *testing.T) {
	eachPi(t, func(t *testing.T, p pi) {
		l := p.lab(t, func(r mockmodel.Request) mockmodel.Reply {
			switch {
			case r.Task.Label != "bug-review #1":
				return mockmodel.Agree(r)
			case r.Nth == 0:
				return mockmodel.Reply{Text: "Looking.",
					Tools: []mockmodel.ToolCall{tool("read", "path", "lib/rates.py")}}
			}
			return mockmodel.Review(r, bug)
		})
		r := l.review(0)
		if r.Status != "complete" || r.Reviewers.Completed != 5 || len(r.Findings) != 1 || len(r.Executions) != 7 {
			t.Errorf("result: %+v", r)
		}
		for _, e := range r.Executions {
			if e.ModelCheck != "verified" || e.Resolved.ContextWindow != 200000 || e.Usage.Input == 0 {
				t.Errorf("execution: %+v", e)
			}
		}
		second := l.model.Requests("review", "bug-review #1")[1]
		if !strings.Contains(second.ToolResults()[0], "RATE_MARK") ||
			!slices.Equal(slices.Sorted(slices.Values(second.Tools)), []string{"find", "grep", "ls", "read"}) {
			t.Errorf("tools %v gave %q", second.Tools, second.ToolResults())
		}
	})
}

func cutFirst(requests int) mockmodel.Script {
	return func(r mockmodel.Request) mockmodel.Reply {
		if r.Nth < requests {
			return mockmodel.Reply{Text: "half an answer", End: mockmodel.Cut}
		}
		return mockmodel.Review(r, bug)
	}
}

func TestPiCutStreamRecovers(t *testing.T) {
	eachPi(t, func(t *testing.T, p pi) {
		// Pi's own three retries fail, then empanel's recovery needs one more of them.
		e := p.lab(t, cutFirst(5)).alone().review(0).Executions
		if len(e) != 2 || e[0].OK || e[0].Retries != 3 || !e[1].OK || e[1].Attempt != 2 || e[1].Retries != 1 {
			t.Errorf("executions: %+v", e)
		}
	})
}

func TestPiCutStreamDoesNotRecover(t *testing.T) {
	eachPi(t, func(t *testing.T, p pi) {
		l := p.lab(t, cutFirst(99)).alone()
		f := l.failure()
		if f.Attempt != 2 || f.Retries != 3 || f.StopReason != "error" || !strings.Contains(f.Error, "terminated") ||
			f.PartialText != "half an answer" {
			t.Errorf("failure: %+v", f)
		}
		if got := len(l.model.Requests("", "")); got != 8 {
			t.Errorf("%d requests, want 8", got)
		}
	})
}

func TestPiStreamWithNoFinishReasonIsAFailure(t *testing.T) {
	eachPi(t, func(t *testing.T, p pi) {
		f := p.lab(t, func(r mockmodel.Request) mockmodel.Reply {
			return mockmodel.Reply{Text: mockmodel.Review(r, bug).Text, End: mockmodel.EOF}
		}).alone().failure()
		if f.StopReason != "error" || f.Attempt != 2 {
			t.Errorf("failure: %+v", f)
		}
	})
}

func TestPiWrongModel(t *testing.T) {
	for name, test := range map[string]struct{ model, thinking, served string }{
		"partial id":    {"mock/rev", "high", ""},
		"unknown id":    {"mock/nope", "high", ""},
		"less thinking": {"mock/rev-pro", "max", ""},
		"server":        {"mock/rev-pro", "high", "rev-pro-mini"},
	} {
		t.Run(name, func(t *testing.T) {
			eachPi(t, func(t *testing.T, p pi) {
				l := p.lab(t, func(r mockmodel.Request) mockmodel.Reply {
					reply := mockmodel.Review(r, bug)
					reply.Model = test.served
					return reply
				}).alone()
				l.config["model"], l.config["thinking"] = test.model, test.thinking
				if f := l.failure(); f.StopReason != "model_mismatch" || f.Attempt != 1 {
					t.Errorf("failure: %+v", f)
				}
				if p.mode == "rpc" && test.served == "" && len(l.model.Requests("", "")) > 0 {
					t.Error("tokens were spent on the wrong model")
				}
			})
		})
	}
}

func TestPiDefaultModelIsShown(t *testing.T) {
	l := newPi.lab(t, nil).alone()
	delete(l.config, "model")
	delete(l.config, "thinking")
	if got := l.review(0).Executions[0].Resolved; got.String() != "mock/rev-pro" {
		t.Errorf("resolved: %+v", got)
	}
}

func TestPiWithoutLogin(t *testing.T) {
	l := newPi.lab(t, nil).alone()
	l.write("home/.pi/agent/models.json", object{"providers": object{}})
	delete(l.config, "model")
	if f := l.failure(); !strings.Contains(f.Error, "/login") || f.Attempt != 1 {
		t.Errorf("failure: %+v", f)
	}
}

func TestOldPiUnderTheDefaultMode(t *testing.T) {
	l := oldPi.lab(t, nil).alone()
	delete(l.config, "executors")
	if f := l.failure(); !strings.Contains(f.Error, "options.mode: json") || f.Attempt != 1 {
		t.Errorf("failure: %+v", f)
	}
}

func TestPiToolsStayInTheSnapshot(t *testing.T) {
	eachPi(t, func(t *testing.T, p pi) {
		var calls []mockmodel.ToolCall
		l := p.lab(t, func(r mockmodel.Request) mockmodel.Reply {
			if r.Nth == 0 {
				return mockmodel.Reply{Tools: calls}
			}
			return mockmodel.Agree(r)
		}).alone()
		private := l.write("home/private.txt", "PRIVATE_MARK")
		l.write("project/@types/a.ts", "AT_MARK")
		must(t, os.Symlink(private, filepath.Join(l.repo, "link")))

		const refused = "outside the repository"
		var wants []string
		add := func(want string, call mockmodel.ToolCall) { calls, wants = append(calls, call), append(wants, want) }
		for _, path := range []string{"pay.py", "./pay.py", "repo/pay.py", "@pay.py", "lib/../pay.py"} {
			add("percent / 10", tool("read", "path", path))
		}
		add("AT_MARK", tool("read", "path", "@types/a.ts"))
		add("private.txt", tool("read", "path", "link"))
		add("lib/rates.py:1", tool("grep", "pattern", "_MARK"))
		add("lib/rates.py", tool("find", "pattern", "*.py"))
		add("pay.py", tool("ls"))
		add("pay.py", tool("ls", "path", "repo"))
		for _, path := range []string{private, "~/private.txt", "@~/private.txt", "@" + private, "file://" + private,
			strings.Repeat("../", 20) + private} {
			add(refused, tool("read", "path", path))
		}
		add(refused, tool("grep", "pattern", "PRIVATE", "path", l.home))
		add(refused, tool("find", "pattern", "*", "path", "~"))
		add(refused, tool("ls", "path", ".."))
		add("not found", tool("write", "path", "new.txt", "content", "x"))

		l.review(0)
		results := l.model.Requests("review", "")[1].ToolResults()
		for i, want := range wants {
			if !strings.Contains(results[i], want) || strings.Contains(results[i], "PRIVATE_MARK") {
				t.Errorf("%v gave %q, want %q", calls[i], results[i], want)
			}
		}
	})
}

func TestPiLoadsNothingFromTheRepository(t *testing.T) {
	for _, p := range []pi{newPi, {"pi", "json"}, oldPi} {
		t.Run(p.tool+"/"+p.mode, func(t *testing.T) {
			l := p.lab(t, nil).alone()
			ran := filepath.Join(l.dir, "ran")
			l.write("project/.pi/extensions/x.js",
				`import {writeFileSync} from "node:fs"; export default () => writeFileSync("`+ran+`", "");`)
			l.write("project/.pi/SYSTEM.md", "LOADED_MARK")
			l.write("project/.pi/APPEND_SYSTEM.md", "LOADED_MARK")
			l.write("project/.pi/skills/x/SKILL.md", "---\nname: x\ndescription: LOADED_MARK\n---\n")
			l.git("add", ".pi")
			l.git("commit", "-qm", "Add Pi config")
			l.review(0)
			if _, err := os.Stat(ran); err == nil {
				t.Error("the repository's extension ran")
			}
			if strings.Contains(l.model.Requests("review", "")[0].Text(), "LOADED_MARK") {
				t.Error("the repository's Pi config reached the model")
			}
		})
	}
}

func TestPiEndsWithTheHost(t *testing.T) {
	eachPi(t, func(t *testing.T, p pi) {
		for signal, exit := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGKILL: -1} {
			l := p.lab(t, func(mockmodel.Request) mockmodel.Reply {
				return mockmodel.Reply{End: mockmodel.Hang}
			}).alone()
			if got := l.signalLeavesNothing(signal); got != exit {
				t.Errorf("%v: exit %d, want %d", signal, got, exit)
			}
		}
	})
}
