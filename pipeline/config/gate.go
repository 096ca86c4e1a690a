package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// A gate's load gives these when the mistake is in the repository's files. Trying again cannot help, and the text of
// such an error names no folder of this machine, so it may be shown to the change's author.
var (
	// ErrChangeConfig says that the config would be wrong once the change is merged.
	ErrChangeConfig = errors.New("the change's own config is wrong")
	// ErrTargetConfig says that the config is wrong already, and that the change does not repair it.
	ErrTargetConfig = errors.New("the target branch's config is wrong")
)

// ForGate returns the options of a gate on the snapshot, which must stay open while they are used. [Load] then takes
// the repository's files from the target's tip, and checks those that the change edits without using them. If the
// tip's are wrong and the change repairs them, it leaves the repository's files out and adds a note.
func (o Options) ForGate(snap *snapshot.Snapshot) Options {
	o.Base, o.gated = snap.Tip, snap
	return o
}

func loadGate(ctx context.Context, o Options) (*Config, error) {
	target := newLoader(ctx, o)
	c, err := target.load()
	if err != nil && (len(target.problems) == 0 || ctx.Err() != nil) {
		return nil, err
	}
	var alone *Config
	if err != nil {
		if alone = target.withoutRepository(o); alone == nil {
			return nil, err // The mistake is the operator's.
		}
	}
	after := merged{o.gated}
	if !slices.ContainsFunc(target.config.RepoFiles, after.edits) {
		if err != nil && !target.unreachable {
			err = target.wrongTarget("")
		}
		return c, err
	}

	o.Base, o.TrustRepo = after, false
	change := newLoader(ctx, o)
	change.onlyCheck, change.vouched = true, target.vouched
	_, changeErr := change.load()
	if changeErr == nil && o.Builtins != nil {
		change.checkPlugins(cmp.Or(c, alone))
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err == nil && len(change.problems) > 0 && !change.unreachable:
		return nil, fmt.Errorf("%w: %s\n%s", ErrChangeConfig, change.publicProblems(), after.advice())
	case err != nil && (change.unreachable || target.unreachable && len(change.problems) > 0):
		return nil, err
	case err != nil && len(change.problems) > 0:
		return nil, target.wrongTarget(change.publicProblems())
	case err != nil:
		c = alone
		c.Notes = append(c.Notes, "The target branch's config cannot be loaded, and this change repairs it. "+
			"The review ran with no config from the repository; the repaired one counts once it is merged.")
	}
	if changeErr != nil {
		c.Notes = append(c.Notes, "The change's config was checked only in part, "+
			"as it extends shared config that this gate may not fetch or cannot reach.")
	}
	return c, nil
}

// wrongTarget quotes the target's mistakes, and those that the change leaves if they are others.
func (l *loader) wrongTarget(left string) error {
	text := l.publicProblems()
	if left != "" && left != text {
		text += "\nWith this change it is still wrong: " + left
	}
	return fmt.Errorf("%w: %s\nA request that repairs it will be reviewed. "+
		"Once that is merged, others can be reviewed again",
		ErrTargetConfig, text)
}

// withoutRepository loads the operator's settings alone, or returns nil if they are wrong.
func (l *loader) withoutRepository(o Options) *Config {
	o.Base, o.Root = nil, ""
	if l.ownPipeline {
		o.Pipeline = "default"
	}
	c, _ := newLoader(l.ctx, o).load()
	return c
}

// machinePath matches the folders of an absolute path, and none of an address on the network.
var machinePath = lazy.Regexp(`(^|[\s"'(=]|file://)(/|[A-Za-z]:\\)([^\s"']*[/\\])?`)

// publicProblems is the loader's message, with each file of this machine named by its last part alone.
func (l *loader) publicProblems() string {
	text := strings.ReplaceAll(l.problems.err().Error(), inBase, "")
	folders := []string{filepath.Dir(l.File), l.UserDir, l.StateDir, l.Root, l.Dir}
	slices.SortFunc(folders, func(a, b string) int { return len(b) - len(a) })
	for _, folder := range folders { // The pattern ends at a space.
		text = strings.ReplaceAll(text, folder, strings.ReplaceAll(folder, " ", "_"))
	}
	return machinePath().ReplaceAllString(text, "$1…/")
}

// merged is the repository as a merge would leave it: the change's side of each file that it edits, and the tip's of
// the rest. The head alone would not do, as it lacks what the target has gained or mended since.
type merged struct{ *snapshot.Snapshot }

func (m merged) edits(name string) bool {
	state := func(tree *snapshot.Tree) [3]string {
		data, err := tree.ReadThrough(name)
		_, commit, _ := tree.Submodule(name)
		return [3]string{string(data), fmt.Sprint(err), commit}
	}
	return state(m.Base) != state(m.Head)
}

func (m merged) side(name string) *snapshot.Tree {
	if m.edits(name) {
		return m.Head
	}
	return m.Tip
}

func (m merged) ReadThrough(name string) ([]byte, error) { return m.side(name).ReadThrough(name) }

func (m merged) Submodule(name string) (folder, commit, rest string) {
	return m.side(name).Submodule(name)
}

func (m merged) ID() string { return m.Snapshot.ID }

func (merged) Export(context.Context, string) error {
	return errors.New("a config that is only checked has no files on disk")
}

func (m merged) advice() string {
	const mend = "Once merged, it would fail every review. Mend it in this change"
	if m.Tip.ID() != m.Base.ID() {
		return mend + ", or merge the target branch first if its config has changed since"
	}
	return mend
}
