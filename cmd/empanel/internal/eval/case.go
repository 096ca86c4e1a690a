// Package eval runs pipelines over cases with known defects, and scores what they find.
package eval

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"
	"go.yaml.in/yaml/v3"
)

//go:embed cases/*.txtar
var builtIn embed.FS

const maxFile = 64 << 20

// kind says what is known of a case's defects.
type kind string

const (
	// labelled lists all its defects by place, so any other finding is a false alarm.
	labelled kind = ""
	// escaped has one defect in words, and may hold others.
	escaped kind = "escaped"
	// ordinary has no known defect, and is not known to be clean.
	ordinary kind = "ordinary"
)

// Case is a change and its known defects. Its YAML keys are those of a case file.
type Case struct {
	Version    int      `yaml:"version"`
	Repository string   `yaml:"repository"`
	Base       string   `yaml:"base"`
	Head       string   `yaml:"head"`
	Patch      string   `yaml:"patch"`
	Message    string   `yaml:"message"`
	Expected   []Defect `yaml:"expected"`
	// Proof is the test that a clean case passes. Eval never runs it.
	Proof string `yaml:"proof"`

	Name string `yaml:"-"`
	// file is the absolute path of what holds the answers, or "" for a built-in case.
	file string
	// files holds an archive's files under base/, head/ and proof/.
	files []txtar.File
	// pull is the number of the pull request, for a case of AACR-Bench.
	pull string

	kind kind
	// For a case in JSON Lines: its file and line, its repository if that is OWNER/NAME, and the commit that fixed it.
	origin, hosted, fixedBy string
}

// Place is a range of lines. Line 0 is the file as a whole.
type Place struct {
	Path    string `yaml:"path" json:"path"`
	Line    int    `yaml:"line" json:"line"`
	EndLine int    `yaml:"end_line" json:"end_line,omitempty"`
	Side    string `yaml:"side" json:"side,omitempty"`
}

// Defect is an expected finding.
type Defect struct {
	Place `yaml:",inline"`
	Title string `yaml:"title" json:"title"`
	// Also holds other places at which it is fair to report it.
	Also []Place `yaml:"also" json:"also,omitempty"`
	// Proof is a test that fails on the head, and passes once Fix replaces the lines. Eval runs neither.
	Proof string `yaml:"proof" json:"-"`
	Fix   string `yaml:"fix" json:"-"`
	// Needs is the least that shows an escaped defect, and Link how its fix names the cause.
	Needs string `yaml:"-" json:"needs,omitempty"`
	Link  string `yaml:"-" json:"link,omitempty"`
}

func (d Defect) places() []Place { return append([]Place{d.Place}, d.Also...) }

// Load reads the cases in the named files and folders, or the built-in ones if none is named.
// Clones is the folder that holds repositories as OWNER/NAME. Globs, if any, choose cases by name.
func Load(names []string, clones string, globs []string) (cases []Case, err error) {
	if clones != "" {
		if clones, err = filepath.Abs(clones); err != nil {
			return nil, err
		}
	}
	if len(names) == 0 {
		cases, err = loadBuiltIn()
	}
	for _, name := range names {
		more, problem := loadPath(name, clones)
		cases, err = append(cases, more...), errors.Join(err, problem)
	}
	if err != nil {
		return nil, err
	}
	seen := map[string]string{}
	for _, c := range cases {
		if other, ok := seen[c.Name]; ok {
			return nil, fmt.Errorf("two cases are named %s, in %s and %s; rename one, or name its file once",
				c.Name, other, cmp.Or(c.origin, c.file))
		}
		seen[c.Name] = cmp.Or(c.origin, c.file)
	}
	return choose(cases, globs)
}

func choose(cases []Case, globs []string) ([]Case, error) {
	fits := func(glob string, c Case) bool {
		ok, _ := path.Match(strings.ToLower(glob), strings.ToLower(c.Name)) // A bad glob fits none, which is reported.
		return ok
	}
	for _, glob := range globs {
		if !slices.ContainsFunc(cases, func(c Case) bool { return fits(glob, c) }) {
			return nil, fmt.Errorf("--case %q fits no case; their names are like %s, and --dry-run lists them",
				glob, cases[0].Name)
		}
	}
	return slices.DeleteFunc(cases, func(c Case) bool {
		return len(globs) > 0 && !slices.ContainsFunc(globs, func(glob string) bool { return fits(glob, c) })
	}), nil
}

func loadBuiltIn() (cases []Case, err error) {
	names, _ := fs.Glob(builtIn, "cases/*")
	for _, name := range names {
		data, _ := builtIn.ReadFile(name)
		c, err := parse(path.Base(name), plain(data))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		cases = append(cases, c)
	}
	return cases, nil
}

func extension(name string) string { return strings.ToLower(filepath.Ext(name)) }

