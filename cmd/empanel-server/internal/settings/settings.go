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
	LostAfter time.Duration `yaml:"lost_after"`
	// RetryFor is how long a review waits for a model, or for git, that does not answer.
	RetryFor time.Duration    `yaml:"retry_for"`
	Forges   map[string]Forge `yaml:"forges"`
	Daily    Daily            `yaml:"daily"`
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
	// OverrideBy, if it lists any, has the only logins that may give an override.
	OverrideBy []string `yaml:"override_by"`
	// SweepEvery is the time between two looks at all open requests, and 0 for none. Load sets both of these.
	SweepEvery *time.Duration `yaml:"sweep_every"`
	// SweepAge is the longest that a request with no status may have lain untouched for a sweep to review it.
	SweepAge time.Duration `yaml:"sweep_age"`
	// App, if set, is used in place of a token.
	App *App `yaml:"app"`
}

// App is a GitHub App.
type App struct {
	ID int64 `yaml:"id"`
	// KeyFile holds its private key. Load makes it absolute.
	KeyFile string `yaml:"key_file"`
}

// Load reads and checks the file.
func Load(name string) (*Settings, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("%w; write the server's settings as docs/server.md shows, "+
			"and name them with --settings", err)
	}
	defer file.Close()
	s := &Settings{LostAfter: 30 * time.Second, RetryFor: 6 * time.Hour}
	decoder := yaml.NewDecoder(file)
	decoder.KnownFields(true)
	if err = decoder.Decode(s); err == nil || errors.Is(err, io.EOF) {
		err = s.check()
	}
	files := []*string{&s.Config}
	for _, f := range s.Forges {
		if f.App != nil {
			files = append(files, &f.App.KeyFile)
		}
	}
	for _, path := range files {
		if err == nil && !filepath.IsAbs(*path) {
			*path, err = filepath.Abs(filepath.Join(filepath.Dir(name), *path))
		}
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
	case s.RetryFor < 0 || s.RetryFor > 7*24*time.Hour:
		return errors.New("retry_for must be from 0s to 168h")
	case len(s.Forges) == 0:
		return errors.New("forges lists none")
	}
	for _, name := range s.Names() {
		f := s.Forges[name]
		f.Kind = forge.Kind(strings.ToLower(string(f.Kind)))
		f.API = cmp.Or(f.API, f.Kind.HostedAPI())
		every := 10 * time.Minute
		if f.Kind == forge.Gitea { // It has no rate limit, and can change a request's target with no event.
			every = 30 * time.Second
		}
		f.SweepEvery, f.SweepAge = cmp.Or(f.SweepEvery, &every), cmp.Or(f.SweepAge, 7*24*time.Hour)
		s.Forges[name] = f
		switch every := *f.SweepEvery; {
		case every != 0 && every < time.Second || f.SweepAge < 0:
			return fmt.Errorf("forges.%s: sweep_every must be 0s, or 1s or more, and sweep_age above 0s", name)
		case f.App != nil && (f.Kind != forge.GitHub || f.App.ID < 1 || f.App.KeyFile == ""):
			return fmt.Errorf("forges.%s.app is for the kind github, and needs the app's id and its key_file", name)
		}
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

// Secret reads EMPANEL_NAME_SUFFIX for a forge. The engine masks variables of that form, and
// keeps them from agents, which is why their names cannot be chosen.
func Secret(name, suffix, what string) (string, error) {
	variable := "EMPANEL_" + strings.ToUpper(name) + "_" + suffix
	value := strings.TrimSpace(os.Getenv(variable))
	if value == "" {
		return "", fmt.Errorf("%s is not set; put %s for the forge %s in it", variable, what, name)
	}
	return value, nil
}

// Names returns those of the forges, in order.
func (s *Settings) Names() []string { return slices.Sorted(maps.Keys(s.Forges)) }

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
