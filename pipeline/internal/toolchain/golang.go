package toolchain

import (
	"context"
	goversion "go/version"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

func (s *Set) findGo(ctx context.Context) {
	got := s.ask(ctx, 3, "go", "env", "GOROOT", "GOMODCACHE", "GOVERSION")
	if got == nil {
		return
	}
	root, modules, version := got[0], got[1], got[2]
	// The user's go may have fetched a newer Go for this checkout. That one's name is made here, never read.
	if wanted := s.newerGo(version); wanted != "" {
		name := "toolchain@v0.0.1-" + wanted + ".linux-" + runtime.GOARCH
		if fetched := filepath.Join(modules, "golang.org", name); isFile(filepath.Join(fetched, "bin", "go")) {
			root, version = fetched, wanted
		}
	}
	s.golang = true
	s.showAt(Folder{From: root, To: root, Sources: true})
	s.showAt(Folder{From: modules, To: modules, Sources: true})
	s.Hide = append(s.Hide, filepath.Join(modules, "cache", "vcs"))
	s.Links[bin+"/go"], s.Links[bin+"/gofmt"] = root+"/bin/go", root+"/bin/gofmt"
	if !isDir(modules) {
		modules = Home + "/go/pkg/mod"
	}
	s.env = append(s.env, "GOMODCACHE="+modules, "GOCACHE="+GoCache, "GOTOOLCHAIN=local", "GOPROXY=off", "GOSUMDB=off",
		"GOFLAGS=-trimpath -buildvcs=false")
	line := "Go " + release(strings.Fields(version + " ?")[0], 2) + ": go test"
	if s.lookPath("gcc") != "" {
		line += ", also with -race"
	}
	s.lines = append(s.lines, line+".")
}

// newerGo gives the release that the worktree's go.mod asks for, if the installed one is older.
func (s *Set) newerGo(installed string) string {
	wanted := ""
	for line := range strings.Lines(readSmall(s.worktree, "go.mod")) {
		if f := strings.Fields(line); len(f) >= 2 && (f[0] == "go" || f[0] == "toolchain") {
			v := "go" + strings.TrimPrefix(f[1], "go")
			if strings.Count(v, ".") == 1 {
				v += ".0"
			}
			if goversion.IsValid(v) && !strings.Contains(v, "-") && goversion.Compare(v, installed) > 0 {
				wanted, installed = v, v
			}
		}
	}
	return wanted
}

// GoBuild gives a command that fills GoCache for the packages of the paths, or "". It runs none of the tree's code,
// and no program that the tree could have put on PATH, so other trees can share what it builds.
func (s *Set) GoBuild(tree string, paths []string, race bool) string {
	packages := map[string][]string{}
	for _, path := range paths {
		module := nearest(tree, path, "go.mod")
		if module != "" && strings.HasSuffix(path, ".go") && plainDir(tree, filepath.Dir(path)) {
			dir, _ := filepath.Rel(module, filepath.Dir(path))
			packages[module] = append(packages[module], Quote("./"+dir))
		}
	}
	if !s.golang || len(packages) == 0 {
		return ""
	}
	// With -exec, go builds and vets as for a test, and starts true in its place. The package errors has tests, and
	// so brings in package testing for those that have none yet.
	test := "go test -exec true -count=1 errors "
	if race {
		test = "go test -race -exec true -count=1 errors "
	}
	script := "PATH=" + bin + ":/usr/local/bin:/usr/bin:/bin\n"
	for _, module := range slices.Sorted(maps.Keys(packages)) {
		slices.Sort(packages[module])
		dirs := strings.Join(slices.Compact(packages[module]), " ")
		script += "cd " + Quote(Repo+"/"+module) + " && " + test + dirs + "\n"
	}
	return script
}
