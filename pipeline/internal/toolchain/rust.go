package toolchain

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

func (s *Set) findRust(ctx context.Context) {
	sysroot, version := s.ask(ctx, 1, "rustc", "--print", "sysroot"), s.ask(ctx, 1, "rustc", "--version")
	if sysroot == nil || version == nil || !s.showProgram("rustc", sysroot[0]+"/bin/rustc") {
		return
	}
	s.showProgram("rustdoc", sysroot[0]+"/bin/rustdoc")
	if s.cargo = s.showProgram("cargo", sysroot[0]+"/bin/cargo"); !s.cargo {
		return
	}
	home := cmp.Or(os.Getenv("CARGO_HOME"), filepath.Join(s.home, ".cargo"))
	s.showAt(Folder{From: filepath.Join(home, "registry"), To: Home + "/.cargo/registry", Sources: true})
	s.showAt(Folder{From: filepath.Join(home, "git"), To: Home + "/.cargo/git"})
	if config := cargoSources(readSmall(home, "config.toml")); config != "" {
		s.Files[Home+"/.cargo/config.toml"] = config
	}
	s.env = append(s.env, "CARGO_NET_OFFLINE=true", "CARGO_TARGET_DIR="+CargoTarget, "CARGO_INCREMENTAL=0",
		"CARGO_PROFILE_DEV_DEBUG=0")
	s.lines = append(s.lines, "Rust "+release(strings.TrimPrefix(version[0], "rustc "), 2)+": cargo test.")
}

// cargoSources keeps of Cargo's config only where crates come from, by which it finds them in its registry.
func cargoSources(config string) string {
	type source struct {
		ReplaceWith string `toml:"replace-with,omitempty"`
		Registry    string `toml:"registry,omitempty"`
		Index       string `toml:"index,omitempty"`
	}
	var kept struct {
		Source     map[string]source `toml:"source,omitempty"`
		Registries map[string]source `toml:"registries,omitempty"`
	}
	if toml.Unmarshal([]byte(config), &kept) != nil {
		return ""
	}
	for _, sources := range []map[string]source{kept.Source, kept.Registries} {
		for name, source := range sources {
			if u, err := url.Parse(source.Registry + source.Index); err != nil || u.User != nil || u.RawQuery != "" {
				delete(sources, name)
			}
		}
	}
	text, _ := toml.Marshal(kept)
	return string(text)
}

// CargoBuild gives a command that fills CargoTarget for the crates of the paths, or "". It runs the tree's build
// scripts and macros, so what it builds is fit for this tree alone.
func (s *Set) CargoBuild(tree string, paths []string) string {
	var commands []string
	for _, path := range paths {
		if crate := nearest(tree, path, "Cargo.toml"); s.cargo && crate != "" && strings.HasSuffix(path, ".rs") {
			commands = append(commands, "cd "+Quote(Repo+"/"+crate)+" && cargo test --no-run")
		}
	}
	slices.Sort(commands)
	return strings.Join(slices.Compact(commands), "\n")
}
