package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

func TestALocalServerTellsItsWindow(t *testing.T) {
	for _, test := range []struct {
		path, body string
		want       int
	}{
		{"/llm/api/ps", `{"models":[{"name":"n","context_length":1},{"name":"m:latest","context_length":4096}]}`, 4096},
		{"/llm/api/ps", `{"models":[]}`, 0},
		{"/llm/props", `{"default_generation_settings":{"n_ctx":8192}}`, 8192},
		{"/llm/props", `<html>`, 0},
		{"/llm/v1/models", `{"data":[{"id":"other","max_model_len":1},{"id":"m","max_model_len":32768}]}`, 32768},
		{"/llm/v1/models", `{"data":[{"id":"m","max_model_len":-1}]}`, 0},
	} {
		mux := http.NewServeMux()
		mux.HandleFunc("GET "+test.path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, test.body) })
		server := httptest.NewServer(mux)
		options := with(fmt.Sprintf(`"base_url":%q`, server.URL+"/llm/v1/chat/completions"))
		ready, err := check(t.Context(), sdk.Setup{Model: "mine/m", Options: options})
		if server.Close(); err != nil || ready.ContextWindow != test.want {
			t.Errorf("%+v: got %+v, %v", test, ready, err)
		}
	}
}

func TestWhichServersAreLocal(t *testing.T) {
	for _, test := range []struct {
		model, host string
		want        bool
	}{
		{"a/m", "localhost:1", true}, {"a/m", "[::1]", true}, {"a/m", "10.1.2.3", true}, {"a/m", "gpu.local", true},
		{"vllm/m", "a.invalid", true}, {"a/m", "a.invalid", false}, {"a/m", "192.0.2.1", false},
	} {
		target, err := resolve(with(`"base_url":"http://`+test.host+`"`), test.model)
		if err != nil || target.isLocal() != test.want {
			t.Errorf("%+v: got the opposite, or %v", test, err)
		}
	}
}

func TestOllamaIsAskedAgainOnceItsModelIsLoaded(t *testing.T) {
	var loaded atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/ps", func(w http.ResponseWriter, _ *http.Request) {
		if loaded.Load() {
			fmt.Fprint(w, `{"models":[{"name":"m","context_length":4096}]}`)
		}
	})
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, _ *http.Request) {
		event := delta(`"tool_calls":[{"function":{"name":"read","arguments":{"path":"big"}}}]`)
		if loaded.Swap(true) {
			event = delta(`"content":"ok"`)
		}
		fmt.Fprintf(w, "data: %s\n\ndata: %s\n\n", event, finish("stop"))
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	l := labFor(t, sdk.Setup{Model: "ollama/m", ContextWindow: 128000}, server.URL, "")
	l.play(t)
	if result := l.lastCalls()[0].result; len(result) > 4096*bytesPerToken || !strings.Contains(result, noRoom) {
		t.Errorf("the tool returned %d bytes", len(result))
	}
}
