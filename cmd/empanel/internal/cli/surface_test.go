package cli

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
)

var record = flag.Bool("record", false, "add today's commands, flags and keys to the released ones")

// surface lists the names that users' scripts and config files depend on.
func surface(t *testing.T) (names []string) {
	var commands func(*cobra.Command)
	commands = func(cmd *cobra.Command) {
		names = append(names, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			names = append(names, strings.TrimSuffix(fmt.Sprintf("%s --%s -%s", cmd.CommandPath(), f.Name, f.Shorthand), " -"))
		})
		for _, sub := range cmd.Commands() {
			commands(sub)
		}
	}
	commands((&app{}).root())
	for _, format := range report.Formats() {
		names = append(names, "format "+format)
	}
	var keys func(path string, schema any)
	keys = func(path string, value any) {
		schema, ok := value.(map[string]any)
		if !ok {
			return
		}
		properties, _ := schema["properties"].(map[string]any)
		for name, property := range properties {
			names = append(names, path+name)
			keys(path+name+".", property)
		}
		keys(path, schema["items"])
		keys(path+"*.", schema["additionalProperties"])
	}
	result, _ := os.ReadFile("../../../../docs/result.schema.json")
	for name, text := range map[string][]byte{"config ": config.Schema(), "result ": result} {
		var schema any
		if err := json.Unmarshal(text, &schema); err != nil {
			t.Fatal(err)
		}
		keys(name, schema)
	}
	slices.Sort(names)
	return names
}

func TestNothingReleasedIsGone(t *testing.T) {
	const file = "../../../../.ci/released/surface.txt"
	released, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	today := surface(t)
	for name := range strings.Lines(string(released)) {
		if name = strings.TrimSpace(name); !slices.Contains(today, name) {
			t.Errorf("%q was released, and must keep working", name)
		}
	}
	if *record && !t.Failed() {
		if err := os.WriteFile(file, []byte(strings.Join(today, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
