package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type files = map[string]string

func write(t testing.TB, dir string, content files) {
	t.Helper()
	for name, text := range content {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// repo makes a repository with the files. The user's folder is ../user.
func repo(t testing.TB, content files) Options {
	t.Helper()
	top := t.TempDir()
	root := filepath.Join(top, "repo")
	write(t, root, files{"README": ""})
	write(t, root, content)
	return Options{Dir: root, Root: root, UserDir: filepath.Join(top, "user"), StateDir: filepath.Join(top, "state")}
}

func load(t testing.TB, options Options) *Config {
	t.Helper()
	c, err := Load(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error lacks %q:\n%v", part, err)
		}
	}
}

func refused(t *testing.T, options Options, parts ...string) {
	t.Helper()
	_, err := Load(t.Context(), options)
	wantError(t, err, parts...)
}

// outline writes the stages as "name[reviewer reviewer]; name".
func outline(c *Config) string {
	var stages []string
	for _, stage := range c.Stages {
		if stage.Reviewers != nil {
			stage.Name += "[" + strings.Join(stage.Reviewers, " ") + "]"
		}
		stages = append(stages, stage.Name)
	}
	return strings.Join(stages, "; ")
}

func BenchmarkLoad(b *testing.B) {
	options := repo(b, files{".empanel.yaml": "model: a/b\nreviewers:\n  sql: {prompt: Check., paths: ['db/**']}\n"})
	for b.Loop() {
		load(b, options)
	}
}
