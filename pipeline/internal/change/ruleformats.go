package change

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxRulesInFile bounds the work that one file of settings can cause.
const maxRulesInFile = 200

// instructionsIn returns what a found file tells a reviewer. The settings of another tool that do not parse say
// nothing: that tool reports them.
func instructionsIn(file, text string) (found []Instruction) {
	switch strings.ToLower(path.Ext(file)) {
	case ".yaml", ".yml":
		found = codeRabbit(text)
	case ".json":
		found = greptile(text)
	default:
		found = markdown(file, text)
	}
	found = slices.DeleteFunc(found, func(in Instruction) bool { return strings.TrimSpace(in.Text) == "" })
	return found[:min(len(found), maxRulesInFile)]
}

func codeRabbit(text string) (found []Instruction) {
	var settings struct {
		Reviews struct {
			ByPath []struct{ Path, Instructions string } `yaml:"path_instructions"`
		}
	}
	if yaml.Unmarshal([]byte(text), &settings) != nil {
		return nil
	}
	for _, entry := range settings.Reviews.ByPath {
		found = append(found, Instruction{splitGlobs(entry.Path), entry.Instructions})
	}
	return found
}

func greptile(text string) []Instruction {
	type rule struct {
		Rule    string
		Scope   []string
		Enabled *bool
	}
	var settings struct {
		Instructions  string
		Rules         []rule
		CustomContext struct{ Rules []rule }
	}
	if json.Unmarshal([]byte(text), &settings) != nil {
		return nil
	}
	found := []Instruction{{Text: settings.Instructions}}
	for _, r := range slices.Concat(settings.Rules, settings.CustomContext.Rules) {
		if r.Enabled == nil || *r.Enabled {
			found = append(found, Instruction{r.Scope, r.Rule})
		}
	}
	return found
}

// markdown narrows a file by its front matter. A rule that its own tool loads only on request is left out.
func markdown(file, text string) []Instruction {
	fields, body := frontMatter(text)
	globs := splitGlobs(fields["globs"] + "," + fields["applyTo"] + "," + fields["paths"])
	trigger := unquote(fields["trigger"])
	switch {
	case strings.Contains(fields["excludeAgent"], "code-review"), trigger == "manual", trigger == "model_decision":
		return nil
	case unquote(fields["alwaysApply"]) == "true", trigger == "always_on":
		globs = nil
	case len(globs) > 0:
	case fields["alwaysApply"] != "", strings.HasSuffix(strings.ToLower(file), ".instructions.md"):
		return nil
	}
	return []Instruction{{globs, body}}
}

// frontMatter reads by line, as Cursor writes globs without the quotes that YAML needs. A list's items are joined
// with commas.
func frontMatter(text string) (fields map[string]string, body string) {
	rest, opened := strings.CutPrefix(text, "---\n")
	head, body, closed := strings.Cut("\n"+rest+"\n", "\n---\n")
	if !opened || !closed {
		return nil, text
	}
	fields = map[string]string{}
	var key string
	for line := range strings.Lines(head[:min(len(head), 8<<10)]) {
		line, _, _ = strings.Cut(line, " #")
		if name, value, ok := strings.Cut(line, ":"); ok && !strings.ContainsAny(name, " \t") {
			key, fields[name] = name, strings.TrimSpace(value)
		} else if item := strings.TrimSpace(line); item != "" && item[0] != '#' {
			fields[key] += "," + strings.TrimPrefix(item, "- ")
		}
	}
	if len(fields) == 0 { // Prose between two rules.
		return nil, text
	}
	return fields, strings.TrimSpace(body)
}

// splitGlobs takes a list with commas, in brackets or not. A comma within braces belongs to its glob.
func splitGlobs(list string) (globs []string) {
	if list = strings.Trim(list, ", "); strings.HasPrefix(list, "[") && strings.HasSuffix(list, "]") {
		list = list[1 : len(list)-1]
	}
	depth := 0
	for _, part := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) {
		if depth > 0 {
			globs[len(globs)-1] += "," + unquote(part)
		} else if unquote(part) != "" {
			globs = append(globs, unquote(part))
		}
		depth += strings.Count(part, "{") - strings.Count(part, "}")
	}
	return globs
}

func unquote(value string) string { return strings.Trim(value, " \t\"'") }
