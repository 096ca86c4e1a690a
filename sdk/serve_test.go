package sdk

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
)

// Text that is not UTF-8, and is longer than gRPC's default limit.
var awkward = "caf\xe9\x00" + strings.Repeat("x", 5<<20)

func TestCallCrossesUnchanged(t *testing.T) {
	setup := Setup{"p/id", "max", true, awkward, "/root", "/scratch", Options{[]byte(`{}`), "/dir"}, 9000}
	model := &Model{"p", "id", 1, 2, "high", Price{1, 2, 3, 4}, true, []string{"other"}, true}
	diagnostics := Diagnostics{model, 3, Usage{1, 2, 3, 4, 0.5}}
	progress := Progress{"read a.go", diagnostics.Usage, true, 7, 8}
	for _, outcome := range []Outcome{Success{diagnostics, awkward},
		Failure{diagnostics, StopLength, "m\xff", true, awkward, "l\xff"}} {
		closed := make(chan struct{})
		session, err := serve(t, &Executor{Open: func(_ context.Context, got Setup) (Session, error) {
			equal(t, setup, got)
			return Session{Model: model, AgentVersion: "1.2", Close: func() { close(closed) },
				Prompt: func(_ context.Context, prompt Prompt) Outcome {
					equal(t, awkward, prompt.Text)
					prompt.Report(progress)
					return outcome
				}}, nil
		}}).Open(t.Context(), setup)
		must(t, err)
		equal(t, model, session.Model)
		equal(t, "1.2", session.AgentVersion)
		var reports []Progress
		equal(t, outcome, session.Prompt(t.Context(),
			Prompt{Text: awkward, Report: func(p Progress) { reports = append(reports, p) }}))
		equal(t, []Progress{progress}, reports)
		<-closed
		session.Close()
	}
}

func TestStepCrossesUnchanged(t *testing.T) {
	findings := []Finding{{"a.go", 1, 2, "old", High, "t\xff", awkward, "e\xff", 90, "bug", "s\xff", []string{"b.go"}}}
	in := Input{
		Label: "x #1", Root: "/root", Checkout: "/checkout",
		Files: []File{{"a.go", "z.go", "renamed", "file", awkward}}, Summary: "s\xff", Prompt: "p\xff",
		Earlier: findings, Options: Options{[]byte(`{}`), "/dir"}, State: []byte{0xff},
		Answers: []Answer{{findings, []string{"a.go"}, "a\xff"}},
	}
	for _, next := range []Next{Done{findings, []string{"a.go"}},
		Ask{[]Call{{awkward, []string{"a.go"}, true}}, []byte{1}}} {
		got, err := serve(t, &Reviewer{Step: func(_ context.Context, got Input) (Next, error) {
			equal(t, in, got)
			return next, nil
		}}).Step(t.Context(), in)
		must(t, err)
		equal(t, next, got)
	}
}

func TestReviewCoversAllFilesUnlessItFails(t *testing.T) {
	client := serve(t, &Reviewer{Review: func(_ context.Context, in Input) ([]Finding, error) {
		if in.Label == "bad" {
			return nil, errors.New("no linter \xff")
		}
		return nil, nil
	}})
	got, err := client.Step(t.Context(), Input{Files: []File{{Path: "a"}, {Path: "b"}}})
	must(t, err)
	equal[Next](t, Done{Covered: []string{"a", "b"}}, got)
	_, err = client.Step(t.Context(), Input{Label: "bad"})
	fails(t, err, StopError, "no linter")
}

func TestSessionIsClosedWhenNoPromptComes(t *testing.T) {
	closed := make(chan struct{})
	session, err := serve(t, &Executor{Open: func(context.Context, Setup) (Session, error) {
		return Session{Close: func() { close(closed) }}, nil
	}}).Open(t.Context(), Setup{})
	must(t, err)
	session.Close()
	<-closed
}

func TestOpenKeepsAWrappedFailure(t *testing.T) {
	want := Failure{Reason: StopTerminated, Message: "log in", Permanent: true}
	client := serve(t, &Executor{Open: func(context.Context, Setup) (Session, error) {
		return Session{}, fmt.Errorf("open: %w", want)
	}})
	equal[Outcome](t, want, execute(t.Context(), client, Setup{}, Prompt{}))
}

