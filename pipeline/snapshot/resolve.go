package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/empanel-dev/empanel/pipeline/internal/git"
)

const deepen = "this clone is shallow, " +
	"so fetch its history with git fetch --unshallow (in GitHub Actions, set fetch-depth: 0)"

// resolve sets both sides of the snapshot. It returns the untracked files that were kept out of the head.
func (s *Snapshot) resolve(ctx context.Context, t Target) ([]change, error) {
	switch {
	case t.Commit != "":
		return nil, s.resolveCommit(ctx, t.Commit)
	case t.Head != "":
		return nil, s.resolveRange(ctx, t.Base, t.Head)
	case t.Patch != nil:
		return nil, s.resolveOverHead(ctx, "a patch", func() (string, error) { return s.patchedTree(ctx, t.Patch) })
	case s.Dir == "":
		return nil, errors.New("a bare repository has no work of its own; use --base with --head, or --commit")
	case t.Staged:
		return nil, s.resolveOverHead(ctx, "staged changes", func() (string, error) { return s.stagedTree(ctx) })
	}
	return s.resolveWork(ctx, t.Base)
}

func (s *Snapshot) resolveCommit(ctx context.Context, rev string) (err error) {
	if s.HeadCommit, err = s.repo.commit(ctx, "--commit", rev); err != nil {
		return err
	}
	tree, parent, err := s.store.objects.commit(s.HeadCommit)
	if err != nil {
		return err
	}
	s.Head, s.BaseCommit = &Tree{tree, s.store}, parent
	if s.Base, err = s.treeOf(parent); err != nil {
		if s.repo.shallow {
			return fmt.Errorf("the parent of commit %.7s is missing: %s", s.HeadCommit, deepen)
		}
		return err
	}
	s.Description = fmt.Sprintf("commit %.7s", s.HeadCommit)
	s.Messages, err = s.messages(ctx, 1, s.HeadCommit)
	return err
}

func (s *Snapshot) resolveRange(ctx context.Context, base, head string) (err error) {
	if s.HeadCommit, err = s.repo.commit(ctx, "--head", head); err != nil {
		return err
	}
	if s.Head, err = s.treeOf(s.HeadCommit); err != nil {
		return err
	}
	since, err := s.resolveBase(ctx, base, head, s.HeadCommit)
	s.Description = describe(head, s.HeadCommit) + " since " + since
	return err
}

func (s *Snapshot) resolveOverHead(ctx context.Context, what string, build func() (string, error)) (err error) {
	if s.BaseCommit, err = s.repo.head(ctx); err != nil {
		return err
	}
	if s.Base, err = s.treeOf(s.BaseCommit); err != nil {
		return err
	}
	s.Description = fmt.Sprintf("%s over HEAD (%.7s)", what, s.BaseCommit)
	if s.BaseCommit == "" {
		s.Description = what + " before the first commit"
	}
	tree, err := build()
	s.Head = &Tree{tree, s.store}
	return err
}

