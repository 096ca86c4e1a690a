//go:build linux

package soak

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

var protocols = []string{"chat", "messages", "responses"}

// rewriteHeader names the entry of rewrites that a reply is to go through.
const rewriteHeader = "X-Rewrite"

// rewrites holds the habits of servers that a mockmodel.Reply cannot express, as pairs of a pattern
// and its replacement.
var rewrites = map[string][]string{
	"cut prompt": {`"(prompt|input)_tokens":\d+`, `"${1}_tokens":2050`, `"(cache\w+_tokens)":\d+`, `"$1":0`},
	"parts": {`"content":("(?:[^"\\]|\\.)*")`, `"content":[{"type":"thinking","thinking":[{"type":"text","text":"` +
		partial + `"}]},{"type":"text","text":$1}]`},
	"spend limit": {`"message":`, `"details":{"error_code":"enforced_spend_limit_reached"},"message":`},
	"no quota":    {`"message":`, `"code":"insufficient_quota","message":`},
}

func rewritten(reply mockmodel.Reply, how string) mockmodel.Reply {
	reply.Header = http.Header{rewriteHeader: {how}}
	return reply
}

func rewrite(response *http.Response) error {
	pairs := rewrites[response.Header.Get(rewriteHeader)]
	if pairs == nil {
		return nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	text := string(body)
	for i := 0; i < len(pairs); i += 2 {
		text = regexp.MustCompile(pairs[i]).ReplaceAllString(text, pairs[i+1])
	}
	response.Body, response.ContentLength = io.NopCloser(strings.NewReader(text)), -1
	response.Header.Del("Content-Length")
	return err
}

var shortWait = http.Header{"Retry-After-Ms": {"50"}}

// serve puts the world's provider in front of its model, and returns the base URL.
func (w *world) serve() string {
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(w.model.URL)))
	proxy.ModifyResponse, proxy.ErrorLog = rewrite, log.New(io.Discard, "", 0)
	var serving atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.NotFound(out, r)
			return
		}
		defer serving.Add(-1)
		if serving.Add(1) > w.atOnce && w.atOnce > 0 {
			w.tally.add("quirk: too many at once")
			out.Header().Set("Retry-After-Ms", shortWait.Get("Retry-After-Ms"))
			http.Error(out, `{"error":{"message":"Too many requests at once."}}`, http.StatusTooManyRequests)
			return
		}
		proxy.ServeHTTP(out, r)
	}))
	w.Cleanup(func() {
		server.CloseClientConnections() // Ends the replies that hang.
		server.Close()
	})
	return server.URL + "/v1"
}
