package api

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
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
