package change

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// movedFolder reads, as a gate, a change that moves the files from old/ to new/ and edits one.
func movedFolder(t *testing.T, names []string, o Options) *Change {
	dir := t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	git := func(args string) {
		cmd := exec.Command("git", strings.Fields("-c user.name=Test -c user.email=test@example.com "+args)...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
		check(cmd.Run())
	}
	for _, name := range append(names, "edited") {
		file := filepath.Join(dir, "old", name)
		check(os.MkdirAll(filepath.Dir(file), 0o755))
		check(os.WriteFile(file, []byte(strings.Repeat(name+"\n", 9)), 0o644))
	}
	for _, args := range []string{"init -q --template=", "add .", "commit -qm base", "mv old new"} {
		git(args)
	}
	check(os.WriteFile(filepath.Join(dir, "new", "edited"), []byte(strings.Repeat("edited\n", 10)), 0o644))
	snap, err := snapshot.Take(t.Context(), snapshot.Target{Dir: dir, StateDir: t.TempDir(), Base: "HEAD"})
	check(err)
	t.Cleanup(func() { check(snap.Close()) })
	o.Gate = true
	c, err := Read(t.Context(), snap, o)
	check(err)
	return c
}

func TestALargeMoveIsOneLineButForFilesWithRulesOfTheirOwn(t *testing.T) {
	names := strings.Fields(".ci/run in out ruled unruled own/AGENTS.md own/a found/AGENT.md found/a")
	var want []string
	for _, name := range append(names, "edited", "plain/00") {
		want = append(want, "new/"+name)
	}
	slices.Sort(want)
	for n := range minMove {
		names = append(names, fmt.Sprintf("plain/%02d", n))
	}
	c := movedFolder(t, names, Options{
		Rules: snapshot.Rules{Exclude: []string{"new/in", "old/out"}}, Guidelines: []string{"AGENTS.md", "auto"},
		Instructions: []Instruction{{Text: "All."}, {Paths: []string{"new/ruled", "old/unruled"}, Text: "Some."}},
	})
	all := c.Reviewable()
	shards, _ := c.Split(all, 100_000)
	m := c.Material(shards[0], 4000)
	var got []string
	for _, f := range m.Files {
		got = append(got, f.Path)
	}
	if slices.Sort(got); len(shards) != 1 || !slices.Equal(got, want) {
		t.Errorf("got %d shards, with %v", len(shards), got)
	}
	const line = "50 files moved unchanged from old/ to new/"
	if !strings.Contains(m.Remarks["new/plain/00"], line) || strings.Contains(m.Others, "plain") {
		t.Errorf("got the remarks %v, and the others %q", m.Remarks, m.Others)
	}
	if others := c.Material(nil, 4000).Others; !strings.HasPrefix(others, line) {
		t.Errorf("another shard is told %q", others)
	}
	last, _ := c.Index("new/plain/49")
	if part := slices.DeleteFunc(all, func(i int) bool { return i == last }); !slices.Equal(c.fold(part), part) {
		t.Error("a reviewer with a part of the move is not given each name")
	}
}
