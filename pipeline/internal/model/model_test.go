package model

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		asked string
		got   sdk.Model
		same  bool
	}{
		{"p/m-5", sdk.Model{Provider: "P", ID: "M-5"}, true},
		{"p/m-5", sdk.Model{ID: "m-5-2026-01-31"}, true},
		{"p/m-5", sdk.Model{ID: "m-5@20260131"}, true},
		{"p/m-5-20260131", sdk.Model{ID: "m-5"}, true},
		{"p/m-latest", sdk.Model{ID: "m-2607"}, true},
		{"p/m", sdk.Model{ID: "m:latest"}, true},
		{"p/org/m", sdk.Model{Provider: "p", ID: "org/m"}, true},
		{"big", sdk.Model{Provider: "p", ID: "big-7"}, true},
		{"p/m", sdk.Model{ID: "declared"}, true},
		{"", sdk.Model{ID: "any"}, true},
		{"p/m", sdk.Model{Provider: "p", ID: "m", Served: []string{"p/m", "m-0131"}, Thinking: "max"}, true},
		{"p/m-5", sdk.Model{ID: "m-5-mini"}, false},
		{"p/m-5", sdk.Model{ID: "m-5-mini-2026-01-31"}, false},
		{"p/m-5", sdk.Model{ID: "m-5-1"}, false},
		{"p/m", sdk.Model{ID: "m-8192"}, false},
		{"p/m-20260131", sdk.Model{ID: "m-20250101"}, false},
		{"p/m", sdk.Model{Provider: "q", ID: "m"}, false},
		{"big", sdk.Model{ID: "small-7"}, false},
		{"p/m", sdk.Model{ID: "m", Unlisted: true}, false},
		{"p/m", sdk.Model{ID: "m", Served: []string{"m", "m-lite"}}, false},
		{"", sdk.Model{ID: "m", Served: []string{"other"}}, false},
		{"p/m", sdk.Model{ID: "m", Thinking: "medium"}, false},
	} {
		aliases := map[string]string{"big": "big-*"}
		err := Check(Request{Model: c.asked, Thinking: "high", Aliases: aliases, Same: []string{"p/declared"}}, c.got)
		if (err == nil) != c.same || err != nil && !strings.HasPrefix(err.Error(), "model mismatch") {
			t.Errorf("%q against %+v: %v", c.asked, c.got, err)
		}
	}
}
