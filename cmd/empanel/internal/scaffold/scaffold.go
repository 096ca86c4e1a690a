// Package scaffold writes the Go module of a new plugin.
package scaffold

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"text/template"
)

const module = "github.com/empanel-dev/empanel"

//go:embed templates
var templates embed.FS

// Plugin is a plugin to be written.
type Plugin struct {
	// Kind is reviewer, executor, context or filter.
	Name, Kind string
	// SDK is a checkout of empanel. Empty means the one that this program was built from.
	SDK string
}

// Program is the name of the module, and so of the file that `go build` writes.
func (p Plugin) Program() string { return "empanel-plugin-" + p.Name }

var (
	validName = regexp.MustCompile(`^[a-z]([a-z0-9_-]{0,62}[a-z0-9])?$`)
	// needs matches what a module that imports the SDK repeats from its go.mod.
	needs = regexp.MustCompile(`(?m)^(?:go (\S+)|(?:require |\t)(\S+ v\S+)(?: //.*)?)\r?$`)
)

// Write writes the module to a new folder of the plugin's name, in the working folder.
func (p Plugin) Write() error {
	if !validName.MatchString(p.Name) {
		return fmt.Errorf("%q cannot name a plugin; start with a lower-case letter, "+
			"and use up to 64 of those, digits and inner hyphens or underscores", p.Name)
	}
	if !slices.Contains([]string{"reviewer", "executor", "context", "filter"}, p.Kind) {
		return fmt.Errorf("--kind %q is not one of reviewer, executor, context and filter", p.Kind)
	}
	files, err := p.moduleFiles()
	if err != nil {
		return err
	}
	for _, t := range template.Must(template.ParseFS(templates, "templates/"+p.Kind+"/*")).Templates() {
		var text bytes.Buffer
		if err := t.Execute(&text, p); err != nil {
			return err
		}
		files[strings.TrimSuffix(t.Name(), ".tmpl")] = text.Bytes()
	}
	if err := os.Mkdir(p.Name, 0o755); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already, and is left as it is; choose another name or folder", p.Name)
	} else if err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(p.Name, name), content, 0o644); err != nil {
			return errors.Join(err, os.RemoveAll(p.Name))
		}
	}
	return nil
}

// moduleFiles repeats all of empanel's requirements and sums, so that Go has nothing to resolve
// and needs only the modules that empanel itself was built with.
func (p Plugin) moduleFiles() (map[string][]byte, error) {
	_, source, _, _ := runtime.Caller(0)
	dir, err := filepath.Abs(cmp.Or(p.SDK, strings.TrimSuffix(source, "/cmd/empanel/internal/scaffold/scaffold.go")))
	if err != nil {
		return nil, err
	}
	mod, modErr := os.ReadFile(filepath.Join(dir, "go.mod"))
	sum, sumErr := os.ReadFile(filepath.Join(dir, "go.sum"))
	if modErr != nil || sumErr != nil || !bytes.HasPrefix(mod, []byte("module "+module)) {
		where := "no longer where this program was built"
		if p.SDK != "" {
			where = "not in " + dir
		}
		return nil, fmt.Errorf("a plugin is built against empanel's source, which is %s; "+
			"pass --sdk with the root of a checkout", where)
	}
	var version, indirect string
	for _, match := range needs.FindAllStringSubmatch(string(mod), -1) {
		if version = cmp.Or(version, match[1]); match[2] != "" {
			indirect += "\t" + match[2] + " // indirect\n"
		}
	}
	const form = "module %s\n\ngo %s\n\nrequire %s v0.0.0\n\n" +
		"// The SDK is not published, so it comes from a checkout.\nreplace %[3]s => %[4]q\n\nrequire (\n%[5]s)\n"
	return map[string][]byte{
		"go.mod":     fmt.Appendf(nil, form, p.Program(), version, module, filepath.ToSlash(dir), indirect),
		"go.sum":     sum,
		".gitignore": []byte("/" + p.Program() + "\n/" + p.Program() + ".exe\n"),
	}, nil
}
