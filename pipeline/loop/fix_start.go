package loop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/git"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

var errNoChange = errors.New("there is no change")

// prepare builds the loop's input and finds the fixer. It calls no model.
func (d *driver) prepare(ctx context.Context) error {
	d.in = input{ExecutionRoot: d.dir, StatePath: d.statePath(), commands: d.job.Verify, fixing: true, spend: d.spend}
	if err := d.readJob(); err != nil {
		return err
	}
	if err := d.load(d.Restart); err != nil {
		return err
	}
	if d.last != nil && d.last.Phase == takingBack {
		if err := d.takeBack(d.last); err != nil {
			return err
		}
		d.say("Finished taking back the last round's edits")
		d.notes = d.last.leftOver()
	}
	subject, err := d.subject(ctx)
	if err != nil {
		return err
	}
	t := &turn{Host: d.Host, in: d.in}
	d.Restart = false
	if old := d.peek(); old != nil && d.record.Subject != subject {
		if old.CurrentPhase != Clean && !t.Restart {
			return restartable("this work tree has an unfinished loop about %s, and this run is about %s",
				d.record.Subject, subject)
		}
		t.Restart = true
	}
	err = t.open(ctx)
	if t.file != nil {
		defer t.file.unlock()
	}
	if err != nil {
		return err
	}
	// A clean loop whose config no longer loads, or has another panel, is over too.
	if t.state.CurrentPhase == Clean && (!t.reviewed(ctx) || t.loadConfig(ctx) != nil || t.outdated()) {
		if err := t.startAnew(); err != nil {
			return err
		}
	}
	if t.state.CurrentAttempt == 0 && d.last.underWay() {
		if err := d.advance(d.last, abandoned); err != nil {
			return err
		}
	}
	if d.state = t.state; d.state.CurrentAttempt > 0 {
		d.say("Going on from attempt %d of an earlier run; --restart starts anew", d.state.CurrentAttempt)
		d.in.ChangedFiles = d.state.Scope
	} else if err := d.choose(ctx); err != nil {
		return err
	}
	if err := t.loadConfig(ctx); err != nil {
		return err
	}
	d.config = t.config
	if err := findSandboxes(ctx, d.config); err != nil {
		return err
	}
	request := d.Request
	request.Config = d.config
	if d.fixer, err = pipeline.NewFixer(ctx, request); err != nil {
		return err
	}
	target := d.job.Target
	d.in.whole = len(target.Paths) == 0 && !target.Staged && target.Commit == "" && target.Patch == nil
	d.in.rehearsed, d.record.Subject = d.fixer.Scripted, subject
	if err := d.readOnly(); err != nil {
		return err
	}
	return d.saveRecord()
}

