package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	maxOutput = 32 << 10
	maxFile   = 16 << 20
)

type definition struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Parameters  object `json:"parameters"`
}

// definitions are terse, because every request holds them.
func definitions(write bool) []definition {
	tool := func(name, description string, required []string, optional object) definition {
		for _, name := range required {
			optional[name] = object{"type": "string"}
		}
		return definition{name, description, object{"type": "object", "properties": optional, "required": required}}
	}
	number := object{"type": "integer"}
	tools := []definition{
		tool("read", "Read a file, or limit lines from line offset. All paths are relative to the repository's root.",
			[]string{"path"}, object{"offset": number, "limit": number}),
		tool("search", "Find lines that match a regular expression (RE2) in the files under path.", []string{"pattern"},
			object{"path": object{"type": "string"}}),
		tool("list", "List a folder. The root is `.`.", []string{"path"}, object{}),
	}
	if write {
		tools = append(tools,
			tool("edit", "Replace old, which must occur once in the file, with new.",
				[]string{"path", "old", "new"}, object{}),
			tool("write", "Create or replace a file.", []string{"path", "content"}, object{}))
	}
	return tools
}

// toolbox runs a model's tool calls. The root is what keeps them inside the repository.
type toolbox struct {
	root  *os.Root
	write bool
}

type arguments struct {
	Path, Pattern, Old string
	New, Content       *string
	Offset, Limit      json.Number // Small models quote their numbers.
}

// run returns a few words for the user, and the result or the error for the model.
func (t toolbox) run(ctx context.Context, name, raw string) (action, result string) {
	var a arguments
	err := json.Unmarshal([]byte(cmp.Or(raw, "{}")), &a)
	action = strings.TrimSpace(name + " " + cmp.Or(a.Pattern, a.Path))
	if err == nil {
		a.Path, err = t.confine(a.Path)
	}
	switch {
	case err != nil:
	case name == "read":
		result, err = t.read(a)
	case name == "search":
		result, err = t.search(ctx, a)
	case name == "list":
		result, err = t.list(a.Path)
	case name == "edit" && t.write:
		result, err = "done", t.edit(a)
	case name == "write" && t.write:
		result, err = "done", t.create(a)
	default:
		err = fmt.Errorf("there is no tool %q", name)
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%s: %w", a.Path, cause.Err) // Its own path may be absolute.
	}
	if err != nil {
		return action, fmt.Sprintf("error: %.1000s", err)
	}
	return action, cmp.Or(result, "(nothing)")
}

// confine cleans a path, and refuses git's own files. It follows no link, which could lead to them.
func (t toolbox) confine(name string) (string, error) {
	name = path.Clean(filepath.ToSlash(name))
	if !filepath.IsLocal(name) {
		return name, errors.New("give a path inside the repository, relative to its root")
	}
	walked := ""
	for part := range strings.SplitSeq(name, "/") {
		if walked = path.Join(walked, part); isGit(part) {
			return name, errors.New("git's own files are out of reach")
		}
		if target, err := t.root.Readlink(walked); err == nil {
			return name, fmt.Errorf("%s is a symbolic link to %s, and links are not followed", walked, target)
		}
	}
	return name, nil
}

// isBase knows the folder of old files, which shows only when it is asked for. A fixer has none.
func (t toolbox) isBase(name string) bool { return name == ".empanel-base" && !t.write }

// isGit also knows the spellings that Windows and macOS take for .git.
func isGit(name string) bool {
	name, _, _ = strings.Cut(name, ":")
	return strings.EqualFold(strings.TrimRight(name, ". "), ".git") || strings.EqualFold(name, "git~1")
}

func (t toolbox) text(name string) (string, error) {
	info, err := t.root.Lstat(name)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not a file", name)
	case info.Size() > maxFile:
		return "", fmt.Errorf("%s is over 16 MiB", name)
	}
	data, err := t.root.ReadFile(name)
	if bytes.IndexByte(data, 0) >= 0 {
		return "", fmt.Errorf("%s is binary", name)
	}
	return string(data), err
}

func (t toolbox) read(a arguments) (string, error) {
	text, err := t.text(a.Path)
	offset, _ := a.Offset.Int64()
	limit, _ := a.Limit.Int64()
	var out strings.Builder
	var number int64
	for line := range strings.Lines(text) {
		if number++; number < offset {
			continue
		}
		if out.Len() >= maxOutput || limit > 0 && number-max(offset, 1) >= limit {
			fmt.Fprintf(&out, "(more from offset %d)", number)
			break
		}
		fmt.Fprintf(&out, "%d\t%s\n", number, clip(line, 2000))
	}
	return out.String(), err
}

func (t toolbox) search(ctx context.Context, a arguments) (string, error) {
	pattern, err := regexp.Compile(a.Pattern)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = fs.WalkDir(t.root.FS(), a.Path, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case ctx.Err() != nil || err != nil && name == a.Path:
			return cmp.Or(ctx.Err(), err)
		case isGit(path.Base(name)) && entry.IsDir(), t.isBase(name) && name != a.Path && entry.IsDir():
			return fs.SkipDir
		case isGit(path.Base(name)):
			return nil
		}
		text, _ := t.text(name) // What cannot be read has no lines.
		number := 0
		for line := range strings.Lines(text) {
			if number++; !pattern.MatchString(strings.TrimRight(line, "\r\n")) {
				continue
			}
			if out.Len() >= maxOutput {
				out.WriteString("(more matches; narrow the search)")
				return fs.SkipAll
			}
			fmt.Fprintf(&out, "%s:%d:%s\n", name, number, clip(line, 300))
		}
		return nil
	})
	return out.String(), err
}

func (t toolbox) list(name string) (string, error) {
	entries, err := fs.ReadDir(t.root.FS(), name)
	var out strings.Builder
	for i, entry := range entries {
		switch {
		case out.Len() >= maxOutput:
			return out.String() + fmt.Sprintf("(%d more)", len(entries)-i), nil
		case isGit(entry.Name()), t.isBase(path.Join(name, entry.Name())):
		case entry.IsDir():
			out.WriteString(entry.Name() + "/\n")
		default:
			out.WriteString(entry.Name() + "\n")
		}
	}
	return out.String(), err
}

func (t toolbox) edit(a arguments) error {
	if a.Old == "" || a.New == nil {
		return errors.New("give both old and new")
	}
	text, err := t.text(a.Path)
	if err != nil {
		return err
	}
	before, after := a.Old, *a.New
	// The model was shown the lines without their ends.
	ends := strings.Count(text, "\r\n")
	if ends > 0 && (ends == strings.Count(text, "\n") || !strings.Contains(text, before)) {
		crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		before, after = crlf.Replace(before), crlf.Replace(after)
	}
	if n := strings.Count(text, before); n != 1 {
		return fmt.Errorf("old occurs %d times in %s, and must occur once", n, a.Path)
	}
	return t.root.WriteFile(a.Path, []byte(strings.Replace(text, before, after, 1)), 0o666)
}

func (t toolbox) create(a arguments) error {
	if a.Content == nil {
		return errors.New("give the content")
	}
	if err := t.root.MkdirAll(path.Dir(a.Path), 0o777); err != nil {
		return err
	}
	return t.root.WriteFile(a.Path, []byte(*a.Content), 0o666)
}

func clip(line string, limit int) string {
	if line = strings.TrimRight(line, "\r\n"); len(line) > limit {
		return strings.ToValidUTF8(line[:limit], "") + " (line cut)"
	}
	return line
}
