package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/empanel-dev/empanel/sdk"
)

// askLimit bounds the questions to a local server, which the start of a review waits for.
const askLimit = time.Second

// askWindow returns the window that a local server was started with, or 0 if it does not tell.
func (t target) askWindow(ctx context.Context) int {
	if !t.isLocal() {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	root := t.base
	if path.Base(root.Path) == "v1" {
		root = root.JoinPath("..")
	}
	var ollama struct {
		Models []struct {
			Name   string
			Window int `json:"context_length"`
		}
	}
	var llama struct {
		Settings struct {
			Window int `json:"n_ctx"`
		} `json:"default_generation_settings"`
	}
	var vllm struct {
		Data []struct {
			ID     string
			Window int `json:"max_model_len"`
		}
	}
	// A provider's name does not tell which program listens, so each is asked in its own way.
	var asking sync.WaitGroup
	asking.Go(func() { t.get(ctx, root.JoinPath("api/ps"), &ollama) })
	asking.Go(func() { t.get(ctx, root.JoinPath("props"), &llama) })
	asking.Go(func() { t.get(ctx, t.base.JoinPath("models"), &vllm) })
	asking.Wait()
	window := llama.Settings.Window
	for _, m := range ollama.Models {
		if strings.EqualFold(m.Name, t.id) || strings.EqualFold(m.Name, t.id+":latest") {
			window = cmp.Or(window, m.Window)
		}
	}
	for _, m := range vllm.Data {
		if m.ID == t.id {
			window = cmp.Or(window, m.Window)
		}
	}
	return max(window, 0)
}

// fitted returns an error if a local server's counts reach its real window. It has then cut the prompt,
// or dropped some of it to go on writing, however small the loss. Ollama tells only the window of a
// loaded model, so it is asked once the first reply has come.
func (c *call) fitted(ctx context.Context, r *reply) error {
	if len(c.turns) == 0 && (r.input() > 0 || c.provider.name == "ollama") {
		if c.serverWindow = c.askWindow(ctx); c.serverWindow > 0 {
			c.gauge.window = min(c.serverWindow, cmp.Or(c.gauge.window, c.serverWindow))
		}
	}
	// Some versions of Ollama cut a prompt that does not fit to half the window.
	halved := len(c.turns) == 0 && abs(r.input()-c.serverWindow/2) <= 4 && c.gauge.bytes/bytesPerToken > c.serverWindow
	if c.serverWindow == 0 || !halved && r.input()+r.usage.Output <= c.serverWindow {
		return nil
	}
	return sdk.Failure{Reason: sdk.StopLength, Message: fmt.Sprintf("the prompt was cut: the server has a window of "+
		"%d tokens, and counted %d for the prompt and %d for the reply. Raise the window (OLLAMA_CONTEXT_LENGTH for "+
		"Ollama, --ctx-size for llama.cpp), or set context_window to %[1]d, so that the change is split to fit",
		c.serverWindow, r.input(), r.usage.Output)}
}

func abs(n int) int { return max(n, -n) }

// isLocal goes by the provider's name, or by a host that is on this machine or its network.
func (t target) isLocal() bool {
	host := strings.ToLower(t.base.Hostname())
	if slices.Contains([]string{"ollama", "llama.cpp", "vllm"}, strings.ToLower(t.provider.name)) {
		return true
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback() || address.IsPrivate()
	}
	return slices.Contains([]string{"", ".local", ".localhost", ".internal"}, path.Ext(host))
}

// get fills v with the JSON at an address, and leaves it as it is after any failure.
func (t target) get(ctx context.Context, address *url.URL, v any) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return
	}
	request.Header = t.header()
	response, err := client.Do(request)
	if err != nil {
		return
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(v)
	}
}
