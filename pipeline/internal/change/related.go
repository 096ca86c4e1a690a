package change

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/empanel-dev/empanel/pipeline/internal/related"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
	"github.com/empanel-dev/empanel/pipeline/internal/spell"
	"github.com/empanel-dev/empanel/sdk"
)

const (
	// A call gets relatedPerDiff times its diff in related code, or relatedFloor if that is more.
	relatedFloor, relatedPerDiff = 24 << 10, 2
	// relatedFence is for the heading and the fence.
	relatedFence = 120
)

type relatedCode struct {
	code    *related.Code
	percent int
	// texts holds a function for each call's text, since a shard's whole panel asks for the same.
	texts sync.Map
}

// ReadRelated reads the code that [Change.Related] draws on, which may fill a percentage of a shard.
func (c *Change) ReadRelated(ctx context.Context, percent int) error {
	var changed []sdk.File
	for _, f := range c.Files {
		if related.Reads(f.File) {
			f.Diff = spell.Plain(f.Diff)
			changed = append(changed, f.File)
		}
	}
	if percent <= 0 || len(changed) == 0 {
		return nil
	}
	skipped := func(path string) bool {
		i, changed := c.Index(path)
		return changed && c.Files[i].Skip != ""
	}
	texts, err := c.Snapshot.Sources(ctx, c.skip, func(paths []string) []string {
		return slices.DeleteFunc(related.Wanted(paths, changed), skipped)
	})
	if err != nil {
		return fmt.Errorf("cannot read the code related to the change: %w; "+
			"check the repository with git fsck, or set related_code to 0", err)
	}
	c.related = &relatedCode{code: related.New(texts, changed), percent: min(percent, 25)}
	return nil
}

// Related returns code for a call on the pieces and candidates. It takes only what they leave of the
// capacity, where taken is the candidates' size, so it never makes a call too large.
func (c *Change) Related(pieces []shard.Piece, candidates []sdk.Finding, capacity, taken int) string {
	if c.related == nil || capacity == 0 {
		return ""
	}
	key := fmt.Sprint(pieces, capacity, taken)
	for _, f := range candidates {
		key += fmt.Sprintf("%q %d %d %s", f.Path, f.Line, f.EndLine, f.Side)
	}
	text, _ := c.related.texts.LoadOrStore(key, sync.OnceValue(func() string {
		var shown []sdk.File
		diff, rules := 0, map[string]int{}
		for _, piece := range pieces {
			shown = append(shown, c.Slice(piece))
			diff += shard.Size(shown[len(shown)-1])
			maps.Copy(rules, c.RuleSizes(piece.File, capacity))
		}
		free := capacity - taken - diff
		for _, size := range rules {
			free -= size
		}
		room := min(free, capacity*c.related.percent/100, max(relatedFloor, relatedPerDiff*diff))
		return c.related.code.For(shown, candidates, room-relatedFence)
	}))
	return text.(func() string)()
}
