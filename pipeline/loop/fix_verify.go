package loop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

// results holds how each command ended: nil, or its failure.
type results map[string]error

func (all results) failed() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(command string) bool { return all[command] == nil })
}

// check runs every command, since one that is always red must not hide the others.
func (d *driver) check(ctx context.Context, when string, commands []string) (results, error) {
	if len(commands) > 0 {
		d.say("Verifying%s: %s", when, strings.Join(commands, "; "))
	}
	all := results{}
	for _, command := range commands {
		if all[command] = d.shell(d.dir, d.config).run(ctx, command); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return all, nil
}

// red returns the commands that failed before the round's first edit.
func (r *round) red() (commands []string) {
	for _, command := range slices.Sorted(maps.Keys(r.Before)) {
		if !r.Before[command] {
			commands = append(commands, command)
		}
	}
	return commands
}

// baseline records how the commands end without the round's edits, which must not be in the work tree.
func (d *driver) baseline(ctx context.Context, r *round) (err error) {
	missing := without(d.config.Loop.Verify, slices.Collect(maps.Keys(r.Before)))
	if len(missing) == 0 {
		return nil
	}
	if d.checked == nil { // Or the round before has just told.
		if d.checked, err = d.check(ctx, " before any edit", missing); err != nil {
			return err
		}
	}
	if r.Before == nil {
		r.Before = map[string]bool{}
	}
	for command, failure := range d.checked {
		r.Before[command] = failure == nil
	}
	return d.save(r)
}

// finishRound takes the round from wherever it is to edits that stay, or are taken back.
func (d *driver) finishRound(ctx context.Context) error {
	r, commands := d.last, d.config.Loop.Verify
	defer func() { d.notes = append(d.notes, d.describe(r)...) }()
	if len(r.Outcomes) == 0 {
		if err := d.baseline(ctx, r); err != nil {
			return err
		}
	}
	for r.Phase == fixing {
		d.say("Round %d: fixing", r.Attempt)
		if err := d.runPass(ctx, r); err != nil {
			return err
		}
		if len(r.edits()) == 0 {
			if slices.ContainsFunc(r.Outcomes, func(o outcome) bool { return o.Failure != "" }) {
				return errors.Join(errors.New("a fixer failed, and no file was changed"), d.advance(r, takenBack))
			}
			r.Failing, d.in.checked = r.red(), true
			return d.advance(r, kept)
		}
		d.checked = nil
		now, err := d.check(ctx, "", commands)
		if err != nil {
			return err
		}
		failed := now.failed()
		for _, command := range failed {
			if notFound(now[command]) && !r.Before[command] {
				// No fixer can mend that, and the edits wait for a command that runs.
				return fmt.Errorf("a verification command was not found, so the round's edits are in the work tree, "+
					"NOT verified; correct it and run this again, or use --undo.\n%w", now[command])
			}
		}
		switch broken := without(failed, r.red()); {
		case len(broken) > 0 && r.Pass > 1:
			r.Phase, r.Failure = sorting, pipeline.Mask(now[broken[0]].Error())
			if r.Before[broken[0]] {
				r.Trials = 1 // All the fixes together have had theirs.
			}
		case len(failed) > 0 && r.Pass == 1:
			// Also for what was red before, since that is often the very defect.
			d.say("Verification failed; the fixers get one more pass")
			r.Pass, r.Failure = 2, pipeline.Mask(now[append(broken, failed...)[0]].Error())
			if len(broken) == 0 {
				r.Failure = "This also failed before any edit.\n" + r.Failure
			}
		default:
			r.keep(commands, failed)
			d.checked, d.in.checked = now, true
		}
		if err := d.save(r); err != nil || r.Phase == kept {
			return err
		}
	}
	return d.sortOut(ctx, r)
}

func (r *round) keep(commands, failing []string) {
	if r.Phase, r.Failing = kept, failing; len(failing) == 0 {
		r.Verified = commands
	}
}

// confirm keeps a clean review from ending the run well while the commands fail on its fixes.
func (d *driver) confirm(ctx context.Context) (err error) {
	commands := d.config.Loop.Verify
	if d.state.CurrentAttempt == 1 || d.last == nil || len(without(commands, d.last.Verified)) == 0 {
		return nil
	}
	if d.checked == nil {
		if d.checked, err = d.check(ctx, "", commands); err != nil {
			return err
		}
	}
	if failed := d.checked.failed(); len(failed) > 0 {
		var already string
		if len(without(failed, d.last.red())) == 0 {
			already = ", as it did already before the fixes"
		}
		return fmt.Errorf("the last review asks for no more fixes, and those that were made stay, "+
			"but verification fails%s.\n%w", already, d.checked[failed[0]])
	}
	d.notes = append(d.notes, "Verification passes now: "+strings.Join(commands, "; "))
	return nil
}
