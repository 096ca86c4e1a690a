package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

const (
	// maxWait is the longest stated wait that is sat out in an outage. A limit's wait is the host's to judge.
	maxWait = 5 * time.Minute
	// patience is the retries that an outage gets beyond max_retries once a turn is paid for, which makes
	// about five minutes. The host's recovery would pay for every turn again.
	patience = 10
)

// client follows no redirect, which would take the key and the change to an address nobody chose.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// body returns the next request.
func (c *call) body() ([]byte, error) {
	fields := c.protocol.wire().request(c)
	fields["model"], fields["stream"] = c.id, true
	if c.isOpenRouter() {
		fields["session_id"] = c.cacheKey()
	}
	maps.Copy(fields, c.configured)
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(fields)
	return body.Bytes(), err
}

// ask sends the conversation until it gets a finished reply, or has no retries left.
func (c *call) ask(ctx context.Context) (*reply, error) {
	body, err := c.body()
	if err != nil {
		return nil, err
	}
	begun := sdk.Progress{Begun: true}
	for retries := 0; ; c.Retries++ {
		r := &reply{}
		err := c.post(ctx, body, r, begun)
		c.note(r, err == nil)
		f, passing := errors.AsType[*fault](err)
		switch {
		case !passing || c.MaxRetries == 0 || ctx.Err() != nil:
			return r, err
		case f.limited:
			err = c.sitOut(ctx, f)
		default:
			err = c.backOff(ctx, f, retries)
			retries++
		}
		if err != nil {
			return nil, err
		}
		begun.Action = "answering" // The view must not go on saying that the call waits.
	}
}

// sitOut waits for a limit to pass. The host knows the deadline, and what other calls have met.
func (c *call) sitOut(ctx context.Context, f *fault) error {
	c.prompt.Report(sdk.Progress{Action: "waiting for the provider's rate limit"})
	err := c.prompt.Limited(ctx, f.wait)
	switch {
	case err == nil:
		return nil
	case f.wait >= time.Second:
		return agent.Permanentf("%v; the server asks for a wait of %s; %v", f, f.wait.Round(time.Second), err)
	}
	return agent.Permanentf("%v; %v", f, err)
}

// backOff waits before a retry, or returns an error if none is left.
func (c *call) backOff(ctx context.Context, f *fault, retries int) error {
	most, wait := c.MaxRetries, f.wait
	if f.outage && len(c.turns) > 0 {
		most = max(most, most+patience) // The sum may overflow.
	}
	switch {
	case retries >= most:
		return f
	case wait > maxWait:
		return agent.Permanentf("%v; the server asks for a wait of %s, so try again after that",
			f, wait.Round(time.Second))
	case wait <= 0 || retries >= c.MaxRetries:
		// The jitter keeps a panel's reviewers from coming back all at once.
		wait = max(wait, time.Second<<min(retries, 5)+rand.N(time.Second/2))
	}
	action := fmt.Sprintf("retry %d of %d in %s: %s", retries+1, most, wait.Round(time.Second), f.why)
	c.prompt.Report(sdk.Progress{Action: action})
	return c.pause(ctx, wait)
}

func pause(ctx context.Context, wait time.Duration) error {
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// post makes one request and fills r. It reports begun when the answer begins.
func (c *call) post(ctx context.Context, body []byte, r *reply, begun sdk.Progress) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(c.idle, cancel)
	defer func() {
		if !timer.Stop() && err != nil {
			err = outage("the server went silent", fmt.Errorf(
				"%s sent nothing for %s; raise options.idle_timeout if the model is that slow", c.url.Host, c.idle))
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url.String(), bytes.NewReader(body))
	if err != nil {
		return agent.Permanent(err.Error())
	}
	request.Header = c.header()
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "text/event-stream")
	response, err := client.Do(request)
	if cause, ok := errors.AsType[*url.Error](err); ok {
		// The full address may hold a secret.
		return outage("no answer came", fmt.Errorf("no answer from %s: %w", c.url.Host, cause.Err))
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return c.refusal(response)
	}
	err = c.protocol.read(response.Body, r, func() {
		if timer.Reset(c.idle); r.begun && begun.Begun {
			c.prompt.Report(begun)
			begun.Begun = false
		}
	})
	// Azure's Responses only repeats the name of the deployment, which tells nothing of the model.
	if served := response.Header.Get("X-Ms-Served-Model"); served != "" || c.deployed && c.protocol == responses {
		named := slices.DeleteFunc(r.models, func(name string) bool { return name == c.id })
		c.deployed, r.models = true, nil
		for _, name := range append([]string{served}, named...) {
			r.servedBy(name)
		}
	}
	return err
}
