package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/progress"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
)

// outputFlags say where the reports and the events go.
type outputFlags struct {
	format, file, events string
	unfold               bool
	// reports holds each --report as given, and more the same once checked.
	reports []string
	more    []destination
}

// destination is a report in one format. Its file is nil until it is opened.
type destination struct {
	format, name string
	file         *os.File
}

func (f *outputFlags) register(cmd *cobra.Command) {
	f.registerReports(cmd)
	cmd.Flags().StringVar(&f.events, "events", "", "write progress to `FILE` as JSON Lines")
}

func (f *outputFlags) registerReports(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.format, "format", "text", "write the report as `FORMAT`: "+strings.Join(report.Formats(), ", "))
	flags.StringVarP(&f.file, "output", "o", "", "write the report to `FILE` in place of stdout")
	flags.StringArrayVar(&f.reports, "report", nil, "also write a report, given as `FORMAT=FILE`; may be repeated")
}

// check takes the files that the run reads, so that a slip of the hand empties none of the user's.
func (f *outputFlags) check(ctx context.Context, inputs ...string) (err error) {
	if f.format, err = knownFormat("--format", f.format); err != nil {
		return err
	}
	for _, given := range f.reports {
		format, name, _ := strings.Cut(given, "=")
		if name == "" || name == "-" {
			return fmt.Errorf("--report %q names no file; write it as FORMAT=FILE, or use --format for stdout", given)
		}
		if format, err = knownFormat("--report", format); err != nil {
			return err
		}
		f.more = append(f.more, destination{format: format, name: name})
	}
	paths := f.written()
	for i, path := range paths {
		if path != os.DevNull && slices.Contains(paths[:i], path) {
			return fmt.Errorf("%s would be written twice; "+
				"give --output, --events and each --report a file of its own", path)
		}
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		for _, input := range inputs {
			if other, err := os.Stat(input); err == nil && os.SameFile(info, other) {
				return fmt.Errorf("%s is read by this run, and would be written over; name another file", path)
			}
		}
		if tracked(ctx, path) {
			return fmt.Errorf("%s is tracked by git, and would be written over; "+
				"name another file for the report, and give paths to review without a flag", path)
		}
	}
	return nil
}

func knownFormat(flag, format string) (string, error) {
	format, known := strings.ToLower(format), report.Formats()
	if !slices.Contains(known, format) {
		return "", fmt.Errorf("%s %q%s is not one of %s",
			flag, format, config.Suggest(format, known), strings.Join(known, ", "))
	}
	return format, nil
}

// written lists the files that the run will write. Were they part of the change, no rerun would
// find it unchanged.
func (f *outputFlags) written() (paths []string) {
	names := []string{f.file, f.events}
	for _, d := range f.more {
		names = append(names, d.name)
	}
	for _, name := range names {
		if path, err := filepath.Abs(name); err == nil && name != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// output is the open files of a run. They are opened before it, so that a bad path costs no call
// and an earlier run's report cannot be mistaken for this one's.
type output struct {
	unfold         bool
	format         string
	stateDir       string
	report, events *os.File
	more           []destination
	show           func(pipeline.Event)
	// brief marks a run that ends at once. Its notes would be read twice if progress gave them too.
	brief bool
}

// progress gives way to plain lines when logs would scroll through a live view.
func (a *app) progress() func(pipeline.Event) { return progress.Show(os.Stderr, a.log.IsInfo()) }

func (a *app) openOutput(f *outputFlags) (o *output, err error) {
	o = &output{unfold: f.unfold, format: f.format, stateDir: a.stateDir, report: os.Stdout, show: a.progress()}
	if f.file != "" && f.file != "-" {
		if o.report, err = os.Create(f.file); err != nil {
			return nil, fmt.Errorf("--output: %w", err)
		}
	}
	for _, d := range f.more {
		if d.file, err = os.Create(d.name); err != nil {
			return nil, fmt.Errorf("--report: %w", err)
		}
		o.more = append(o.more, d)
	}
	if f.events != "" {
		if o.events, err = os.Create(f.events); err != nil {
			return nil, fmt.Errorf("--events: %w", err)
		}
	}
	return o, nil
}

func (o *output) event(e pipeline.Event) {
	if !o.brief || o.format != "text" || o.report != os.Stdout {
		o.show(e)
	}
	if o.events == nil {
		return
	}
	if err := json.NewEncoder(o.events).Encode(e); err != nil {
		complain(fmt.Errorf("--events: no more events are written: %w", errors.Join(err, o.events.Close())))
		o.events = nil
	}
}

// finish writes the reports and closes the files.
func (o *output) finish(result *pipeline.Result) error {
	err := o.write(o.report, result, report.Options{Format: o.format, Color: colorful(o.report), Unfold: o.unfold})
	for _, d := range o.more {
		err = errors.Join(err, o.write(d.file, result, report.Options{Format: d.format}), d.file.Close())
	}
	for _, file := range []*os.File{o.report, o.events} {
		if file != nil && file != os.Stdout {
			err = errors.Join(err, file.Close())
		}
	}
	return err
}

func (o *output) write(file *os.File, result *pipeline.Result, options report.Options) error {
	switch options.Format {
	case "html":
		options.Diffs = pipeline.LoadDiffs(o.stateDir, result)
	case "quickfix":
		dir, _ := os.Getwd()
		options.Dir, _ = filepath.EvalSymlinks(dir) // As the result has its root.
	}
	return report.Write(file, result, options)
}

func colorful(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
