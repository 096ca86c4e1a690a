package proof

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/internal/sandbox"
)

// The limits on one proof. All of it is kept with its finding.
const (
	maxFiles  = 16
	maxBytes  = 48 << 10
	maxOutput = 6 << 10
)

// Try runs a proof. An error is the sandbox's failure, never the proof's.
func (b *Bench) Try(ctx context.Context, written answer.Proof) (finding.Proof, error) {
	// Masked before the run, so that what is kept is what ran.
	mask := b.Secrets.Mask
	p := finding.Proof{
		State: finding.NotReproduced, Files: map[string]string{},
		Command: mask(written.Command), Expect: mask(written.Expect),
	}
	for name, content := range written.Files {
		p.Files[path.Clean(mask(name))] = mask(content)
	}
	if err := check(p, b.owns); err != nil {
		return refused(err), nil
	}
	head, err := b.run(ctx, &b.head, p)
	var base run
	if err == nil && whyNot(head, p.Expect) == "" {
		base, err = b.run(ctx, &b.base, p)
	}
	if errors.Is(err, sandbox.ErrExists) || errors.Is(err, sandbox.ErrPath) {
		return refused(err), nil
	}
	return judged(p, head, base), err
}

// Again runs a proof of an earlier review on the head alone. If it fails without showing the defect, the
// fix may be wrong or the proof outdated, and failure has what it printed.
func (b *Bench) Again(ctx context.Context, p finding.Proof) (shows bool, failure string, err error) {
	head, err := b.run(ctx, &b.head, p)
	shows = head.Exit != 0 && strings.Contains(head.Output, p.Expect)
	if !shows && (head.Exit != 0 || head.Stopped != "") {
		failure = whyNot(head, p.Expect) + ":\n" + excerpt(head.Output, p.Expect)
	}
	return shows, failure, err
}

// Decided reports whether a proof that was tried came to a result, where it might have failed to build or to run.
func Decided(p finding.Proof) bool {
	return p.State == finding.NotTried || p.Base != "" || strings.HasPrefix(p.Reason, "on the head "+passes)
}

const passes = "it passes"

// refused keeps nothing of a proof that did not run, so that no one is offered its files.
func refused(why error) finding.Proof {
	reason := redact.Clip("the proof was refused: "+why.Error(), 500)
	return finding.Proof{State: finding.NotReproduced, Reason: reason, Files: map[string]string{}}
}

func check(p finding.Proof, taken func(name string) bool) error {
	size := len(p.Command) + len(p.Expect)
	for _, name := range slices.Sorted(maps.Keys(p.Files)) {
		size += len(name) + len(p.Files[name])
		if !plain(name) {
			return fmt.Errorf("%q is not a plain path in the repository", name)
		} else if taken(name) {
			return fmt.Errorf("%s is the project's own file, and a proof may only add files", name)
		}
	}
	if len(p.Files) > maxFiles || size > maxBytes {
		return fmt.Errorf("it is over the limit of %d files and %d KiB", maxFiles, maxBytes>>10)
	} else if strings.ContainsRune(p.Command, 0) {
		return errors.New("its command holds a NUL character")
	}
	return nil
}

// plain refuses what git or another system would read as more than a file of the project.
func plain(name string) bool {
	return fs.ValidPath(name) && name != "." && !strings.ContainsAny(name, `\:`) &&
		!strings.ContainsFunc(name, unicode.IsControl) &&
		!slices.ContainsFunc(strings.Split(strings.ToLower(name), "/"), func(part string) bool {
			return strings.TrimRight(part, ". ") == ".git" || part == "git~1" || len(part) > 255
		})
}

// whyNot is "" if the run shows the defect.
func whyNot(run run, expect string) string {
	switch {
	case run.Stopped != "":
		return "it reached the limit of " + run.Stopped
	case run.edited != "":
		return "it edits the project's own " + run.edited
	case run.Exit == 0:
		return passes
	case !strings.Contains(run.Output, expect):
		return "it fails without the text that would show the defect"
	}
	return ""
}

// judged applies the rule: a finding is reproduced if the head shows it and the base does not.
func judged(p finding.Proof, head, base run) finding.Proof {
	p.Output = excerpt(head.Output, p.Expect)
	if why := whyNot(head, p.Expect); why != "" {
		p.Reason = "on the head " + why
		return p
	}
	switch p.BaseOutput = excerpt(base.Output, p.Expect); {
	case base.Exit != 0 && strings.Contains(base.Output, p.Expect):
		p.Base, p.Reason = finding.BaseShows, "the base shows it too, so this change did not cause it"
	case base.Stopped != "" || base.edited != "": // It might have shown it otherwise.
		p.Reason = "on the base " + whyNot(base, p.Expect)
	case base.Exit == 0:
		p.State, p.Base = finding.Reproduced, finding.BasePasses
	default:
		p.State, p.Base = finding.Reproduced, finding.BaseCannotRun
	}
	return p
}

// excerpt keeps the end of a long output, and the part round the expected text or else its start.
func excerpt(output, expect string) string {
	if output = strings.ToValidUTF8(output, "\uFFFD"); len(output) <= maxOutput {
		return output
	}
	const cut, tail = "\n[…]\n", maxOutput / 3
	from, end := max(0, strings.Index(output, expect)-tail), len(output)-tail
	kept := output[from:]
	if to := from + maxOutput - tail; to < end {
		kept = output[from:to] + cut + output[end:]
	}
	if from > 0 {
		kept = cut[1:] + kept
	}
	return strings.ToValidUTF8(kept, "")
}
