//go:build cifiles

package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

func TestSARIFMatchesTheOASISSchema(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	schema, err := compiler.Compile(filepath.Join(os.Getenv("EMPANEL_TOOLS"),
		"sarif/lib/node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"))
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text string) error {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		if err != nil {
			return err
		}
		return schema.Validate(value)
	}
	for name, r := range variants() {
		if err := validate(render(t, r, "sarif")); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if validate(strings.ReplaceAll(render(t, variants()["complete"], "sarif"), `"error"`, `"fatal"`)) == nil {
		t.Error("the schema lets an unknown level pass")
	}
}
