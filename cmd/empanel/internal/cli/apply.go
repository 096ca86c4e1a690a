package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/suggestion"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
)

func (a *app) applyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "apply [ID...]",
		Short: "Put findings' suggestions into the work tree, with no model call",
		Long: `Replace each finding's lines with its suggestion. Lines that have moved are found, and lines that
have changed are refused. Nothing is written unless every suggestion can be applied.
ID is a finding's id, or the start of one. Without it, choose from the last review's findings.`,
		Example: "  empanel apply 3fa85f\n  empanel apply 3fa85f 9c01d2",
		RunE: func(cmd *cobra.Command, ids []string) error {
			dir, err := workTree(cmd.Context())
			if err != nil {
				return err
			}
			findings, err := a.chooseFindings(cmd.Context(), dir, ids)
			if err != nil {
				return err
			}
			return a.apply(cmd.Context(), dir, findings)
		},
	}
}

// rewrite is a file of the work tree, and the suggestions for it.
type rewrite struct {
	name, before, after string
	mode                fs.FileMode
	edits               []suggestion.Edit
}

func (a *app) apply(ctx context.Context, dir string, findings []pipeline.Finding) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var files []*rewrite
	var refused []error
	for _, f := range findings {
		i := slices.IndexFunc(files, func(file *rewrite) bool { return file.name == f.Path })
		if i < 0 {
			i, files = len(files), append(files, &rewrite{name: f.Path})
		}
		if err := a.addEdit(ctx, root, files[i], f); err != nil {
			refused = append(refused, fmt.Errorf("%s %s:%d: %w", f.ID, f.Path, f.Line, err))
		}
	}
	for _, file := range files {
		if file.after, err = suggestion.Apply(file.before, file.edits); err != nil {
			refused = append(refused, fmt.Errorf("%s: %w", file.name, err))
		}
	}
	if refused != nil {
		return fmt.Errorf("nothing was written\n%w", errors.Join(refused...))
	}
	if err := writeAll(root, files); err != nil {
		return err
	}
	for _, file := range files {
		for _, e := range file.edits {
			showEdit(file.name, e)
		}
	}
	fmt.Println("Nothing has checked the result: run your tests, and then empanel review.")
	return nil
}

func (a *app) addEdit(ctx context.Context, root *os.Root, file *rewrite, f pipeline.Finding) error {
	if f.Suggestion == "" || !f.Anchored || f.Side == "old" {
		return errors.New("it has no suggestion; `empanel fix` has a model write the fix")
	}
	if file.edits == nil {
		if err := file.read(root); err != nil {
			return err
		}
	}
	run, err := a.runOf(root.Name(), f)
	if err != nil {
		return err
	}
	edit, err := suggestion.Locate(f, a.reviewedText(ctx, run, f), file.before)
	if err == nil {
		file.edits = append(file.edits, edit)
	}
	return err
}

func (r *rewrite) read(root *os.Root) error {
	isGit := func(name string) bool { return strings.EqualFold(name, ".git") }
	if slices.ContainsFunc(strings.Split(r.name, "/"), isGit) {
		return errors.New("its file is in .git")
	}
	if link := linkOnTheWay(root, r.name); link != "" {
		return fmt.Errorf("%s is a symbolic link; edit it by hand", link)
	}
	info, err := root.Lstat(r.name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return errors.New("its file is not in the work tree; check out what was reviewed, or review again")
	} else if err != nil {
		return err
	}
	data, err := root.ReadFile(r.name)
	r.before, r.mode = string(data), info.Mode()
	return err
}

// writeAll puts no file in place before all are written beside it, so that a full disk spoils none.
func writeAll(root *os.Root, files []*rewrite) error {
	var staged [][2]string
	for _, file := range files {
		if file.after == file.before {
			continue
		}
		spare := path.Join(path.Dir(file.name), ".empanel-"+rand.Text())
		defer func() { _ = root.Remove(spare) }()
		err := root.WriteFile(spare, []byte(file.after), 0o600)
		if err == nil {
			err = root.Chmod(spare, file.mode)
		}
		if err != nil {
			return fmt.Errorf("%s cannot be written, so nothing was: %w", file.name, err)
		}
		staged = append(staged, [2]string{spare, file.name})
	}
	for _, names := range staged {
		if err := root.Rename(names[0], names[1]); err != nil {
			return fmt.Errorf("%s cannot be replaced; the same command applies what is left: %w", names[1], err)
		}
	}
	return nil
}

func showEdit(name string, e suggestion.Edit) {
	place := report.Line(fmt.Sprintf("%s:%d", name, e.Line))
	if e.Done {
		fmt.Printf("%s is already applied, at %s.\n", report.Line(e.ID), place)
		return
	}
	fmt.Printf("Applied %s at %s:\n", report.Line(e.ID), place)
	for i, lines := range [][]string{e.Old, e.New} {
		for line := range strings.SplitSeq(pipeline.Mask(strings.Join(lines, "\n")), "\n") {
			fmt.Printf("  %c %s\n", "-+"[i], report.Printable(line))
		}
	}
}