func loadPath(name, clones string) (cases []Case, err error) {
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		return loadFile(name, clones)
	}
	entries, err := os.ReadDir(name)
	for _, entry := range entries {
		isCase := slices.Contains([]string{".txtar", ".yaml", ".yml", ".jsonl"}, extension(entry.Name()))
		if isCase && !entry.IsDir() && entry.Name()[0] != '.' {
			more, problem := loadFile(filepath.Join(name, entry.Name()), clones)
			cases, err = append(cases, more...), errors.Join(err, problem)
		}
	}
	if err == nil && len(cases) == 0 {
		err = fmt.Errorf("%s holds no .yaml, .txtar or .jsonl case; "+
			"name the folder that does, or AACR-Bench's .json file itself", name)
	}
	return cases, err
}

func loadFile(name, clones string) ([]Case, error) {
	data, err := read(name)
	if err != nil {
		return nil, err
	}
	cases := make([]Case, 1)
	switch extension(name) {
	case ".jsonl":
		if cases, err = parseLines(name, plain(data), clones); err != nil {
			return nil, err
		}
	case ".json":
		cases, err = parseAACR(plain(data), clones)
	default:
		cases[0], err = parse(filepath.Base(name), plain(data))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	file, err := filepath.Abs(name)
	for i := range cases {
		cases[i].file = file
	}
	return cases, err
}

func read(name string) ([]byte, error) {
	if info, err := os.Stat(name); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFile) {
		return nil, fmt.Errorf("%s is not a file of at most %d MiB", name, maxFile>>20)
	}
	return os.ReadFile(name)
}

func plain(data []byte) []byte {
	return bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\uFEFF")), []byte("\r\n"), []byte("\n"))
}

// parse reads a case file. One in plain YAML is an archive with no files.
func parse(name string, data []byte) (Case, error) {
	archive := txtar.Parse(data)
	c := Case{Name: strings.TrimSuffix(name, filepath.Ext(name)), files: archive.Files}
	decoder := yaml.NewDecoder(bytes.NewReader(archive.Comment))
	decoder.KnownFields(true)
	if err := decoder.Decode(&c); err != nil && !errors.Is(err, io.EOF) {
		plainer := strings.NewReplacer("field ", "key ", "not found in type eval.", "is unknown in a ")
		return c, errors.New(plainer.Replace(err.Error()))
	}
	var more any
	if decoder.Decode(&more) == nil && more != nil {
		return c, errors.New("it holds more than one YAML document; give each case a file")
	}
	return c, c.check()
}

func (c *Case) check() error {
	for _, f := range c.files {
		folder, name, _ := strings.Cut(f.Name, "/")
		if !slices.Contains([]string{"base", "head", "proof"}, folder) || !fs.ValidPath(name) ||
			slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git") {
			return fmt.Errorf("the file %q must be under base/, head/ or proof/, and outside .git", f.Name)
		}
	}
	ways := []bool{c.Head != "", c.Patch != "", len(c.under("head")) > 0}
	ways = slices.DeleteFunc(ways, func(used bool) bool { return !used })
	switch {
	case c.Version != 1:
		return errors.New("a case must have `version: 1`")
	case c.Expected == nil:
		return errors.New("it has no expected findings; for a clean case, write `expected: []`")
	case len(ways) != 1:
		return errors.New("give the change in one way: base and head, a patch, or files under head/")
	case (c.Base == "") != (c.Head == "") || c.Head != "" && c.Repository == "":
		return errors.New("repository, base and head go together; a patch is laid over the repository's HEAD")
	case c.Repository != "" && len(c.under("base"))+len(c.under("head")) > 0:
		return errors.New("it has both a repository and files of its own; keep one")
	}
	for i := range c.Expected {
		d := &c.Expected[i]
		err := d.tidy()
		for n := range d.Also {
			err = errors.Join(err, d.Also[n].tidy())
		}
		if strings.TrimSpace(d.Title) == "" {
			err = errors.Join(err, errors.New("it needs a title that says what is wrong"))
		}
		if err != nil {
			return fmt.Errorf("expected finding %d: %w", i+1, err)
		}
	}
	return nil
}

// tidy spells the place as a finding would.
func (p *Place) tidy() error {
	if p.Path == "" || p.Line < 0 || p.EndLine != 0 && p.EndLine < p.Line {
		return errors.New("it needs a path, and a line that is not past its end_line")
	}
	switch p.Path, p.Side = path.Clean(p.Path), strings.ToLower(p.Side); p.Side {
	case "new":
		p.Side = ""
	case "", "old":
	default:
		return fmt.Errorf("side is %q; use new or old", p.Side)
	}
	return nil
}

// under returns the archive's files in a folder, with their names relative to it.
func (c Case) under(folder string) (files []txtar.File) {
	for _, f := range c.files {
		if name, ok := strings.CutPrefix(f.Name, folder+"/"); ok {
			files = append(files, txtar.File{Name: name, Data: f.Data})
		}
	}
	return files
}
