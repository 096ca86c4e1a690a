// Package settings reads the server's file: the forges, their repositories, and the review's config.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/sdk"
)

// Settings is the file. It holds no secret.
type Settings struct {
	Version int `yaml:"version"`
	// Config is the review's config file. Load makes it absolute.
	Config string       `yaml:"config"`
	FailOn sdk.Severity `yaml:"fail_on"`
	// LostAfter is how long a worker may be silent before its work goes to another.
	LostAfter time.Duration    `yaml:"lost_after"`
	Forges    map[string]Forge `yaml:"forges"`
	Daily     Daily            `yaml:"daily"`
}

// Forge is one forge, and what is reviewed there.
type Forge struct {
	Kind   forge.Kind `yaml:"kind"`
	API    string     `yaml:"api"`
	Repos  []string   `yaml:"repos"`
	Drafts bool       `yaml:"drafts"`
	Forks  bool       `yaml:"forks"`
	// ProveForks lets a prove stage run on a fork's request.
	ProveForks bool `yaml:"prove_forks"`
}

// Load reads and checks the file.
func Load(name string) (*Settings, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("%w; write the server's settings as docs/server.md shows, "+
			"and name them with --settings", err)
	}
	defer file.Close()
	s := &Settings{LostAfter: 30 * time.Second}
	decoder := yaml.NewDecoder(file)
	decoder.KnownFields(true)
	if err = decoder.Decode(s); err == nil || errors.Is(err, io.EOF) {
		err = s.check()
	}
	if err == nil && !filepath.IsAbs(s.Config) {
		s.Config, err = filepath.Abs(filepath.Join(filepath.Dir(name), s.Config))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; docs/server.md lists the keys", name, err)
	}
	return s, nil
}

var forgeName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

func (s *Settings) check() error {
	s.FailOn = sdk.Severity(strings.ToLower(string(s.FailOn)))
	switch {
	case s.Version != 1:
		return errors.New("it must have `version: 1`")
	case s.Config == "":
		return errors.New("config must name the review's config file")
	case s.FailOn != "" && s.FailOn.Rank() == 0:
		return fmt.Errorf("fail_on %q is not one of critical, high, medium and low", s.FailOn)
	case s.LostAfter < time.Second:
		return errors.New("lost_after must be 1s or more")
	case len(s.Forges) == 0:
		return errors.New("forges lists none")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Forges)) {
		f := s.Forges[name]
		f.Kind = forge.Kind(strings.ToLower(string(f.Kind)))
		f.API = cmp.Or(f.API, f.Kind.HostedAPI())
		s.Forges[name] = f
		if _, err := forge.New(f.Ref("owner/name", 1), forge.Options{}); err != nil {
			return fmt.Errorf("forges.%s: %w", name, err)
		}
		if !forgeName.MatchString(name) {
			return fmt.Errorf("the forge's name %q must be of small letters, digits and _, "+
				"as it is part of variables' names", name)
		}
		bad := func(glob string) bool { return !strings.Contains(glob, "/") || !doublestar.ValidatePattern(glob) }
		if len(f.Repos) == 0 || slices.ContainsFunc(f.Repos, bad) {
			return fmt.Errorf("forges.%s.repos must list repositories, "+
				"each as owner/name or a glob such as owner/*", name)
		}
	}
	return nil
}

// Secrets reads EMPANEL_NAME_SUFFIX for every forge. The engine masks variables of that form, and
// keeps them from agents, which is why their names cannot be chosen.
func (s *Settings) Secrets(suffix, what string) (map[string]string, error) {
	values := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(s.Forges)) {
		variable := "EMPANEL_" + strings.ToUpper(name) + "_" + suffix
		if values[name] = strings.TrimSpace(os.Getenv(variable)); values[name] == "" {
			return nil, fmt.Errorf("%s is not set; put %s for the forge %s in it", variable, what, name)
		}
	}
	return values, nil
}

// Lists reports whether the repository is to be reviewed. Forges ignore the case of its name.
func (f Forge) Lists(repo string) bool {
	return slices.ContainsFunc(f.Repos, func(glob string) bool {
		return doublestar.MatchUnvalidated(strings.ToLower(glob), strings.ToLower(repo))
	})
}

// Ref names a pull request on this forge.
func (f Forge) Ref(repo string, number int) forge.Ref {
	return forge.Ref{Kind: f.Kind, API: f.API, Repo: repo, Number: number}
}

// Wants reports whether a pull request, as it stands, is to be reviewed.
func (f Forge) Wants(r forge.Request) bool {
	return r.Open && (f.Drafts || !r.Draft) && (f.Forks || !r.Fork)
}
