package relay

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/empanel-dev/empanel/sdk"
)

type lab struct {
	*testing.T
	setup sdk.Setup
	dir   string
}

func inLab(t *testing.T, test func(l *lab)) {
	synctest.Test(t, func(t *testing.T) {
		home := t.TempDir()
		options := sdk.Options{JSON: []byte(`{"dir": "box"}`), Dir: home}
		test(&lab{t, sdk.Setup{Root: "/copy/0/repo", System: "SYSTEM", Options: options}, filepath.Join(home, "box")})
	})
}

// ask starts a call, and returns once that waits or has ended.
func (l *lab) ask(ctx context.Context, text string) <-chan sdk.Outcome {
	outcome, setup := make(chan sdk.Outcome, 1), l.setup
	go func() { outcome <- prompt(ctx, setup, sdk.Prompt{Text: text, Report: func(sdk.Progress) {}}) }()
	synctest.Wait()
	return outcome
}

// request returns the only one that is open, and where its answer goes.
func (l *lab) request() (text, answer string) {
	l.Helper()
	names, _ := filepath.Glob(filepath.Join(l.dir, "*.request.md"))
	if len(names) != 1 {
		l.Fatalf("want one request, got %q", names)
	}
	data, _ := os.ReadFile(names[0])
	return string(data), strings.TrimSuffix(names[0], ".request.md") + ".answer"
}

func (l *lab) answer(text string) {
	l.Helper()
	if _, name := l.request(); os.WriteFile(name, []byte(text), 0o600) != nil {
		l.Fatal("the answer was not written")
	}
}

func (l *lab) expect(outcome <-chan sdk.Outcome, want string) {
	l.Helper()
	got := <-outcome
	if failure, failed := got.(sdk.Failure); failed {
		got = sdk.Success{Text: fmt.Sprintf("failed (%s): %s", failure.Reason, failure.Message)}
	}
	if success := got.(sdk.Success); !strings.Contains(success.Text, want) || success.Model != nil {
		l.Errorf("want %q and no model, got %+v", want, success)
	}
}

func TestAnAnswerServesOnce(t *testing.T) {
	inLab(t, func(l *lab) {
		for saved, want := range map[string]string{"\uFEFFCafé": "Café", "\xff\xfeO\x00K\x00": "OK"} {
			outcome := l.ask(l.Context(), "PROMPT")
			text, answer := l.request()
			for _, part := range []string{"Root: /copy/0/repo\n", answer, "SYSTEM", "PROMPT", "change none"} {
				if !strings.Contains(text, part) {
					l.Errorf("no %q in:\n%s", part, text)
				}
			}
			l.answer(saved)
			if got := <-outcome; got != (sdk.Success{Text: want}) {
				l.Errorf("want %q, got %+v", want, got)
			}
		}
		if left, _ := filepath.Glob(filepath.Join(l.dir, "*")); len(left) != 2 {
			l.Errorf("want only .gitignore and done, got %q", left)
		}
	})
}

func TestARequestOutlivesItsRun(t *testing.T) {
	inLab(t, func(l *lab) {
		for _, root := range []string{"/copy/0/repo", "/copy/1/repo"} {
			ctx, cancel := context.WithCancel(l.Context())
			l.setup.Root = root
			outcome := l.ask(ctx, "PROMPT")
			cancel()
			l.expect(outcome, "failed (aborted)")
			if text, _ := l.request(); !strings.Contains(text, root) {
				l.Errorf("the request names an old root:\n%s", text)
			}
		}
		l.answer("Meanwhile")
		l.expect(l.ask(l.Context(), "PROMPT"), "Meanwhile")
	})
}

func TestAFixIsNotAnsweredByOneFromBeforeARestart(t *testing.T) {
	inLab(t, func(l *lab) {
		l.setup.Write = true
		for range 2 {
			ctx, cancel := context.WithTimeout(l.Context(), time.Minute)
			l.expect(l.ask(ctx, "PROMPT"), "failed")
			cancel()
			text, answer := l.request()
			if !strings.Contains(text, "Make your edits there") {
				l.Error(text)
			}
			l.answer("Edited the old copy.")
			_ = os.Remove(strings.TrimSuffix(answer, ".answer") + ".request.md")
		}
	})
}

func TestTwinCallsEachGetAnAnswer(t *testing.T) {
	inLab(t, func(l *lab) {
		first := l.ask(l.Context(), "PROMPT")
		time.Sleep(poll / 2)
		second := l.ask(l.Context(), "PROMPT")
		l.answer("One")
		l.expect(first, "One")
		time.Sleep(poll)
		l.answer("Two")
		l.expect(second, "Two")
	})
}

func TestWhatCannotWorkIsRefused(t *testing.T) {
	inLab(t, func(l *lab) {
		outcome := l.ask(l.Context(), "PROMPT")
		l.answer(strings.Repeat("x", maxAnswer+1))
		l.expect(outcome, "over 16 MiB")
		l.setup.Options.JSON = []byte(`{"dir": "box/.gitignore"}`)
		if _, err := check(l.Context(), l.setup); err == nil || !strings.Contains(err.Error(), "is a file") {
			l.Errorf("got %v", err)
		}
	})
}