func (s *Snapshot) resolveWork(ctx context.Context, base string) ([]change, error) {
	var (
		head, since, tree string
		withheld          []change
	)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		tree, withheld, err = s.workTree(ctx)
		return err
	})
	group.Go(func() (err error) {
		switch head, err = s.repo.head(ctx); {
		case err != nil:
		case head != "":
			since, err = s.resolveBase(ctx, base, "HEAD", head)
		case base != "":
			err = errors.New("this branch has no commit yet, so it has no merge base; leave out --base")
		default:
			s.Base, err = s.treeOf("")
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	committed, err := s.treeOf(head)
	if err != nil {
		return nil, err
	}
	s.Head = &Tree{cmp.Or(tree, committed.id), s.store}
	switch {
	case head == "":
		s.Description = "work before the first commit"
	case s.Head.id == committed.id:
		s.Description, s.HeadCommit = "work since "+since, head
	default:
		s.Description = "work since " + since + ", with uncommitted changes"
	}
	return withheld, nil
}

// resolveBase sets the tip to base, or to the default branch, and the base to its merge base with head, which it names.
func (s *Snapshot) resolveBase(ctx context.Context, base, headName, head string) (string, error) {
	var tips []string
	var err error
	if base == "" {
		base, tips, err = s.repo.defaultBranch(ctx, headName)
	} else {
		tips = make([]string, 1)
		tips[0], err = s.repo.commit(ctx, "--base", base)
	}
	if err != nil {
		return "", err
	}
	// Given two tips, git answers with the more recent of their merge bases with head.
	s.BaseCommit, err = s.repo.Run(ctx, append([]string{"merge-base", head}, tips...)...)
	switch {
	case git.AnsweredNo(err) && s.repo.shallow:
		return "", fmt.Errorf("%s and %s have no merge base: %s", base, headName, deepen)
	case git.AnsweredNo(err):
		return "", fmt.Errorf("%s and %s have no merge base, as they share no history; name another branch with --base",
			base, headName)
	case err != nil:
		return "", err
	}
	if s.Base, err = s.treeOf(s.BaseCommit); err != nil {
		return "", err
	}
	s.tipCommit = s.repo.newest(ctx, tips)
	if s.Tip, err = s.treeOf(s.tipCommit); err != nil {
		return "", err
	}
	if s.BaseCommit != head {
		s.Messages, err = s.messages(ctx, maxMessages, s.BaseCommit+".."+head)
	}
	return describe(base, s.BaseCommit), err
}

// newest chooses between the remote and the local tip of a branch. The local one counts only if it is ahead.
func (r *repository) newest(ctx context.Context, tips []string) string {
	if len(tips) == 2 && tips[0] != tips[1] && r.isAncestor(ctx, tips[0], tips[1]) {
		return tips[1]
	}
	return tips[0]
}

// describe gives a commit's name with its short id, or the id alone if that is its name.
func describe(name, id string) string {
	if len(name) >= 7 && strings.HasPrefix(id, name) {
		return id[:7]
	}
	return fmt.Sprintf("%s (%.7s)", escapePath(name), id)
}

// treeOf gives the empty tree for no commit.
func (s *Snapshot) treeOf(commit string) (*Tree, error) {
	if commit == "" {
		return &Tree{s.store.emptyTree, s.store}, nil
	}
	tree, _, err := s.store.objects.commit(commit)
	return &Tree{tree, s.store}, err
}

// head returns "" before the first commit.
func (r *repository) head(ctx context.Context) (string, error) {
	id, err := r.Run(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	if git.AnsweredNo(err) {
		// A damaged ref gives the same answer as an unborn one, but fails here.
		_, err = r.Run(ctx, "symbolic-ref", "HEAD")
	}
	return id, err
}

func (r *repository) commit(ctx context.Context, flag, rev string) (string, error) {
	if strings.Contains(rev, "..") {
		return "", fmt.Errorf("%s takes one commit, and %q is a range; use --base A --head B", flag, rev)
	}
	id, err := r.Run(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", rev+"^{commit}")
	if err != nil && !git.AnsweredNo(err) {
		return "", fmt.Errorf("%s %q: %w", flag, rev, err)
	}
	if err == nil && len(id) == len(r.emptyTree) {
		return id, nil
	}
	next := "check the name, or fetch it first"
	if _, err := r.Run(ctx, "show-ref", "--verify", "refs/remotes/origin/"+rev); err == nil {
		next = "use origin/" + rev
	} else if r.shallow {
		next += "; " + deepen
	}
	return "", fmt.Errorf("%s %q is not a commit in this repository; %s", flag, rev, next)
}

// branch returns the name of the branch that rev names, or "".
func (r *repository) branch(ctx context.Context, rev string) string {
	ref, _ := r.Run(ctx, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", rev)
	if name, local := strings.CutPrefix(ref, "refs/heads/"); local {
		return name
	} else if name, remote := strings.CutPrefix(ref, "refs/remotes/"); remote {
		_, name, _ = strings.Cut(name, "/")
		return name
	}
	return ""
}

// defaultBranch returns the branch's name and the commits to take a merge base with. Either of the
// remote and the local branch can be the stale one, so both count, unless head is the local one.
func (r *repository) defaultBranch(ctx context.Context, head string) (string, []string, error) {
	out, err := r.Run(ctx, "for-each-ref", "--format=%(refname) %(symref) %(objectname) %(HEAD)",
		"refs/heads", "refs/remotes")
	if err != nil {
		return "", nil, err
	}
	commits, symbolic := map[string]string{}, map[string]string{}
	var branches []string
	var remote string
	for line := range strings.Lines(out) {
		fields := strings.SplitN(line, " ", 4)
		symbolic[fields[0]], commits[fields[0]] = fields[1], fields[2]
		if name, ok := strings.CutPrefix(fields[0], "refs/heads/"); ok {
			branches = append(branches, name)
			if head == "HEAD" && strings.HasPrefix(fields[3], "*") {
				head = name
			}
		} else if name := strings.Split(fields[0], "/")[2]; remote == "" || name == "origin" {
			remote = name
		}
	}
	prefix := "refs/remotes/" + remote + "/"
	find := func(name string) (shown string, tips []string) {
		if id, ok := commits[prefix+name]; ok {
			shown, tips = remote+"/"+name, []string{id}
		}
		if id, ok := commits["refs/heads/"+name]; ok && (tips == nil || name != head) {
			shown, tips = name, append(tips, id)
		}
		return shown, tips
	}
	remoteHead := strings.TrimPrefix(symbolic[prefix+"HEAD"], prefix)
	for _, name := range []string{remoteHead, "main", "master", "trunk", "develop"} {
		if shown, tips := find(name); tips != nil {
			return shown, tips, nil
		}
	}
	configured, _ := r.Run(ctx, "config", "init.defaultBranch")
	if shown, tips := find(configured); tips != nil {
		return shown, tips, nil
	}
	if remotes, err := r.Run(ctx, "remote"); err == nil && remotes == "" && len(branches) == 1 {
		shown, tips := find(branches[0])
		return shown, tips, nil
	}
	next := "name the branch to compare with in --base (--base HEAD reviews uncommitted work only)"
	if r.shallow {
		next = "fetch it and " + next + "; " + deepen
	}
	return "", nil, errors.New("cannot tell the default branch; " + next)
}

func (s *Snapshot) messages(ctx context.Context, limit int, revs string) ([]string, error) {
	out, err := s.repo.Run(ctx, "rev-list", "--topo-order", "--reverse", fmt.Sprint("--max-count=", limit),
		"--encoding=UTF-8", "--format=%x00%B%x00", revs, "--")
	if err != nil {
		return nil, err
	}
	var messages []string
	parts := strings.Split(out, "\x00")
	for i := 1; i < len(parts); i += 2 {
		if part := strings.TrimSpace(parts[i]); part != "" {
			if len(part) > maxMessageBytes {
				part = part[:maxMessageBytes] + "…"
			}
			messages = append(messages, strings.ToValidUTF8(part, ""))
		}
	}
	return messages, nil
}
