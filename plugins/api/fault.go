package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// fault is an error after which the same request is worth sending again. Any other error is final.
type fault struct {
	error
	// why is a few words of empanel's own, for the view.
	why string
	// wait is what the server asked for, or 0.
	wait time.Duration
	// limited is set for a limit on the rate, and outage for trouble of the server's that passes.
	limited, outage bool
}

func outage(why string, err error) *fault { return &fault{error: err, why: why, outage: true} }

var (
	// tooLarge is a request that is over a whole minute's allowance, which no wait cures.
	tooLarge = regexp.MustCompile(`(?i)request too large`)
	overflow = regexp.MustCompile(`(?i)context[ _](length|window|size|limit)|(prompt|input) is too long` +
		`|exceeds the maximum number of tokens|request[ _]too[ _]large`)
	// rejected matches the types and codes that stand for a status in the 400s.
	rejected = regexp.MustCompile(`"(invalid_\w+|(permission|billing|not_found)_error)"`)
	mishap   = regexp.MustCompile(`error|abort|cancel|fail|timeout|resource|malformed|^tool_(calls|use)$`)
)

// strangeEnd is the error for a finish reason that is neither good nor a cut. A word that tells of no
// mishap is the server's habit, so another request would be paid for and end the same way.
func strangeEnd(reason string) error {
	message := fmt.Sprintf("the answer ended with the finish reason %.100q", reason)
	if mishap.MatchString(reason) {
		return outage("the answer broke off", errors.New(message))
	}
	return agent.Failed("%s, which is not known to mean that it is whole", message)
}

// problem is a server's error: an object with a message, or the message alone.
type problem struct {
	Message string
	// whole is all of it, since the codes that tell a limit from an empty account stand beside the message.
	whole string
}

func (p *problem) UnmarshalJSON(data []byte) error {
	var value any
	err := json.Unmarshal(data, &value)
	if fields, ok := value.(object); ok && fields["message"] != nil && fields["message"] != "" {
		value = fields["message"]
	}
	if value != nil {
		p.Message, p.whole = fmt.Sprint(value), string(data)
	}
	return err
}

// problemIn finds the error in a body or an event. Gemini puts its body in a list.
func problemIn(data []byte) problem {
	bodies := make([]struct{ Error, Message problem }, 1)
	if json.Unmarshal(data, &bodies[0]) != nil {
		_ = json.Unmarshal(data, &bodies)
	}
	p := problem{whole: string(data)}
	for _, body := range bodies {
		p.Message = cmp.Or(p.Message, body.Error.Message, body.Message.Message)
	}
	p.Message = cmp.Or(p.Message, strings.TrimSpace(p.whole))
	return p
}

func (p problem) isPermanent() bool {
	return sdk.IsPermanent(p.whole) || sdk.IsPermanent(p.Message) || tooLarge.MatchString(p.Message)
}

// inStream returns the error for a problem that came after status 200.
func (p problem) inStream() error {
	message := "the server reported: " + cmp.Or(p.Message, "the response failed")
	wait, limited := sdk.IsLimited(p.whole)
	switch {
	case p.isPermanent() || rejected.MatchString(p.whole) && !limited:
		return agent.Permanent(message)
	case limited:
		return &fault{error: errors.New(message), wait: wait, limited: true}
	}
	return &fault{error: errors.New(message), why: "the server reported an error", wait: wait, outage: true}
}

// refusal returns the error for any status but 200.
func (c *call) refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10))
	p, status := problemIn(body), response.StatusCode
	detail := cmp.Or(p.Message, http.StatusText(status))
	message := fmt.Sprintf("HTTP %d from %s: %.2000s", status, c.url.Host, c.mask(detail))
	stated, _ := sdk.IsLimited(p.whole)
	f := &fault{
		error: errors.New(message), why: fmt.Sprint("HTTP ", status), wait: cmp.Or(retryAfter(response.Header), stated),
		limited: status == http.StatusTooManyRequests, outage: status >= 500 || status == http.StatusRequestTimeout,
	}
	switch advice := response.Header.Get("X-Should-Retry"); {
	case status >= 300 && status < 400:
		return agent.Permanentf("HTTP %d from %s: redirects are not followed; "+
			"set options.base_url to the final address", status, c.url.Host)
	case status == http.StatusUnauthorized && c.keyEnv == "":
		return agent.Permanent(message + "; no key was sent, so set options.api_key_env")
	case status == http.StatusUnauthorized:
		return agent.Permanent(message + "; check the key in " + c.keyEnv)
	case status == http.StatusBadRequest && c.protocol == chat && strings.Contains(detail, "/v1/responses"):
		return agent.Permanent(message + "; set options.protocol to responses")
	case p.isPermanent() || advice == "false":
	case f.limited || f.outage || status == http.StatusConflict || advice == "true":
		return f
	}
	return agent.Permanent(message)
}

// retryAfter returns the wait that the headers ask for, or 0.
func retryAfter(header http.Header) time.Duration {
	if ms, _ := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); ms > 0 {
		return time.Duration(min(ms, 1e12) * float64(time.Millisecond))
	}
	if seconds, _ := strconv.ParseFloat(header.Get("Retry-After"), 64); seconds > 0 {
		return time.Duration(min(seconds, 1e9) * float64(time.Second))
	}
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}
