package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/cmd/internal/publish"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

const exitUnpublished exit = 4

// prFlags choose a pull request, and what is written to it.
type prFlags struct {
	pr              string
	publish, status bool
}

func (f *prFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.pr, "pr", "", "review the pull or merge request with this number or `URL`")
	flags.BoolVar(&f.publish, "publish", false,
		"post a complete review on the request; in CI it finds the request itself")
	flags.BoolVar(&f.status, "status", false,
		"set a commit status, which fails if the review does not finish or reaches --fail-on")
}

func (f *prFlags) set() bool { return f.pr != "" || f.publish || f.status }

// pull is the request under review. It is nil in a review of anything else.
type pull struct {
	forge.Request
	ref    forge.Ref
	writes publish.Sequence
	mirror *snapshot.Mirror
	// ours, queued and writer are as in forge.Found.
	ours           bool
	queued, writer string
	// forgot is why the earlier reviews could not be read.
	forgot error
}

// takeChange takes the snapshot that the flags name. Close it, and then the pull.
func (a *app) takeChange(ctx context.Context, f *reviewFlags, paths []string) (*snapshot.Snapshot, *pull, error) {
	switch t := f.target; {
	case !f.pr.set():
		snap, err := a.take(ctx, t, paths, f.output.written())
		return snap, nil, err
	case t.Base != "" || t.Head != "" || t.Commit != "" || t.Staged || t.patchFile != "" || t.Existing:
		return nil, nil, errors.New("--pr, --publish and --status review the request's own commits; " +
			"leave out --base, --head, --commit, --staged, --patch and --whole")
	case len(paths) > 0 && (f.pr.publish || f.pr.status):
		return nil, nil, errors.New("--publish and --status speak for the whole request; " +
			"leave out the paths, or exclude files in the config")
	}
	p, err := openPull(ctx, f)
	if err != nil {
		return nil, nil, err
	}
	if !f.dryRun {
		_ = p.writes.Begin(ctx, p.Request, p.warn)
	}
	snap, err := p.snapshot(ctx, a.stateDir, paths)
	if err != nil {
		p.close(ctx, err)
		return nil, nil, err
	}
	return snap, p, nil
}

// openPull finds and reads the request that the flags name.
func openPull(ctx context.Context, f *reviewFlags) (*pull, error) {
	found, err := forge.Locate(ctx, f.pr.pr, remotes(ctx), os.Getenv)
	if err != nil {
		return nil, err
	}
	p := &pull{ref: found.Ref, ours: found.Ours, queued: found.Queued, writer: found.Writer}
	p.writes = publish.Sequence{Comments: f.pr.publish, Status: f.pr.status, Grace: 2 * time.Minute}
	// As asked for, and not as the config resolves it: a required status must keep its name.
	name := cmp.Or(f.config.pipeline, strings.TrimSpace(os.Getenv("EMPANEL_PIPELINE")))
	if p.writes.Client, err = forge.New(found.Ref, forge.Options{Token: found.Token, Pipeline: name}); err != nil {
		return nil, err
	}
	if found.Token == "" && (f.pr.publish || f.pr.status) {
		return nil, fmt.Errorf("there is no token for %s: %s", found.API, found.Advice)
	}
	// Under this name, a token that came from gh is masked and kept from plugins like any other.
	if err := os.Setenv("EMPANEL_FORGE_TOKEN", found.Token); err != nil {
		return nil, fmt.Errorf("the forge's token cannot be used: %w", err)
	}
	if p.Request, err = p.writes.Client.Read(ctx); err != nil && found.Token == "" {
		return nil, fmt.Errorf("%w\nNo token was sent. To send one, %s", err, found.Advice)
	} else if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *pull) snapshot(ctx context.Context, stateDir string, paths []string) (*snapshot.Snapshot, error) {
	// What the user trusts in this checkout says nothing of another repository's programs.
	var root string
	if p.ours {
		root, _ = snapshot.TopLevel(ctx, ".")
	}
	snap, err := p.take(ctx, stateDir, root, paths)
	if err != nil {
		return nil, err
	}
	snap.Dir, snap.Branch = root, p.Branch
	snap.Description = fmt.Sprintf("%s (%.7s) since %.7s", p.ref, snap.HeadCommit, snap.BaseCommit)
	return snap, nil
}

// take reads from the checkout at root if that has all it needs, and else from a mirror.
func (p *pull) take(ctx context.Context, stateDir, root string, paths []string) (snap *snapshot.Snapshot, err error) {
	target := snapshot.Target{Dir: root, StateDir: stateDir, Base: p.Base, Head: p.Head}
	for _, path := range paths {
		if root != "" && !filepath.IsAbs(path) {
			path = filepath.Join(askGit(ctx, "rev-parse", "--show-prefix"), path)
		}
		target.Paths = append(target.Paths, path)
	}
	if root != "" && askGit(ctx, "rev-parse", "--is-shallow-repository") == "false" &&
		askGit(ctx, "config", "--get-regexp", `^(remote\..*\.promisor|extensions\.partialclone)$`) == "" {
		if snap, err := snapshot.Take(ctx, target); err == nil {
			return snap, nil
		}
	}
	if p.mirror, err = p.writes.Client.Fetch(ctx, stateDir, p.Base, p.Head); err != nil {
		return nil, err
	}
	target.Dir = p.mirror.Dir
	return snapshot.Take(ctx, target)
}

