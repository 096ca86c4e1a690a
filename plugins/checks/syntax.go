package checks

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/parser"
	"go/scanner"
	"go/token"
	"io"
	"path"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/empanel-dev/empanel/sdk"
)

// A language's parse gives the first fault and its line, or "" for a text that is sound.
type language struct {
	name  string
	parse func(text string) (line int, fault string)
}

var (
	languages = map[string]language{
		".json": {"JSON", parseJSON}, ".yaml": {"YAML", parseYAML}, ".yml": {"YAML", parseYAML}, ".go": {"Go", parseGo},
	}
	// "${{" is left out: a GitHub workflow is plain YAML.
	template = regexp.MustCompile(`(^|[^$])\{\{|\{%|<%|(?m)^\s*%\{`)
	// In Go, "{{" opens nested literals, and "{{.Name}}" is what gives a template away.
	goTemplate = regexp.MustCompile(`\{\{-?\s*(\.[A-Za-z]|range |if |cookiecutter)|(?m)^//go:build ignore`)
	// These files' readers allow comments and trailing commas.
	lenientJSON = regexp.MustCompile(`(^|/)(\.vscode/|\.devcontainer/|\.zed/|[jt]sconfig[^/]*$|\.?(devcontainer` +
		`|eslintrc|babelrc|deno|biome|turbo|tslint|typedoc|pyrightconfig|appsettings|launchsettings)(\.[^/]*)?\.json$)`)
	jsonComment = regexp.MustCompile(`(?m)^\s*(//|/\*)|[,\[{]\s+(//|/\*)[^"\n]*$`)
	yamlPrefix  = regexp.MustCompile(`^yaml: (line \d+: )?`)
)

func (s source) syntax() []sdk.Finding {
	lang, known := languages[strings.ToLower(path.Ext(s.Path))]
	if !known {
		return nil
	}
	text := strings.Join(s.lines, "\n")
	line, fault := lang.parse(text)
	if fault == "" || s.dialect(lang, text) {
		return nil
	}
	// A file that did not parse before is in a dialect of its own, or is not this change's fault.
	if before := s.before(); strings.TrimSpace(before) != "" {
		if _, old := lang.parse(before); old != "" {
			return nil
		}
	}
	body := fmt.Sprintf("The file does not parse as %s. Line %d: %s.", lang.name, line, fault)
	return []sdk.Finding{s.finding(s.nearest(line), sdk.High, "syntax", "Broken "+lang.name+" syntax", body)}
}

// dialect reports whether the file is meant for something other than the language's own parser.
func (s source) dialect(lang language, text string) bool {
	name := strings.ToLower(s.Path)
	switch lang.name {
	case "Go":
		// A sound program can hold templates in its strings.
		return goTemplate.MatchString(text) && (strings.Contains(name, "template") || strings.Contains(name, "{{") ||
			goTemplate.MatchString(quotedText.ReplaceAllString(text, "")))
	case "JSON":
		if path.Base(name) == "package.json" && !template.MatchString(text) {
			return false
		}
		return lenientJSON.MatchString(name) || jsonComment.MatchString(text) ||
			template.MatchString(quotedText.ReplaceAllString(text, ""))
	}
	return template.MatchString(text)
}

var quotedText = regexp.MustCompile("`[^`]*`" + `|"(\\.|[^"\\\n])*"`)

// before returns the text with the diff undone.
func (s source) before() string {
	var old []string
	next := 1 // the first line of the head that is not yet accounted for
	for line := range s.Lines() {
		for next <= len(s.lines) && (next < line.New || line.New == 0 && len(old)+1 < line.Old) {
			old = append(old, s.line(next))
			next++
		}
		if line.Old != 0 {
			old = append(old, strings.TrimPrefix(line.Text, "\ufeff"))
		}
		next = max(next, line.New+1)
	}
	return strings.Join(append(old, s.lines[min(next-1, len(s.lines)):]...), "\n")
}

// nearest returns the line of the diff that is closest to a fault. A parser may notice a lost
// bracket only at the end of the file, far from the edit.
func (s source) nearest(fault int) int {
	best, distance := 0, len(s.lines)+fault
	for line := range s.Lines() {
		if d := max(line.New-fault, fault-line.New); line.New != 0 && d < distance {
			best, distance = line.New, d
		}
	}
	return best
}

func parseJSON(text string) (int, string) {
	var fault *json.SyntaxError
	if !errors.As(json.Unmarshal([]byte(text), new(json.RawMessage)), &fault) {
		return 0, ""
	}
	// JSON Lines are often saved as .json.
	broken := func(row string) bool { return strings.TrimSpace(row) != "" && !json.Valid([]byte(row)) }
	if !slices.ContainsFunc(strings.Split(text, "\n"), broken) {
		return 0, ""
	}
	return 1 + strings.Count(text[:max(fault.Offset-1, 0)], "\n"), fault.Error()
}

func parseGo(text string) (int, string) {
	files := token.NewFileSet()
	_, err := parser.ParseFile(files, "", text, parser.SkipObjectResolution)
	var faults scanner.ErrorList
	if !errors.As(err, &faults) {
		return 0, ""
	}
	// The offset, since a //line comment changes the line that the parser gives.
	offset := min(faults[0].Pos.Offset, max(len(text)-1, 0))
	return 1 + strings.Count(text[:offset], "\n"), faults[0].Msg
}

// parseYAML looks for the shortest run of lines that fails as the whole does, because the library
// names the line where the enclosing block began.
func parseYAML(text string) (int, string) {
	fault := yamlFault(text)
	// The library knows no directive but YAML 1.1's, nor Unity's headers.
	if fault == "" || strings.HasPrefix(text, "%") {
		return 0, ""
	}
	lines := strings.SplitAfter(text, "\n")
	last := sort.Search(len(lines), func(i int) bool { return yamlFault(strings.Join(lines[:i+1], "")) == fault })
	return last + 1, yamlPrefix.ReplaceAllString(fault, "")
}

func yamlFault(text string) string {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		if err := decoder.Decode(new(yaml.Node)); errors.Is(err, io.EOF) {
			return ""
		} else if err != nil {
			return err.Error()
		}
	}
}
