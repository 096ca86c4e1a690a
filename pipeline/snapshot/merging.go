package snapshot

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/git"
)

const (
	opMerge, opRebase, opPick, opRevert = "merge", "rebase", "cherry-pick", "revert"

	reviewParts = "finish it first, or review your resolutions with --staged and your commits with --head HEAD"
)

// operation is a git command that has stopped half way, and the commits whose work it brings in.
type operation struct {
	name    string
	commits []string
}

func (r *repository) operation(ctx context.Context) operation {
	read := func(name ...string) []string {
		data, _ := os.ReadFile(filepath.Join(r.gitDir, filepath.Join(name...)))
		return strings.Fields(string(data))
	}
	if heads := read("MERGE_HEAD"); len(heads) > 0 {
		return operation{opMerge, heads}
	}
	// The commits that a rebase replays are the user's own, and so is a new base that the branch had already.
	for _, folder := range []string{"rebase-merge", "rebase-apply"} {
		if onto, was := read(folder, "onto"), read(folder, "orig-head"); len(onto) == 1 && len(was) == 1 {
			if r.isAncestor(ctx, onto[0], was[0]) {
				return operation{}
			}
			return operation{opRebase, onto}
		}
	}
	// These two need not be files, but never come without that one.
	if _, err := os.Stat(filepath.Join(r.gitDir, "MERGE_MSG")); err == nil {
		for _, ref := range [][2]string{{opPick, "CHERRY_PICK_HEAD"}, {opRevert, "REVERT_HEAD"}} {
			if id, err := r.Run(ctx, "rev-parse", "--quiet", "--verify", ref[1]); err == nil {
				return operation{ref[0], []string{id}}
			}
		}
	}
	return operation{}
}

func (r *repository) isAncestor(ctx context.Context, commit, of string) bool {
	_, err := r.Run(ctx, "merge-base", "--is-ancestor", commit, of)
	return err == nil
}

// leaveOutOtherSide moves into the base what an unfinished merge, rebase, cherry-pick or revert brings in. What is
// left to review is the user's own work, with their resolutions.
func (s *Snapshot) leaveOutOtherSide(ctx context.Context, staged bool) error {
	op := s.repo.operation(ctx)
	if op.name == "" || s.BaseCommit == "" {
		return nil
	}
	head, err := s.repo.head(ctx)
	if err != nil {
		return err
	}
	overHead, start, base := s.BaseCommit == head, s.BaseCommit, s.Base.id
	known := []string{s.BaseCommit}
	for _, commit := range op.commits {
		if err := s.bringIn(ctx, op, commit, known, overHead); err != nil {
			return err
		}
		known = append(known, commit)
		if !staged && s.Base.id != base && (op.name == opRevert || !s.repo.isAncestor(ctx, commit, s.tipCommit)) {
			s.notForGate = fmt.Errorf("a %s is in progress, and a gate cannot leave out what it brings in, "+
				"as the target branch lacks that; %s", op.name, reviewParts)
		}
	}
	if s.Base.id == base {
		return nil
	}
	s.Description += fmt.Sprintf(", without what the unfinished %s brings in (%.7s)", op.name, op.commits[0])
	if s.BaseCommit != start {
		s.Messages, err = s.messages(ctx, maxMessages, s.BaseCommit+".."+head)
	}
	return err
}

// bringIn adds one commit's side to the base, which holds the known commits.
func (s *Snapshot) bringIn(ctx context.Context, op operation, commit string, known []string, overHead bool) error {
	cannot := func(why string) error {
		return fmt.Errorf("a %s is in progress, and your work cannot be told from the other side's, as %s; "+
			"finish it, and review then", op.name, why)
	}
	var from string
	to := commit
	if op.name == opMerge || op.name == opRebase {
		var err error
		from, err = s.repo.Run(ctx, append([]string{"merge-base", "--end-of-options", commit}, known...)...)
		switch {
		case err != nil && !git.AnsweredNo(err): // Unrelated histories are merged over the empty tree.
			return err
		case from == commit:
			return nil
		case from == s.BaseCommit && len(known) == 1:
			s.BaseCommit = commit
			s.Base, err = s.treeOf(commit)
			return err
		}
	} else {
		parents, err := s.repo.Run(ctx, "rev-parse", commit+"^@")
		if err != nil {
			return err
		} else if strings.Contains(parents, "\n") {
			return cannot("git does not record which parent of the merge commit was chosen")
		}
		if from = parents; op.name == opRevert {
			from, to = to, from
		}
	}
	ancestor, err := s.treeOf(from)
	if err != nil {
		return err
	}
	theirs, err := s.treeOf(to)
	if err != nil {
		return err
	}
	merged, conflicts, err := s.store.merge(ctx, ancestor.id, s.Base.id, theirs.id)
	if err != nil {
		return cannot(fmt.Sprintf("git could not merge them again, which takes version 2.38 (%.200s)", err))
	}
	// Over HEAD these are the conflicts that the user met, and the diff shows what became of each. A marker that was
	// left in shows too, as its label is not the base's.
	if len(conflicts) > 0 && !overHead {
		return fmt.Errorf("a %s is in progress, and your work cannot be told from the other side's in %q; %s",
			op.name, conflicts[0], reviewParts)
	}
	s.Base = &Tree{merged, s.store}
	return nil
}

// merge merges three trees, and names the files that got conflict markers. Git merges only commits, so it makes some.
// They are the same on every run, as the markers name them.
func (s *store) merge(ctx context.Context, ancestor, ours, theirs string) (tree string, conflicts []string, _ error) {
	var commits []string
	for i, tree := range []string{ancestor, ours, theirs} {
		text := "tree " + tree + "\n"
		if i > 0 {
			text += "parent " + commits[0] + "\n"
		}
		text += "author empanel <> 0 +0000\ncommitter empanel <> 0 +0000\n\n"
		id, err := s.Pipe(ctx, []byte(text), "hash-object", "-w", "-t", "commit", "--stdin")
		if err != nil {
			return "", nil, err
		}
		commits = append(commits, id)
	}
	var out []byte
	err := s.Stream(ctx, nil, func(r *bufio.Reader) (err error) {
		out, err = io.ReadAll(r)
		return err
	}, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", commits[1], commits[2])
	if len(out) == 0 || err != nil && !git.AnsweredNo(err) {
		return "", nil, err
	}
	names := strings.Split(escapePath(strings.TrimRight(string(out), "\x00")), "\x00")
	return names[0], names[1:], nil
}
