package change

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/spell"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// minMove is the number of files from which a move is told in one line.
const minMove = 50

// move is files that went unchanged from one folder to another. In a call, the first stands for all.
type move struct {
	files []int
	from  string
	to    string
}

func (m *move) String() string {
	from := cmp.Or(spell.Name(m.from), "the root")
	return fmt.Sprintf("%d files moved unchanged from %s to %s", len(m.files), from, spell.Name(m.to))
}

// findMoves needs the rules. A file that the move puts under other rules is no part of it, so it is shown by name.
func (c *Change) findMoves(o Options) error {
	var moved []int
	was := &Change{Snapshot: c.Snapshot}
	for i, f := range c.Files {
		if f.OnlyMoved && f.Remark == "" {
			f.Path = f.OldPath
			moved, was.Files = append(moved, i), append(was.Files, f)
		}
	}
	if len(moved) < minMove {
		return nil
	}
	if err := was.readRules(o); err != nil {
		return err
	}
	byKey := map[[3]string]*move{}
	var moves []*move
	for n, i := range moved {
		from, to := foldersOf(c.Files[i])
		rules := c.rulesDigest(i)
		if to == "" || rules != was.rulesDigest(n) {
			continue
		}
		key := [3]string{from, to, rules}
		if byKey[key] == nil {
			byKey[key] = &move{from: from, to: to}
			moves = append(moves, byKey[key])
		}
		byKey[key].files = append(byKey[key].files, i)
	}
	c.moves = slices.DeleteFunc(moves, func(m *move) bool { return len(m.files) < minMove })
	for _, m := range c.moves {
		c.Files[m.files[0]].Remark = "one of " + m.String() + "; check what still uses the old paths"
		c.Notes = append(c.Notes, m.String()+". A model that reviews them all is told so in one line, "+
			"and is not given each name.")
	}
	return nil
}

func (c *Change) rulesDigest(file int) string {
	parts := c.FoundDigests(file)
	for _, block := range c.Rules[file] {
		parts = append(parts, block.Title)
	}
	return store.Digest(parts...)
}

// foldersOf returns what is left of a file's paths without their common end. Both are "" if its name changed, or if
// that end has a name that starts with a dot, since tools act on such files by where they are.
func foldersOf(f snapshot.File) (from, to string) {
	old, now := strings.SplitAfter(f.OldPath, "/"), strings.SplitAfter(f.Path, "/")
	for len(old) > 0 && len(now) > 0 && old[len(old)-1] == now[len(now)-1] {
		if strings.HasPrefix(now[len(now)-1], ".") {
			return "", ""
		}
		old, now = old[:len(old)-1], now[:len(now)-1]
	}
	if from, to = strings.Join(old, ""), strings.Join(now, ""); to == f.Path {
		return "", ""
	}
	return from, to
}

// fold keeps only the first file of each move that is wholly among the files.
func (c *Change) fold(files []int) []int {
	kept := map[int]bool{}
	for _, i := range files {
		kept[i] = true
	}
	for _, m := range c.moves {
		if !slices.ContainsFunc(m.files, func(i int) bool { return !kept[i] }) {
			for _, i := range m.files[1:] {
				kept[i] = false
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(files), func(i int) bool { return !kept[i] })
}
