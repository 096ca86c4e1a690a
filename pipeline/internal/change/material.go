package change

import (
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
	"github.com/empanel-dev/empanel/pipeline/internal/spell"
	"github.com/empanel-dev/empanel/sdk"
)

// Margin bounds the list of other files, and the summaries, that a call of the capacity is shown.
func Margin(capacity int) int { return min(4<<10, capacity/10) }

// Material gathers what a call on the pieces is shown.
func (c *Change) Material(pieces []shard.Piece, margin int) prompt.Material {
	m := prompt.Material{Context: c.Context, Messages: c.messages(messageMargins * margin)}
	m.Remarks = map[string]string{}
	shown := map[int]bool{}
	for _, piece := range pieces {
		part := c.Slice(piece)
		if shown[piece.File] { // Pieces of one file are always next to each other.
			last := &m.Files[len(m.Files)-1]
			last.Diff = strings.TrimSuffix(last.Diff, "\n") + "\n" + part.Diff
			continue
		}
		shown[piece.File] = true
		m.Files, m.Remarks[part.Path] = append(m.Files, part), c.Files[piece.File].Remark
		for _, block := range c.Rules[piece.File] {
			if !slices.Contains(m.Guidelines, block) {
				m.Guidelines = append(m.Guidelines, block)
			}
		}
	}
	var others strings.Builder
	for _, move := range c.moves {
		line := move.String() + "\n"
		if !shown[move.files[0]] {
			if others.Len()+len(line) >= margin {
				continue
			}
			others.WriteString(line)
		}
		for _, i := range move.files {
			shown[i] = true
		}
	}
	left := 0
	for i, file := range c.Files {
		switch {
		case shown[i], file.Path == dismissed.File: // A dismissal must leave every prompt as it was.
		case others.Len()+len(file.Path) < margin:
			others.WriteString(spell.Name(file.Path) + "\n")
		default:
			left++
		}
	}
	if left > 0 {
		fmt.Fprintf(&others, "and %d more", left)
	}
	m.Others = others.String()
	return m
}

// messageMargins bounds the commit messages of a call. They have no part in the size of a shard,
// so that a commit or a rebase leaves the shards as they were.
const messageMargins = 2

// messages gives the newest commit messages that fit. If they do not all fit whole, the older give their subjects.
func (c *Change) messages(room int) string {
	var kept []string
	for _, message := range slices.Backward(c.Snapshot.Messages) {
		if len(kept) > 0 && len(message) > room/2 {
			message, _, _ = strings.Cut(message, "\n")
		}
		if room > 0 {
			kept = append(kept, redact.Clip(message, room))
		}
		room -= len(message)
	}
	slices.Reverse(kept)
	return strings.Join(kept, "\n---\n")
}

// Slice returns the piece's file, with that piece for its diff.
func (c *Change) Slice(piece shard.Piece) sdk.File {
	return shard.Slice(c.Files[piece.File].File, piece)
}

// Split shards the files for calls of the capacity. Of a large move, one file stands for all.
func (c *Change) Split(files []int, capacity int) ([][]shard.Piece, error) {
	files = c.fold(files)
	items := make([]shard.Item, len(files))
	for n, i := range files {
		items[n] = shard.Item{Index: i, File: c.Files[i].File, Shared: c.RuleSizes(i, capacity)}
	}
	return shard.Split(items, capacity)
}

// RuleSizes gives the room that each of a file's rules takes in a call of the capacity, by title.
func (c *Change) RuleSizes(file, capacity int) map[string]int {
	sizes := map[string]int{}
	for _, block := range slices.Concat(c.Rules[file], c.Found([]shard.Piece{{File: file}}, capacity)) {
		sizes[block.Title] += block.Size()
	}
	return sizes
}
