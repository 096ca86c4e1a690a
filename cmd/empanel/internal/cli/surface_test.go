package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/eval"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/loop"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/plugins"
	"github.com/empanel-dev/empanel/sdk"
)

var record = flag.Bool("record", false, "add today's commands, flags and keys to the released ones")

// This also serves the built-in plugins when the test binary is started as one.
var builtins = plugins.Init()

// surface lists the names that users' scripts and config files depend on.
func surface(t *testing.T) (names []string) {
	var commands func(*cobra.Command)
	commands = func(cmd *cobra.Command) {
		names = append(names, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			names = append(names,
				strings.TrimSuffix(fmt.Sprintf("%s --%s -%s", cmd.CommandPath(), f.Name, f.Shorthand), " -"))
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
			if path+name != "event plan" { // That is a result.
				keys(path+name+".", property)
			}
		}
		keys(path, schema["items"])
		keys(path+"*.", schema["additionalProperties"])
	}
	result, _ := os.ReadFile("../../../../docs/result.schema.json")
	schemas := map[string]string{
		"config ": string(config.Schema()), "result ": string(result),
		"loop ": sdk.Schema[loop.Result](), "eval ": sdk.Schema[eval.Report](),
		"event ": sdk.Schema[pipeline.Event](), "runs ": sdk.Schema[runRow](),
		"plugins ": sdk.Schema[pipeline.Installed](),
	}
	for _, p := range pipeline.Plugins(t.Context(), pipeline.Request{Config: &config.Config{}, Builtins: builtins}) {
		if p.Source == "built-in" {
			names = append(names, "plugin "+p.Name+p.Problem)
			schemas["options of "+p.Name+" "] = cmp.Or(p.Description.Options, "{}")
		}
	}
	for _, preset := range config.Pipelines("") {
		cfg, err := config.Load(t.Context(), config.Options{Pipeline: preset})
		if err != nil {
			t.Fatal(err)
		}
		for reviewer := range cfg.Reviewers {
			names = append(names, "preset "+preset+" "+reviewer)
		}
	}
	for name, text := range schemas {
		var schema any
		if err := json.Unmarshal([]byte(text), &schema); err != nil {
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
	switch text := strings.Join(today, "\n") + "\n"; {
	case t.Failed():
	case *record:
		if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	case len(today) != bytes.Count(released, []byte("\n")):
		t.Error("there are new names, which must be kept from now on; run make record-api")
	}
}
