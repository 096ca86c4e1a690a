package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

func serve(t *testing.T, handle http.HandlerFunc) (*Client, *[]time.Duration) {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	var waits []time.Duration
	token := func(context.Context) (string, error) { return "dummy-token", nil }
	return &Client{Base: server.URL, Token: token, Sleep: func(_ context.Context, d time.Duration) error {
		waits = append(waits, d/time.Second)
		return nil
	}}, &waits
}

func TestWaitsAreThoseThatTheForgeAsksFor(t *testing.T) {
	for _, c := range []struct {
		method  string
		status  int
		header  http.Header
		body    string
		seconds []time.Duration
		limited bool
	}{
		{"POST", 429, http.Header{"Retry-After": {"7"}}, "", []time.Duration{7, 7, 7}, true},
		{"POST", 429, http.Header{"Retry-After": {"3600"}}, "", nil, true},
		{"GET", 403, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"90"},
			"Date": {"Thu, 01 Jan 1970 00:01:00 GMT"}}, "", []time.Duration{31, 31, 31}, true},
		{"POST", 403, nil, "You have exceeded a secondary rate limit", []time.Duration{60, 120, 240}, true},
		{"POST", 422, nil, "was submitted too quickly", []time.Duration{60, 120, 240}, true},
		{"POST", 403, nil, "dummy-token may not", nil, false},
		{"GET", 502, nil, "", []time.Duration{1, 2, 4}, false},
		{"POST", 502, nil, "", nil, false},
	} {
		client, waits := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			for name, value := range c.header {
				w.Header()[name] = value
			}
			http.Error(w, c.body, c.status)
		})
		err := client.Do(t.Context(), c.method, "/", nil, nil)
		if !slices.Equal(*waits, c.seconds) || errors.Is(err, ErrUnsure) != (c.status == 502) ||
			Refused(err, c.status) != (!c.limited && c.status < 500) || strings.Contains(err.Error(), "dummy-token") {
			t.Errorf("%+v: waited %d, and then %v", c, *waits, err)
		}
	}
}

func TestWritesArePaced(t *testing.T) {
	client, waits := serve(t, func(http.ResponseWriter, *http.Request) {})
	client.Pace = time.Second
	if err := errors.Join(client.Do(t.Context(), "GET", "/", nil, nil),
		client.Do(t.Context(), "POST", "/", 1, nil)); err != nil || len(*waits) != 1 {
		t.Error(*waits, err)
	}
}

func TestTheTokenStaysOnItsForge(t *testing.T) {
	other, _ := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("another server was asked for %s", r.URL)
	})
	client, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path + r.FormValue("page") {
		case "/away":
			http.Redirect(w, r, other.Base, http.StatusTemporaryRedirect)
		case "/renamed":
			http.Redirect(w, r, "/list?page=3", http.StatusMovedPermanently)
		case "/login":
			http.Redirect(w, r, "/list?page=3", http.StatusFound)
		case "/list":
			w.Header().Set("Link", `<`+other.Base+`/list?page=2>; rel="next"`)
			fmt.Fprint(w, "[1]")
		default:
			w.Header().Set("X-Total-Count", "3")
			fmt.Fprintf(w, "[%s]", r.FormValue("page"))
		}
	})
	if got, err := List[int](t.Context(), client, "/list"); err != nil || !slices.Equal(got, []int{1, 2, 3}) {
		t.Error(got, err)
	}
	if err := client.Do(t.Context(), "GET", "/renamed", nil, nil); err != nil {
		t.Error(err)
	}
	for _, call := range [][2]string{{"GET", "/away"}, {"GET", other.Base}, {"POST", "/login"}} {
		if client.Do(t.Context(), call[0], call[1], nil, nil) == nil {
			t.Errorf("%s succeeded", call)
		}
	}
}

func TestAWriteFollowsARenamedRepositoryAsAWrite(t *testing.T) {
	var got string
	client, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/old" {
			http.Redirect(w, r, "/new", http.StatusMovedPermanently)
			return
		}
		body, _ := io.ReadAll(r.Body)
		got = fmt.Sprintln(r.Method, r.Header.Get("Authorization"), r.Header.Get("Content-Type"), string(body))
	})
	if err := client.Do(t.Context(), "POST", "/old", 7, nil); err != nil ||
		got != "POST Bearer dummy-token application/json 7\n" {
		t.Error(got, err)
	}
}

func TestGraphQLsRateLimitIsWaitedOutThoughItsStatusIs200(t *testing.T) {
	answers := []string{`{"errors": [{"type": "RATE_LIMITED"}]}`, `{"data": {}}`}
	client, waits := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Limit": {"5000"},
			"X-Ratelimit-Reset": {"90"}, "Date": {"Thu, 01 Jan 1970 00:01:00 GMT"}})
		fmt.Fprint(w, answers[0])
		answers = answers[1:]
	})
	scarce := client.Scarce()
	err := client.Do(t.Context(), "POST", "/graphql", 1, nil)
	if err != nil || !slices.Equal(*waits, []time.Duration{31}) || scarce || !client.Scarce() ||
		client.Now().Unix() != 60 {
		t.Error(*waits, err, client.Now())
	}
}
