// Package sdktest tests plugins over real gRPC, with no model. [Review] runs a reviewer on a fixture.
// [Conform] checks that an executor, with a fake agent or a mock server behind it, keeps the
// promises that the host relies on.
package sdktest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proto"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// Subject is an executor under test. Set Executor or Command.
type Subject struct {
	Executor *sdk.Executor
	// Command starts a plugin program, which may be written in any language.
	Command []string
	// Arrange makes the agent or server behind the executor play the scene, usually by setting
	// setup.Options. It may replace setup.Model, though not with the scene's.
	// It returns a function that tells whether the prompt has reached that agent or server yet.
	Arrange func(t *testing.T, scene Scene, setup *sdk.Setup) (prompted func() bool)
	// NoPartialText is for an agent that shows nothing of a message that it did not finish.
	NoPartialText bool
}

// Scene is what the agent or server does once it has the prompt.
type Scene struct {
	// Text is written first. It needs no escaping in JSON.
	Text string
	// Model is the id that it gives as the one that answered. It is not the one asked for.
	Model string
	// End is Finished, Cut (the connection drops, or the agent dies) or Hang.
	End mockmodel.End
}

// Script plays the scene on a [mockmodel.Server].
func (s Scene) Script(mockmodel.Request) mockmodel.Reply {
	return mockmodel.Reply{Text: s.Text, Model: s.Model, End: s.End}
}

// Conform runs each check as a subtest. After each, no process that the executor started may be
// left, which is checked on Linux only. The test must not be parallel.
func Conform(t *testing.T, subject Subject) {
	t.Helper()
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			if err := c.run(t, subject); err != nil {
				t.Error(err)
			}
		})
	}
}

type check struct {
	name string
	end  mockmodel.End
	test func(*trial) error
}

var checks = []check{
	{"open spends nothing", mockmodel.Finished, openSpendsNothing},
	{"one outcome", mockmodel.Finished, oneOutcome},
	{"no echo of the model", mockmodel.Finished, noEcho},
	{"partial text", mockmodel.Cut, partialText},
	{"cancellation", mockmodel.Hang, cancellation},
	{"lost host", mockmodel.Hang, lostHost},
}

func openSpendsNothing(c *trial) error {
	if _, err := c.hangUp(); status.Code(err) == codes.DeadlineExceeded {
		return fmt.Errorf("a session that got no prompt did not end when it was closed: %w", err)
	}
	if c.prompted() {
		return errors.New("the model was called though no prompt was sent; Open must spend nothing")
	}
	return nil
}

func oneOutcome(c *trial) error {
	outcome, err := c.ask()
	switch {
	case err != nil:
		return err
	case string(outcome.GetSuccess().GetText()) != c.scene.Text:
		return fmt.Errorf("want a success with the text %q, got {%v}", c.scene.Text, outcome)
	case !c.prompted():
		return errors.New("the executor answered, yet Arrange's function says that no prompt arrived")
	}
	return nil
}

func noEcho(c *trial) error {
	outcome, err := c.ask()
	if err != nil {
		return err
	}
	model := outcome.GetModel()
	if model == nil {
		model = c.opened.GetModel()
	}
	switch {
	case model.GetId() == "" && c.reportsModel:
		return errors.New("the executor declares that it reports the model, and reported none")
	case model.GetId() != "" && model.GetId() != c.scene.Model && !slices.Contains(model.GetServed(), c.scene.Model):
		return fmt.Errorf("%s answered, and the executor reported %s; report the model that answered, or none",
			c.scene.Model, model.GetId())
	}
	return nil
}

func partialText(c *trial) error {
	outcome, err := c.ask()
	switch {
	case err != nil:
		return err
	case len(outcome.GetFailure().GetMessage()) == 0:
		return fmt.Errorf("an answer that was cut must be a failure with a message, got {%v}", outcome)
	case !c.NoPartialText && !strings.Contains(string(outcome.GetFailure().GetPartialText()), c.scene.Text):
		return fmt.Errorf("the failure's partial text lacks %q: {%v}", c.scene.Text, outcome)
	}
	return nil
}

func cancellation(c *trial) error {
	if err := c.begin(); err != nil {
		return err
	}
	outcome, err := only(c.hangUp())
	if err != nil {
		return fmt.Errorf("after the call was cancelled: %w", err)
	}
	if outcome.GetFailure().GetReason() != string(sdk.StopAborted) {
		return fmt.Errorf("a cancelled call must fail as aborted, got {%v}", outcome)
	}
	return nil
}

// lostHost breaks the stream, so all that can be checked is that no process is left.
func lostHost(c *trial) error {
	defer c.drop()
	return c.begin()
}

func only(outcomes []*proto.Outcome, err error) (*proto.Outcome, error) {
	if err != nil {
		return nil, fmt.Errorf("the call did not end in good order: %w", err)
	}
	if len(outcomes) != 1 {
		return nil, fmt.Errorf("want exactly one outcome, got %d", len(outcomes))
	}
	return outcomes[0], nil
}