// findSandboxes does not leave that to the first review, since fixes for a saved one are paid for before it.
func findSandboxes(ctx context.Context, c *config.Config) error {
	for _, s := range c.Stages {
		if !stage.Named(s.Kind).Sandboxed {
			continue
		}
		if _, err := pipeline.Sandbox(ctx, s.Proofs); err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) readJob() (err error) {
	if slices.ContainsFunc(d.job.Verify, func(command string) bool { return strings.TrimSpace(command) == "" }) {
		return errors.New("--verify is empty, and would pass whatever is done; give it a command")
	}
	for _, text := range d.job.Decisions {
		decided, err := parseDecision(text)
		if err != nil {
			return err
		}
		if state := d.peek(); state != nil {
			// As for a dismissal, the start of an id will do.
			isOther := func(id string) bool { return !strings.HasPrefix(id, decided.ID) }
			if meant := slices.DeleteFunc(ids(state.Findings), isOther); len(meant) == 1 && decided.ID != "" {
				decided.ID = meant[0]
			}
		}
		d.in.Decisions = append(d.in.Decisions, decided)
	}
	if len(d.in.Decisions) > 0 && (d.Restart || d.peek() == nil) {
		return errors.New("--decide answers a loop that has asked, and this one is new; leave it out")
	}
	if d.job.Plan != "" {
		if d.in.PlanPath, err = filepath.Abs(d.job.Plan); err == nil {
			d.in.PlanPath, err = filepath.EvalSymlinks(d.in.PlanPath)
		}
		if err != nil {
			return fmt.Errorf("--plan: %w", err)
		}
	}
	return nil
}

// subject says in words what the job is about. Two jobs with the same words share a loop.
func (d *driver) subject(ctx context.Context) (string, error) {
	target, words := d.job.Target, []string{"a detached HEAD"}
	if branch, err := git.User(d.dir).Run(ctx, "symbolic-ref", "--quiet", "--short", "HEAD"); err == nil {
		words[0] = "the branch " + branch
	}
	for _, flag := range [][2]string{
		{"--base", target.Base}, {"--head", target.Head}, {"--commit", target.Commit}, {"--plan", d.in.PlanPath},
	} {
		if flag[1] != "" {
			words = append(words, flag[0]+" "+flag[1])
		}
	}
	if target.Staged {
		words = append(words, "--staged")
	}
	if target.Patch != nil {
		words = append(words, "the patch "+store.Digest(target.Patch)[:7])
	}
	for _, path := range slices.Sorted(slices.Values(target.Paths)) {
		if !filepath.IsAbs(path) {
			path = filepath.Join(target.Dir, path)
		}
		path, err := filepath.Abs(path)
		if err != nil {
			return "", err
		}
		words = append(words, path)
	}
	return strings.Join(words, ", "), ctx.Err()
}

// choose turns the target into a base and a list of files.
func (d *driver) choose(ctx context.Context) error {
	target := d.job.Target
	target.StateDir, target.Ignore = d.Request.StateDir, d.Ignore
	snap, err := snapshot.Take(ctx, target)
	if err != nil {
		return err
	}
	defer snap.Close()
	if d.in.Base = target.Base; target.Staged || target.Patch != nil || target.Commit != "" || target.Head != "" {
		d.in.Base = snap.BaseCommit
	}
	if target.Commit != "" || target.Head != "" {
		if _, err := git.User(d.dir).Run(ctx, "merge-base", "--is-ancestor", snap.HeadCommit, "HEAD"); err != nil {
			return fmt.Errorf("fixes are made in the work tree, which does not hold the commit %.7s; "+
				"check it out first", snap.HeadCommit)
		}
		if snap.BaseCommit == "" {
			return fmt.Errorf("the commit %.7s has no parent to compare the fixed files with; "+
				"use `empanel review` on it", snap.HeadCommit)
		}
	}
	if target.Patch != nil {
		if err := d.holds(ctx, snap); err != nil {
			return err
		}
	}
	files, err := snap.Files(ctx, snapshot.Rules{})
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return errNoChange
	}
	for _, file := range files {
		d.in.ChangedFiles = append(d.in.ChangedFiles, file.Path)
	}
	return nil
}

// takeWork takes a snapshot of the work tree as it is now.
func (d *driver) takeWork(ctx context.Context, base string) (*snapshot.Snapshot, error) {
	return snapshot.Take(ctx, snapshot.Target{Dir: d.dir, StateDir: d.Request.StateDir, Base: base, Ignore: d.Ignore})
}

// holds checks that the work tree has each changed file as the patch leaves it.
func (d *driver) holds(ctx context.Context, patched *snapshot.Snapshot) error {
	work, err := d.takeWork(ctx, patched.BaseCommit)
	if err != nil {
		return err
	}
	defer work.Close()
	for _, path := range patched.Changed {
		want, _ := patched.Head.ReadFile(path)
		if got, _ := work.Head.ReadFile(path); !bytes.Equal(got, want) {
			return fmt.Errorf("fixes are made in the work tree, where %s is not as the patch leaves it; "+
				"`git apply` the patch first", path)
		}
	}
	return nil
}
