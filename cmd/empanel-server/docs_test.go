package main

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline/config"
)

func manual() string {
	return strings.ReplaceAll(string(must(os.ReadFile("../../docs/server.md"))), "\r\n", "\n")
}

func TestTheManualsFilesLoad(t *testing.T) {
	dir := t.TempDir()
	fenced := regexp.MustCompile("(?ms)^ *```yaml\n( *# (\\S+)\n)?(.*?)^ *```")
	for _, block := range fenced.FindAllStringSubmatch(manual(), -1) {
		if block[2] == "" {
			t.Fatalf("the first line does not name the file:\n%s", block[0])
		}
		must(0, os.WriteFile(filepath.Join(dir, block[2]), []byte(block[3]), 0o600))
	}
	s, err := settings.Load(filepath.Join(dir, "empanel-server.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := config.Load(t.Context(), config.Options{File: s.Config}); err != nil ||
		!s.Forges["work"].Lists("acme/shop") {
		t.Error(s, err)
	}
}

// The manual's tables are the record of what was released, so a name cannot go unnoticed.
func TestTheManualListsEveryFlagAndKeyAndNoOther(t *testing.T) {
	known := map[string]bool{}
	for _, cmd := range command(nil).Commands() {
		cmd.Flags().VisitAll(func(f *pflag.Flag) { known["--"+f.Name] = true })
	}
	for prefix, keys := range map[string]any{"": settings.Settings{}, "forges.NAME.": settings.Forge{}} {
		for _, field := range reflect.VisibleFields(reflect.TypeOf(keys)) {
			if field.Type.Kind() != reflect.Map {
				known[prefix+field.Tag.Get("yaml")] = true
			}
		}
	}
	for _, table := range regexp.MustCompile(`(?m)^\| (key|flag) \|.*\n(\|.*\n)+`).FindAllString(manual(), -1) {
		for row := range strings.Lines(table) {
			for _, name := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(strings.Split(row, "|")[1], -1) {
				if !known[name[1]] {
					t.Errorf("%s is in the manual, and must keep working", name[1])
				}
				delete(known, name[1])
			}
		}
	}
	if len(known) > 0 {
		t.Errorf("the manual lacks %v", known)
	}
}
