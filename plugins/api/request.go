package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// maxWait is the longest Retry-After that is sat out.
const maxWait = 5 * time.Minute

// client follows no redirect, which would take the key and the change to an address nobody chose.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// ask sends the conversation until it gets a finished reply, or has no retries left.
func (c *call) ask(ctx context.Context) (*reply, error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(c.body); err != nil {
		return nil, err
	}
	for retry := 0; ; retry++ {
		r := &reply{}
		wait, err := c.post(ctx, body.Bytes(), r)
		c.note(r)
		// A Failure is final. Any other error is worth another request.
		_, final := errors.AsType[sdk.Failure](err)
		if err == nil || final || retry == c.MaxRetries || ctx.Err() != nil {
			return r, err
		}
		if wait > maxWait {
			return nil, agent.Permanentf("%v; the server asks for a wait of %s, so try again after that",
				err, wait.Round(time.Second))
		}
		if wait <= 0 {
			// The jitter keeps a panel's reviewers from coming back all at once.
			wait = time.Second<<min(retry, 5) + rand.N(time.Second/2)
		}
		action := fmt.Sprintf("retry %d of %d in %s", retry+1, c.MaxRetries, wait.Round(time.Second))
		c.report(sdk.Progress{Action: action})
		if err := c.pause(ctx, wait); err != nil {
			return nil, err
		}
		c.Retries++
	}
}

func pause(ctx context.Context, wait time.Duration) error {
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// post makes one request and fills r. With an error it returns the wait that the server asked for.
func (c *call) post(ctx context.Context, body []byte, r *reply) (wait time.Duration, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(c.idle, cancel)
	defer func() {
		if !timer.Stop() && err != nil {
			err = fmt.Errorf("%s sent nothing for %s; raise options.idle_timeout if the model is that slow",
				c.url.Host, c.idle)
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url.String(), bytes.NewReader(body))
	if err != nil {
		return 0, agent.Permanent(err.Error())
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "text/event-stream")
	request.Header.Set("User-Agent", "empanel")
	if c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	response, err := client.Do(request)
	if cause, ok := errors.AsType[*url.Error](err); ok {
		return 0, fmt.Errorf("no answer from %s: %w", c.url.Host, cause.Err) // The full address may hold a secret.
	} else if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return retryAfter(response.Header.Get("Retry-After")), c.refusal(response)
	}
	return 0, r.read(response.Body, func() { timer.Reset(c.idle) })
}

func (c *call) refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10))
	var parsed struct{ Error problem }
	_ = json.Unmarshal(body, &parsed)
	status := response.StatusCode
	detail := cmp.Or(parsed.Error.Message, strings.TrimSpace(string(body)), http.StatusText(status))
	message := fmt.Sprintf("HTTP %d from %s: %.2000s", status, c.url.Host, c.mask(detail))
	switch {
	case status >= 300 && status < 400:
		return agent.Permanentf("HTTP %d from %s: redirects are not followed; "+
			"set options.base_url to the final address", status, c.url.Host)
	case status == http.StatusUnauthorized && c.keyEnv == "":
		return agent.Permanent(message + "; no key was sent, so set options.api_key_env")
	case status == http.StatusUnauthorized:
		return agent.Permanent(message + "; check the key in " + c.keyEnv)
	case status == http.StatusBadRequest && strings.Contains(detail, "/v1/responses"):
		return agent.Permanent(message + "; pass --thinking off, or reach this model with the codex or pi executor")
	case status >= 500, status == http.StatusRequestTimeout, status == http.StatusConflict,
		status == http.StatusTooManyRequests:
		if !sdk.IsPermanent(string(body)) {
			return errors.New(message)
		}
	}
	return agent.Permanent(message)
}

func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseFloat(value, 64); err == nil {
		return time.Duration(min(seconds, 1e9) * float64(time.Second))
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	return 0
}
