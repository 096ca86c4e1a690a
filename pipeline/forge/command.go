package forge

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/internal/twin"
	"github.com/empanel-dev/empanel/sdk"
)

// A command is the very start of a comment, so that none can be quoted or pasted by mistake.
var (
	commandStart  = regexp.MustCompile(`(?is)^\s*/empanel(?:$|\s+(\S*)(.*))`)
	secondCommand = regexp.MustCompile(`(?im)^/empanel\b`)
)

const (
	usage = "The commands are `/empanel review`, `/empanel dismiss ID REASON`, `/empanel restore ID`, " +
		"`/empanel override REASON` and `/empanel ask QUESTION`. In a finding's thread the id can be left out."
	// maxCommandAge keeps a command that nobody took from acting long after it was meant.
	maxCommandAge = 24 * time.Hour
	// maxRefusals is how often one person without the right is answered in a request.
	maxRefusals = 3
)

// Rules are the operator's, for commands.
type Rules struct {
	// Status says that the commit status is set, and FailOn from which severity it fails.
	Status bool
	FailOn sdk.Severity
	// Overriders, if there are any, are the only ones who may give an override.
	Overriders []string
	// Writers are those whom a [Webhook] has just named as able to write. They count only where the forge would
	// say so to an admin alone.
	Writers []string
}

// Order is a command that needs a model: "review" or "ask". Its author has the right to give it.
type Order struct {
	Verb string `json:"verb"`
	Who  string `json:"who"`
	// Text is the question, and About the finding that it concerns, if any.
	Text  string            `json:"text,omitempty"`
	About *pipeline.Finding `json:"about,omitempty"`
	// Fresh says of a review that this head has had a complete one, so that saved calls would only repeat it.
	Fresh bool `json:"fresh,omitempty"`
	// Comment names the comment that gave it.
	Comment string `json:"comment"`
}

// key tells a comment from all others. GitHub counts those on lines apart.
func (c comment) key() string {
	if c.onLine {
		return fmt.Sprint("l", c.id)
	}
	return fmt.Sprint("n", c.id)
}

// Obey takes the request's commands that have no answer yet, the oldest first. It carries out dismissals and
// overrides, and answers those and all that it refuses. The rest it returns, until [Client.Answer] is called for them.
// Whatever it returns, it can be called again.
func (c *Client) Obey(ctx context.Context, rules Rules) (orders []Order, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot take the commands on %s: %w", c.ref, readOnly(err))
		}
	}()
	me, err := c.me(ctx)
	if err != nil {
		return nil, err
	}
	talk, err := c.service.talk(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(talk, func(a, b comment) int { return a.created.Compare(b.created) })
	answered, refusals, permits := map[string]bool{}, map[string]int{}, map[string]string{}
	for _, a := range c.ours(talk, answerKind, me) {
		answered[a.marker.ID] = true
		refusals[a.marker.Stranger]++
	}
	for _, given := range talk {
		words := commandStart.FindStringSubmatch(given.body)
		if words == nil || given.author == me || answered[given.key()] ||
			c.api.Now().Sub(given.created) > maxCommandAge && !given.created.IsZero() {
			continue
		}
		m := marker{ID: given.key()}
		answer, known := permits[given.author]
		if !known {
			answer = c.permit(ctx, given, rules)
			permits[given.author] = answer
		}
		if answer != "" {
			if refusals[given.author]++; refusals[given.author] > maxRefusals {
				continue
			}
			m.Stranger = given.author
		} else {
			cmd := command{Client: c, Rules: rules, given: given, text: strings.TrimSpace(pipeline.Mask(words[2]))}
			cmd.findings = slices.DeleteFunc(c.ours(talk, findingKind, me), func(t posted) bool {
				return given.topic == "" || t.topic != given.topic
			})
			if answer, err = cmd.run(ctx, strings.ToLower(words[1])); err != nil {
				return orders, err
			} else if answer == "" {
				orders = append(orders, cmd.order)
				continue
			}
		}
		if err := c.answer(ctx, m, answer); err != nil {
			return orders, err
		}
	}
	return orders, nil
}

// permit returns "", or why the comment's author is not obeyed.
func (c *Client) permit(ctx context.Context, given comment, rules Rules) string {
	switch may, err := c.service.canWrite(ctx, given); {
	case errors.Is(err, errReadingTeam) && slices.Contains(rules.Writers, given.author):
	case err != nil:
		return "Refused: it could not be looked up whether you can write to this repository. " +
			inline(public(err.Error()))
	case !may:
		return "Refused: commands are taken only from those who can write to this repository."
	}
	return ""
}

// command is one whose author may give it.
type command struct {
	*Client
	Rules
	given comment
	// text is what follows the verb, and findings our comments in the thread that it was given in.
	text     string
	findings []posted

	request Request
	summary *summary
	order   Order
}

// run returns the answer, or "" if the command has become an order.
func (c *command) run(ctx context.Context, verb string) (answer string, err error) {
	if !slices.Contains([]string{"review", "dismiss", "restore", "override", "ask"}, verb) {
		return usage, nil
	} else if secondCommand.MatchString(c.text) {
		return "Refused: a comment can hold only one command. One dismissal can name several ids.", nil
	} else if c.given.edited {
		// Someone else may have made the edit.
		return "Refused: this comment was edited, or its thread resolved, before it was read. " +
			"Post the command as a new comment.", nil
	}
	if c.request, err = c.read(ctx); err != nil {
		return "", err
	} else if !c.request.Open {
		return "Refused: this request is closed.", nil
	}
	if c.summary, err = c.Client.summary(ctx); errors.Is(err, ErrRecord) {
		return "Refused: " + inline(err.Error()) + ".", nil
	} else if err != nil {
		return "", err
	}
	c.Client, c.order = c.For(c.request), Order{Verb: verb, Who: c.given.author, Comment: c.given.key()}
	switch verb {
	case "dismiss":
		return c.dismiss(ctx)
	case "restore":
		return c.restore(ctx)
	case "override":
		return c.override(ctx)
	case "ask":
		return c.ask(), nil
	}
	c.order.Fresh = c.isReviewed()
	return "", nil
}

// isReviewed reports whether the summary is of a complete review of the request as it is now.
func (c *command) isReviewed() bool {
	m := c.summary.marker
	return !m.Closed && c.summary.Notice == "" && m.Commit == c.request.Head && m.Target == c.request.Target
}

func (c *command) ask() string {
	about, question, _ := c.about()
	if question == "" {
		return "Refused: the question is missing. Write `/empanel ask QUESTION`."
	}
	if c.order.Text = redact.Clip(question, 4000); about != nil {
		c.order.About = new(twin.Of[pipeline.Finding](*about))
	}
	return ""
}
