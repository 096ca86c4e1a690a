// Package rest calls a forge's JSON API. It pages, waits out rate limits, and keeps the token on
// the forge's own address.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/empanel-dev/empanel/sdk/secret"
)

const (
	tries    = 4
	timeout  = time.Minute
	maxWait  = 5 * time.Minute
	maxBytes = 128 << 20
	maxPages = 500
	jsonType = "application/json"
)

// ErrUnsure is a request that got no answer, or a server's error. It may have taken effect.
var ErrUnsure = errors.New("the forge gave no clear answer")

// Refusal is an answer that says that the request had no effect.
type Refusal struct {
	Status int
	// Limited says that a rate limit is the cause.
	Limited bool
	message string
}

func (r *Refusal) Error() string { return r.message }

// Refused reports whether err is a refusal with one of the statuses, and not a rate limit.
func Refused(err error, statuses ...int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && !refusal.Limited && slices.Contains(statuses, refusal.Status)
}

// Client calls one API.
type Client struct {
	// Base is the API's address, without a last slash.
	Base string
	// Token is asked before each request, as one may expire. It gives "" if there is none.
	Token func(context.Context) (string, error)
	// Pace is the wait before each write.
	Pace time.Duration
	// Sleep is the clock. A wait is worked out from the server's own date.
	Sleep func(context.Context, time.Duration) error

	// last holds the header of the latest answer.
	last atomic.Pointer[http.Header]
}

func (c *Client) lastHeader() http.Header { return *cmp.Or(c.last.Load(), &http.Header{}) }

// Now is the time of the latest answer by the forge's own clock, which also dates its comments.
func (c *Client) Now() time.Time {
	if now, err := http.ParseTime(c.lastHeader().Get("Date")); err == nil {
		return now
	}
	return time.Now().UTC().Truncate(time.Second)
}

// Scarce reports whether less than half of the rate limit was left after the latest answer.
func (c *Client) Scarce() bool {
	header := c.lastHeader()
	left, err := strconv.Atoi(cmp.Or(header.Get("X-RateLimit-Remaining"), header.Get("RateLimit-Remaining")))
	limit, _ := strconv.Atoi(cmp.Or(header.Get("X-RateLimit-Limit"), header.Get("RateLimit-Limit")))
	return err == nil && 2*left < limit
}

// Sleep waits in real time.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// SameOrigin reports whether two addresses have one scheme, host and port.
func SameOrigin(a, b string) bool { return origin(a) != "" && origin(a) == origin(b) }

