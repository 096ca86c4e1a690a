package pipeline

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/pipeline/internal/glob"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// readChange loads the diffs and the texts that go before them in a prompt.
func (r *Review) readChange(ctx context.Context) (err error) {
	snap, cfg := r.request.Snapshot, r.request.Config
	if r.files, err = snap.Files(ctx, snapshot.Rules{Exclude: cfg.Exclude, Include: cfg.Include, Gate: r.request.Gate}); err != nil {
		return err
	}
	for _, c := range r.request.Context {
		r.context = append(r.context, prompt.Block(c))
	}
	r.context = append(r.context, prompt.Block{Title: "Commit messages", Text: strings.Join(snap.Messages, "\n---\n")})

	var paths []string
	for _, file := range r.files {
		if file.Skip == "" {
			paths = append(paths, file.Path)
		}
	}
	tree := snap.Head
	if r.request.Gate {
		tree = snap.Base
	}
	guidelines, err := tree.Guidelines(cfg.Guidelines, paths)
	if err != nil {
		return err
	}
	r.noteOwnRules()
	if err := r.readDismissals(); err != nil {
		return err
	}
	r.rules = make([][]prompt.Block, len(r.files))
	for i, file := range r.files {
		for _, g := range guidelines {
			if g.Dir == "" || g.Dir == "." || strings.HasPrefix(file.Path, g.Dir+"/") {
				r.rules[i] = append(r.rules[i], prompt.Block{Title: g.Path, Text: g.Text})
			}
		}
		for _, instruction := range cfg.Instructions {
			if len(instruction.Paths) == 0 {
				r.rules[i] = append(r.rules[i], prompt.Block{Title: "instructions for all files", Text: instruction.Text})
			} else if glob.Match(instruction.Paths, file.Path) {
				r.rules[i] = append(r.rules[i], prompt.Block{Title: "instructions for " + strings.Join(instruction.Paths, ", "), Text: instruction.Text})
			}
		}
	}
	return nil
}

// noteOwnRules says which side's rules apply when the change edits the rules of its own review.
func (r *Review) noteOwnRules() {
	cfg := r.request.Config
	touched := slices.DeleteFunc(slices.Clone(r.request.Snapshot.Changed), func(path string) bool {
		return path != dismissed.File && !slices.Contains(cfg.RepoFiles, path) && !slices.ContainsFunc(append([]string{".gitattributes"}, cfg.Guidelines...), func(name string) bool {
			return strings.HasSuffix("/"+strings.ToLower(path), "/"+strings.ToLower(name))
		})
	})
	if len(touched) == 0 {
		return
	}
	side := "Config, guidelines and dismissals were taken as changed, and attributes from the base"
	if r.request.Gate {
		side = "The base's side was used, so that the change cannot pass its own gate"
	}
	r.changeNotes = append(r.changeNotes, fmt.Sprintf("The change touches the rules of its review (%s). %s; --config overrides the repository's config.", clip(strings.Join(touched, ", "), 200), side))
}

// sideNote bounds the list of other files, and the summaries, that a call is shown.
func sideNote(capacity int) int { return min(4<<10, capacity/10) }

// material gathers what a call on the pieces is shown.
func (r *Review) material(unit Unit, pieces []shard.Piece) prompt.Material {
	m := prompt.Material{Context: r.context, Summary: unit.summary}
	shown := map[int]bool{}
	for _, piece := range pieces {
		part := shard.Slice(r.files[piece.File].File, piece)
		if shown[piece.File] { // Pieces of one file are always next to each other.
			last := &m.Files[len(m.Files)-1]
			last.Diff = strings.TrimSuffix(last.Diff, "\n") + "\n" + part.Diff
			continue
		}
		shown[piece.File] = true
		m.Files = append(m.Files, part)
		for _, block := range r.rules[piece.File] {
			if !slices.Contains(m.Guidelines, block) {
				m.Guidelines = append(m.Guidelines, block)
			}
		}
	}
	var others strings.Builder
	left := 0
	for i, file := range r.files {
		switch {
		case shown[i], file.Path == dismissed.File: // A dismissal must leave every prompt as it was.
		case others.Len()+len(file.Path) < unit.margin:
			others.WriteString(file.Path + "\n")
		default:
			left++
		}
	}
	if left > 0 {
		fmt.Fprintf(&others, "and %d more", left)
	}
	m.Others = others.String()
	for _, f := range unit.findings {
		if r.stages[unit.Stage].SeeFindings {
			m.Earlier += fmt.Sprintf("%s:%d: %s\n", f.Path, f.Line, f.Title)
		}
	}
	return m
}

// split shards the files for calls of the capacity.
func (r *Review) split(files []int, capacity int) ([][]shard.Piece, error) {
	items := make([]shard.Item, len(files))
	for n, i := range files {
		items[n] = shard.Item{Index: i, File: r.files[i].File, Shared: r.ruleSizes(i)}
	}
	return shard.Split(items, capacity)
}

func (r *Review) ruleSizes(file int) map[string]int {
	sizes := map[string]int{}
	for _, block := range r.rules[file] {
		sizes[block.Title] += block.Size()
	}
	return sizes
}

// fileIndex finds a changed file by its path.
func (r *Review) fileIndex(path string) (int, bool) {
	return slices.BinarySearchFunc(r.files, path, func(f snapshot.File, path string) int { return strings.Compare(f.Path, path) })
}

func plain(findings []Finding) (out []sdk.Finding) {
	for _, f := range findings {
		out = append(out, f.Finding)
	}
	return out
}