func TestCarelessExecutors(t *testing.T) {
	call := func(prompt func(Prompt) Outcome) Outcome {
		client := serve(t, &Executor{Prompt: func(_ context.Context, _ Setup, p Prompt) Outcome { return prompt(p) }})
		return execute(t.Context(), client, Setup{}, Prompt{})
	}
	fails(t, call(func(Prompt) Outcome { return nil }), StopError, "no outcome")
	fails(t, call(func(Prompt) Outcome { return &Failure{Message: "no reason"} }), StopError, "no reason")
	equal[Outcome](t, Success{Diagnostics{Model: &Model{ID: "a\uFFFD"}}, "ok"}, call(func(p Prompt) Outcome {
		p.Report(Progress{Action: "read \xff"})
		return &Success{Diagnostics{Model: &Model{ID: "a\xff"}}, "ok"}
	}))
}

func TestPanicBecomesAFailure(t *testing.T) {
	client := serve(t, &Executor{
		Check:  func(context.Context, Setup) (Ready, error) { panic("in check") },
		Prompt: func(context.Context, Setup, Prompt) Outcome { panic("in prompt \xff") },
	})
	_, err := client.Check(t.Context(), Setup{})
	fails(t, err, StopError, "panic: in check")
	fails(t, execute(t.Context(), client, Setup{}, Prompt{}), StopError, "panic: in prompt")
	_, err = serve(t, &Reviewer{Review: func(context.Context, Input) ([]Finding, error) { panic("in review") }}).Step(
		t.Context(), Input{})
	fails(t, err, StopError, "panic: in review")
}

func TestAFailureWithNoTextIsAFailureWithACause(t *testing.T) {
	const want = "gave no reason"
	for _, text := range []string{"", " \n\t"} {
		for _, blank := range []error{errors.New(text), Failure{Message: text}} {
			reviewer := serve(t, &Reviewer{
				Check: func(context.Context, Options) error { return blank },
				Step:  func(context.Context, Input) (Next, error) { return Done{}, blank },
			})
			_, err := reviewer.Check(t.Context(), Setup{})
			fails(t, err, StopError, want)
			_, err = reviewer.Step(t.Context(), Input{})
			fails(t, err, StopError, want)

			executor := serve(t, &Executor{
				Check: func(context.Context, Setup) (Ready, error) { return Ready{}, blank },
				Open:  func(context.Context, Setup) (Session, error) { return Session{}, blank },
			})
			_, err = executor.Check(t.Context(), Setup{})
			fails(t, err, StopError, want)
			fails(t, execute(t.Context(), executor, Setup{}, Prompt{}), StopError, want)
		}
		for reason, want := range map[StopReason]string{StopError: want, StopLength: "length"} {
			executor := serve(t, &Executor{Prompt: func(context.Context, Setup, Prompt) Outcome {
				return Failure{Reason: reason, Message: text}
			}})
			fails(t, execute(t.Context(), executor, Setup{}, Prompt{}), reason, want)
		}
	}
}

func TestWrongKindOfPlugin(t *testing.T) {
	fails(t, execute(t.Context(), serve(t, &Reviewer{}), Setup{}, Prompt{}), StopError, "not an executor")
	_, err := serve(t, &Executor{}).Step(t.Context(), Input{})
	fails(t, err, StopError, "not a reviewer")
}

func TestDescribeAndCheck(t *testing.T) {
	type options struct {
		Key string `json:"key,omitempty"`
	}
	aliases := map[string]string{"s": "s-*"}
	client := serve(t, &Executor{
		Name: "x", Version: "1", Doc: "Does.", Options: Schema[options](), Tools: true, Scripted: true,
		Aliases: aliases,
		Check: func(_ context.Context, setup Setup) (Ready, error) {
			o := options{Key: "default"}
			err := setup.Options.Decode(&o)
			return Ready{o.Key, setup.Model + " " + setup.Thinking, "Mind.", 9000, Price{1, 2, 3, 4}}, err
		},
	})
	description, err := client.Describe(t.Context())
	must(t, err)
	equal(t, Description{"x", "x", "1", "Does.", KindExecutor, Schema[options](),
		Capabilities{Tools: true, Scripted: true}, aliases}, description)

	ready, err := client.Check(t.Context(), Setup{Model: "p/id", Thinking: "max"})
	must(t, err)
	equal(t, Ready{"default", "p/id max", "Mind.", 9000, Price{1, 2, 3, 4}}, ready)
	_, err = client.Check(t.Context(), Setup{Options: Options{JSON: []byte(`{"key":1}`)}})
	fails(t, err, StopError, "read options")
}