func origin(address string) string {
	u, err := url.Parse(strings.ToLower(address))
	if err != nil || u.Host == "" {
		return ""
	}
	return u.Scheme + "://" + strings.TrimSuffix(u.Host, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
}

// Do sends in as JSON to a path below Base, or to a whole address. It decodes the answer into out,
// or gives it as it is to a *string. A POST that ends in [ErrUnsure] is not sent again.
func (c *Client) Do(ctx context.Context, method, path string, in, out any) error {
	_, err := c.do(ctx, method, path, in, out)
	return err
}

var nextLink = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="next"`)

// List reads every page of a list. The path may have a query.
func List[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	return ListWhile(ctx, c, path, func(T) bool { return true })
}

// ListWhile reads a list up to the first item that is not wanted.
func ListWhile[T any](ctx context.Context, c *Client, path string, wanted func(T) bool) ([]T, error) {
	var all []T
	path, filter, _ := strings.Cut(path, "?")
	filter = strings.TrimPrefix(filter+"&", "&")
	query := filter + "per_page=100&limit=50"
	for n := 1; n <= maxPages; n++ {
		var page []T
		header, err := c.do(ctx, http.MethodGet, path+"?"+query, nil, &page)
		if err != nil {
			return nil, err
		}
		if end := slices.IndexFunc(page, func(item T) bool { return !wanted(item) }); end >= 0 {
			return append(all, page[:end]...), nil
		}
		all = append(all, page...)
		total, _ := strconv.Atoi(header.Get("X-Total-Count"))
		switch link := nextLink.FindStringSubmatch(strings.Join(header.Values("Link"), ",")); {
		case link != nil:
			// Only the query is taken: behind a proxy a forge names a host that is not the one we trust.
			_, query, _ = strings.Cut(link[1], "?")
		case len(page) > 0 && len(all) < total: // Some of Gitea's lists have no Link.
			query = fmt.Sprint(filter, "limit=50&page=", n+1)
		default:
			return all, nil
		}
	}
	return nil, fmt.Errorf("%s has more than %d pages", path, maxPages)
}

func (c *Client) do(ctx context.Context, method, address string, in, out any) (http.Header, error) {
	if strings.HasPrefix(address, "/") {
		address = c.Base + address
	}
	if !SameOrigin(address, c.Base) {
		return nil, fmt.Errorf("%s is not on the forge at %s", address, c.Base)
	}
	var body []byte
	var wait time.Duration
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return nil, err
		}
		wait = c.Pace
	}
	for try := 0; ; try++ {
		if wait > 0 {
			if err := c.Sleep(ctx, wait); err != nil {
				return nil, err
			}
		}
		header, answer, err := c.send(ctx, method, address, body)
		refusal, _ := errors.AsType[*Refusal](err)
		switch {
		case err == nil:
			return header, decode(address, answer, out)
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case refusal != nil && refusal.Limited:
			if wait = limitWait(header, try); wait > maxWait {
				return nil, fmt.Errorf("%w; try again in %s", err, wait.Round(time.Second))
			}
		case errors.Is(err, ErrUnsure) && method != http.MethodPost:
			wait = time.Second << try
		default:
			return nil, err
		}
		if try == tries-1 {
			return nil, err
		}
	}
}

func decode(address string, answer []byte, out any) error {
	if text, ok := out.(*string); ok {
		*text = string(answer)
	} else if out != nil {
		if err := json.Unmarshal(answer, out); err != nil {
			return fmt.Errorf("the answer of %s is not a forge's: %w", address, err)
		}
	}
	return nil
}

func (c *Client) send(ctx context.Context, method, address string, body []byte) (http.Header, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header = http.Header{"Accept": {jsonType}, "Content-Type": {jsonType}, "User-Agent": {"empanel"}}
	token, err := c.Token(ctx)
	if err != nil {
		return nil, nil, err
	} else if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	client := http.Client{Timeout: timeout, CheckRedirect: func(next *http.Request, via []*http.Request) (err error) {
		if len(via) > 5 || !SameOrigin(next.URL.String(), c.Base) {
			return http.ErrUseLastResponse
		} else if next.Method == method {
			return nil
		} else if next.Response.StatusCode != http.StatusMovedPermanently {
			return http.ErrUseLastResponse // A write that was turned into a GET would succeed and do nothing.
		}
		// Gitea says so of a repository that was renamed.
		next.Method, next.Header, next.ContentLength = method, request.Header.Clone(), request.ContentLength
		next.Body, err = request.GetBody()
		return err
	}}
	response, err := client.Do(request)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrUnsure, err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxBytes+1))
	status, header := response.StatusCode, response.Header
	c.last.Store(&header)
	if strings.HasSuffix(address, "/graphql") && status == http.StatusOK && graphQLLimit.Match(answer) {
		status = http.StatusTooManyRequests
	}
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("%w: %s %s: %w", ErrUnsure, method, address, err)
	case len(answer) > maxBytes:
		return nil, nil, fmt.Errorf("the answer of %s is over %d MiB", address, maxBytes>>20)
	case status < 300:
		return header, answer, nil
	}
	said := string(answer)
	if status < 400 {
		said = "it leads to " + header.Get("Location") + ", where the token is not sent"
	}
	said = strings.Join(strings.Fields(secret.Mask(said, token)), " ")
	message := fmt.Sprintf("%s %s: %d %s: %.400s", method, address, status, http.StatusText(status), said)
	if status >= 500 {
		return nil, nil, fmt.Errorf("%w: %s", ErrUnsure, message)
	}
	spent := header.Get("Retry-After") != "" || header.Get("X-RateLimit-Remaining") == "0"
	limited := status == http.StatusTooManyRequests ||
		status == http.StatusForbidden && (spent || strings.Contains(said, "rate limit")) ||
		status == http.StatusUnprocessableEntity && strings.Contains(said, "submitted too quickly")
	return header, nil, &Refusal{status, limited, message}
}

// graphQLLimit matches a rate limit in the errors of a GraphQL answer, which has status 200.
var graphQLLimit = regexp.MustCompile(`"type":\s*"RATE_LIMIT(ED)?"|"message":\s*"[^"]*rate limit`)

func limitWait(header http.Header, try int) time.Duration {
	if seconds, err := strconv.ParseInt(header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	reset, err := strconv.ParseInt(header.Get("X-RateLimit-Reset"), 10, 64)
	now, dateErr := http.ParseTime(header.Get("Date"))
	if err == nil && dateErr == nil && header.Get("X-RateLimit-Remaining") == "0" {
		return max(time.Unix(reset, 0).Sub(now), 0) + time.Second
	}
	return time.Minute << try
}
