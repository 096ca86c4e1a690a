package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func TestConforms(t *testing.T) {
	sdktest.Conform(t, sdktest.Subject{Executor: executor, NoPartialText: true,
		Arrange: func(t *testing.T, scene sdktest.Scene, setup *sdk.Setup) func() bool {
			var prompted atomic.Bool
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				prompted.Store(true)
				fmt.Fprintf(w, `{"model": %q, "choices": [{"message": {"content": %q}`, scene.Model, scene.Text)
				switch scene.End {
				case mockmodel.Finished:
					fmt.Fprint(w, `, "finish_reason": "stop"}]}`)
				case mockmodel.Hang:
					<-r.Context().Done()
				}
			}))
			t.Cleanup(server.Close)
			setup.Options.JSON, _ = json.Marshal(options{URL: server.URL})
			return prompted.Load
		}})
}
