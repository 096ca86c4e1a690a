// Package dismissed reads and writes the file in which a team records false alarms.
//
// The file is one JSON object with a line for each finding, and the version last. Every such line
// ends in a comma, so keeping both sides of a merge conflict always gives a valid file.
package dismissed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/natefinch/atomic"
)

// File is the file's name, at the root of a repository.
const File = ".empanel-dismissed.json"

const (
	version  = 1
	maxBytes = 16 << 20
)

// Entry is a dismissed finding. It has no line number, so it holds when lines move.
type Entry struct {
	Path   string `json:"path"`
	Title  string `json:"title"`
	Reason string `json:"reason"`
	// Place and Merged are the finding's, and match it when a model rewords its title.
	Place  string   `json:"place"`
	Merged []string `json:"merged,omitempty"`
}

// Set holds entries by the finding's id.
type Set map[string]Entry

// IDs returns the ids in order.
func (s Set) IDs() []string { return slices.Sorted(maps.Keys(s)) }

var (
	conflict = regexp.MustCompile(`(?m)^(<{7}|={7}|>{7})`)
	validID  = regexp.MustCompile(`^[0-9a-f]{12}$`)
)

func damaged(cause error) error {
	return fmt.Errorf("%s is damaged: %w; mend it, or restore it from git", File, cause)
}

// Parse reads the file's content.
func Parse(data []byte) (Set, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if conflict.Match(data) {
		return nil, errors.New(File + " has a merge conflict; keep the lines of both sides and delete the markers")
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, damaged(fmt.Errorf("line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err))
		}
		return nil, damaged(errors.New("it is not a JSON object"))
	}
	var written int
	if err := json.Unmarshal(members["version"], &written); err != nil || written < 1 {
		return nil, damaged(fmt.Errorf(`it needs "version": %d`, version))
	} else if written > version {
		return nil, fmt.Errorf("%s has version %d, and this empanel reads version %d; upgrade empanel",
			File, written, version)
	}
	delete(members, "version")
	set := Set{}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		var entry Entry
		decoder := json.NewDecoder(bytes.NewReader(members[key]))
		decoder.DisallowUnknownFields() // The next write would lose them.
		id := strings.ToLower(key)
		if !validID.MatchString(id) {
			return nil, damaged(fmt.Errorf("%.40q is not a finding's id", key))
		} else if err := decoder.Decode(&entry); err != nil {
			return nil, damaged(fmt.Errorf("%s: %w", key, err))
		} else if strings.TrimSpace(entry.Reason) == "" {
			return nil, damaged(fmt.Errorf("%s has no reason", key))
		}
		set[id] = entry
	}
	return set, nil
}

// Read reads the file in a work tree. If there is none, the set is empty.
func Read(root string) (Set, error) {
	name := filepath.Join(root, File)
	switch info, err := os.Lstat(name); {
	case errors.Is(err, fs.ErrNotExist):
		return Set{}, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxBytes:
		return nil, damaged(fmt.Errorf("it must be a plain file of at most %d MiB", maxBytes>>20))
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return Parse(data)
}

// Write replaces the file in a work tree atomically.
func (s Set) Write(root string) error {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	out.WriteString("{\n")
	for _, id := range s.IDs() {
		fmt.Fprintf(&out, "  %q: ", id)
		if err := encoder.Encode(s[id]); err != nil {
			return err
		}
		out.Truncate(out.Len() - 1)
		out.WriteString(",\n")
	}
	fmt.Fprintf(&out, "  \"version\": %d\n}\n", version)
	name := filepath.Join(root, File)
	_, absent := os.Stat(name)
	if err := atomic.WriteFile(name, &out); err != nil || absent == nil {
		return err
	}
	return os.Chmod(name, 0o644) // It was made as a private temporary file.
}
