package loop

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/loop/internal/worktree"
)

// maxTrials bounds the runs of the commands that sorting takes. It is enough for one bad fix among 64.
const maxTrials = 13

// sortOut keeps those fixes of a failed round that pass without the others. Groups share no file, so
// each can go in and out by itself, and doing either twice after a kill is harmless.
func (d *driver) sortOut(ctx context.Context, r *round) error {
	commands := d.config.Loop.Verify
	open := slices.DeleteFunc(slices.Clone(r.Groups), func(g Group) bool {
		net, _ := r.netOf(g)
		return len(net) == 0 || slices.Contains(r.Passed, g.ID) || slices.Contains(r.Dropped, g.ID)
	})
	if err := d.takeOut(r, open); err != nil {
		return err
	}
	// A command that was named only after the first edit may have been red all along.
	if err := d.baseline(ctx, r); err != nil {
		return err
	}
	d.checked = nil
	if err := d.try(ctx, r, open, r.Trials == 1 && len(r.Passed)+len(r.Dropped) == 0); err != nil {
		return err
	}
	if len(r.Passed) == 0 {
		if err := d.advance(r, takenBack); err != nil {
			return err
		}
		return fmt.Errorf("verification failed twice, so the round's edits were taken back.\n%s", r.Failure)
	}
	r.keep(commands, without(commands, without(commands, r.red())))
	if err := d.save(r); err != nil || len(r.Dropped) == 0 {
		return err
	}
	return fmt.Errorf("verification failed twice, so the fixes of %s were taken back. The others stay.\n%s",
		strings.Join(r.Dropped, ", "), r.Failure)
}

// try puts the groups' fixes on top of those that passed. If they fail, or are known to, it tries each half.
func (d *driver) try(ctx context.Context, r *round, groups []Group, fails bool) error {
	if len(groups) == 0 {
		return nil
	}
	var names []string
	var edits []worktree.Edit
	for _, g := range groups {
		net, _ := r.netOf(g)
		names, edits = append(names, g.ID), append(edits, net...)
		fails = fails || worktree.Changed(d.work, net) != nil ||
			slices.ContainsFunc(g.After, func(id string) bool { return slices.Contains(r.Dropped, id) })
	}
	if !fails && r.Trials < maxTrials {
		d.say("Verifying with the fixes of %s", strings.Join(slices.Concat(r.Passed, names), ", "))
		if _, err := worktree.Apply(d.work, edits); err != nil {
			return err
		}
		failure := d.shell(d.dir, d.config).run(ctx, without(d.config.Loop.Verify, r.red())...)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if r.Trials++; failure == nil {
			r.Passed = append(r.Passed, names...)
			return d.save(r)
		}
		if err := d.takeOut(r, groups); err != nil {
			return err
		}
	}
	if len(groups) == 1 {
		r.Dropped = append(r.Dropped, names...)
		return d.save(r)
	}
	half := len(groups) / 2
	if err := d.try(ctx, r, groups[:half], false); err != nil {
		return err
	}
	return d.try(ctx, r, groups[half:], false)
}

func (r *round) netOf(g Group) (edits []worktree.Edit, broken []string) {
	return worktree.Net(r.editsOf(func(group string) bool { return group == g.ID }))
}

func (w *workspace) takeOut(r *round, groups []Group) error {
	for _, g := range groups {
		net, broken := r.netOf(g)
		left, err := worktree.Apply(w.work, worktree.Reverse(net))
		if err != nil {
			return err
		}
		r.leave(append(left, broken...))
	}
	return w.save(r)
}
