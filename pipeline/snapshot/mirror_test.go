package snapshot

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestMirrorTakesNoTokenThroughARedirect(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("the redirect was followed")
	}))
	defer other.Close()
	forge := httptest.NewServer(http.RedirectHandler(other.URL+"/a.git/info/refs?service=git-upload-pack",
		http.StatusFound))
	defer forge.Close()
	remote := Remote{forge.URL + "/a.git", "Basic dummy"}
	if _, err := Fetch(t.Context(), t.TempDir(), remote, strings.Repeat("1", 40)); err == nil {
		t.Error("the fetch succeeded")
	}
}
