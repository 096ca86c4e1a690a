package forge

import (
	"encoding/base64"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/empanel-dev/empanel/pipeline/internal/memory"
)

func TestTheFirstRecordStillOpensWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/record-v1.md")
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := readMarker(string(data))
	r, _, err := readRecord(text)
	if err != nil {
		t.Fatal(err)
	}
	// Whatever the sample holds must survive being written again.
	var sample, again map[string]any
	for line, into := range map[string]*map[string]any{text: &sample, r.line(): &again} {
		packed, _ := base64.StdEncoding.DecodeString(strings.Fields(line)[2])
		if err := memory.Unpack(packed, into); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(sample, again); diff != "" ||
		len(r.Past.Findings)*len(r.Past.Dismissed)*len(r.Accounts.Raised) == 0 {
		t.Errorf("%+v\n%s", r, diff)
	}
	if _, _, err := readRecord(strings.Replace(text, "record:1", "record:2", 1)); !errors.Is(err, ErrRecord) {
		t.Error("a newer record gave", err)
	}
}
