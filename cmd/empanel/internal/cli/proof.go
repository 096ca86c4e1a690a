package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

func (a *app) proofCommand() *cobra.Command {
	var show bool
	cmd := &cobra.Command{
		Use:   "proof [ID]",
		Short: "Write a finding's proof into the work tree, as a test to keep",
		Long: `Write the files of a finding's proof into the work tree, and print the command that runs it.
ID is a finding's id, or the start of one. Nothing is run, and no file is written over.
A model wrote the proof: read it before you run it outside the sandbox.`,
		Example: "  empanel proof 3fa85f\n  empanel proof 3fa85f --show",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			root, err := snapshot.TopLevel(cmd.Context(), ".")
			if err != nil {
				return err
			}
			f, err := a.chooseFinding(cmd.Context(), root, args)
			switch {
			case err != nil:
				return err
			case f.Proof == nil:
				return fmt.Errorf("%s has no proof; review with --pipeline deep to get one", f.ID)
			case f.Proof.Command == "":
				return fmt.Errorf("%s has no proof: %s", f.ID, f.Proof.Reason)
			case show:
				showProof(f.Proof)
				return nil
			case f.Proof.Base == "":
				return fmt.Errorf("the proof of %s does not show the defect; --show prints it: %s",
					f.ID, f.Proof.Reason)
			case root == "":
				return errors.New("a bare repository has no work tree to write to; --show prints the proof")
			}
			return writeProof(root, f.Proof)
		},
	}
	cmd.Flags().BoolVar(&show, "show", false,
		"write nothing; print its files, and its output with and without the change")
	return cmd
}

func showProof(p *pipeline.Proof) {
	part := func(title, text string) {
		if text != "" {
			fmt.Printf("===== %s\n%s\n\n", report.Line(title), report.Printable(strings.TrimRight(text, "\n")))
		}
	}
	part(p.State, p.Reason)
	for _, name := range slices.Sorted(maps.Keys(p.Files)) {
		part(name, p.Files[name])
	}
	part("command", p.Command)
	part("the text that shows the defect", p.Expect)
	part("on the head", p.Output)
	part("on the base", p.BaseOutput)
}

// writeProof writes no file unless it can write all.
func writeProof(dir string, p *pipeline.Proof) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	names := slices.Sorted(maps.Keys(p.Files))
	for _, name := range names {
		if link := linkOnTheWay(root, name); link != "" {
			return fmt.Errorf("%s is a symbolic link, so nothing was written; --show prints the proof", link)
		}
		if text, err := root.ReadFile(name); !errors.Is(err, fs.ErrNotExist) && string(text) != p.Files[name] {
			return fmt.Errorf("%s is in the way, so nothing was written; move it, or print the proof with --show", name)
		}
	}
	for _, name := range names {
		if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
		if err := root.WriteFile(name, []byte(p.Files[name]), 0o644); err != nil {
			return err
		}
		fmt.Println("Wrote", report.Line(name))
	}
	fmt.Printf("A model wrote this, so read it first. Then run, at the repository's root:\n  %s\n",
		report.Printable(p.Command))
	return nil
}