// askGit gives "" if git has no answer, as outside a repository.
func askGit(ctx context.Context, args ...string) string {
	out, _ := snapshot.Git(ctx, "", true, nil, args...)
	return strings.TrimSpace(out)
}

// remotes puts upstream first: where there is one, origin is a fork, which has no requests.
func remotes(ctx context.Context) (addresses []string) {
	names := strings.Fields(askGit(ctx, "remote"))
	rank := map[string]int{"upstream": -2, "origin": -1}
	slices.SortStableFunc(names, func(a, b string) int { return rank[a] - rank[b] })
	for _, name := range names {
		addresses = append(addresses, askGit(ctx, "remote", "get-url", "--", name))
	}
	return addresses
}

// close fails the status of a review that was not brought to its end, with the error that ended it.
func (p *pull) close(ctx context.Context, ended error) {
	if p == nil {
		return
	}
	if p.writes.Owed {
		setback := forge.Setback{Cause: "the review could not be published",
			Advice: "Read the job's log, and run it again."}
		if _, isExit := errors.AsType[exit](ended); ended != nil && !isExit {
			setback.Cause = ended.Error()
		}
		// The error may name things on this machine, which only the comment leaves out.
		_ = p.warn(p.writes.Fail(ctx, p.Head, "the output of empanel review says why", setback))
	}
	if p.mirror != nil {
		_ = p.mirror.Close()
	}
}

// warn returns nil: a review is worth having even if its request cannot be written to.
func (p *pull) warn(err error) error {
	if err != nil && !p.withheld(err) {
		say("Note: " + err.Error())
	}
	return nil
}

func (p *pull) context() []pipeline.Context {
	if p == nil {
		return nil
	}
	return p.Context()
}

// past returns what the request remembers of the reviews that were published on it. If that cannot be read, the
// review is still worth having, but must not pass for the request's.
func (p *pull) past(ctx context.Context, incremental bool) (past []byte) {
	if p == nil || !p.writes.Comments && !p.writes.Status {
		return nil
	}
	past, p.forgot = p.writes.Client.For(p.Request).Recall(ctx, incremental)
	if errors.Is(p.forgot, forge.ErrReadOnly) && (!p.writes.Comments || p.withheld(p.forgot)) {
		p.forgot = nil // A token that may not even read comments has left none.
	}
	return past
}

// finish writes to the request what the flags ask for. It has said why if it returns false.
func (p *pull) finish(ctx context.Context, result *pipeline.Result, failOn sdk.Severity) bool {
	if p == nil || result.Status == pipeline.Planned {
		return true
	}
	if p.forgot != nil {
		complain(fmt.Errorf("%w\nThe review is saved, but nothing was published, as it may lack open findings",
			p.forgot))
		return false
	}
	err, statusErr := p.writes.End(ctx, result, failOn, func(done forge.Published, err error) error {
		return p.posted(result, done, err)
	})
	if p.withheld(statusErr) {
		say("No status was set: this workflow's token is read-only.")
	} else {
		err = errors.Join(err, statusErr)
	}
	switch {
	case err == nil:
		return true
	case errors.Is(err, forge.ErrMoved):
		err = fmt.Errorf("%w\nRun the same command again to review it as it is now", err)
	case errors.Is(err, forge.ErrReadOnly):
		err = fmt.Errorf("%w\nThe review is saved. "+
			"Let the token write to pull requests, and to statuses for --status, and run this again", err)
	case !errors.Is(err, forge.ErrNotPublishable) && result.Status == pipeline.Complete:
		err = fmt.Errorf("%w\nThe review is saved. "+
			"The same command, without --fresh, posts it with no model call", err)
	}
	complain(err)
	return false
}

// posted says what came of posting, and shows the review in the job if its token may not post.
func (p *pull) posted(result *pipeline.Result, done forge.Published, err error) error {
	switch {
	case err == nil:
		say(fmt.Sprintf("Published on %s: %d posted, %d already there, %d in the summary only, %d closed.",
			p.ref, done.Posted, done.Kept, done.InSummary, done.Closed))
		for _, note := range done.Notes {
			say("Note: " + note)
		}
	case errors.Is(err, forge.ErrNotPublishable) && result.Status != pipeline.Complete:
		say("Nothing was published. " + report.Verdict(result))
	case p.withheld(err):
		say("This workflow's token is read-only, so the review goes to annotations and the job summary.")
		fmt.Fprint(os.Stderr, report.Annotations(result))
		file, err := os.OpenFile(os.Getenv("GITHUB_STEP_SUMMARY"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
		if err != nil {
			return fmt.Errorf("cannot write the job summary to GITHUB_STEP_SUMMARY: %w", err)
		}
		_, err = file.WriteString(report.Summary(result, nil))
		return errors.Join(err, file.Close())
	default:
		return err
	}
	return nil
}

// withheld reports whether err comes of a token that no setting of the workflow could let write.
func (p *pull) withheld(err error) bool {
	return errors.Is(err, forge.ErrReadOnly) && os.Getenv("GITHUB_ACTIONS") == "true" &&
		(p.Fork || p.Author == "dependabot[bot]")
}

func say(line string) { fmt.Fprintln(os.Stderr, report.Line(pipeline.Mask(line))) }
