package cli

import (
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

// outputFlags say where the report and the events go.
type outputFlags struct{ format, file, events string }

func (f *outputFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.format, "format", "text", "write the report as `FORMAT`: "+strings.Join(report.Formats(), ", "))
	flags.StringVarP(&f.file, "output", "o", "", "write the report to `FILE` in place of stdout")
	flags.StringVar(&f.events, "events", "", "write progress to `FILE` as JSON Lines")
}

func (f *outputFlags) check() error {
	if f.format = strings.ToLower(f.format); !slices.Contains(report.Formats(), f.format) {
		return fmt.Errorf("--format %q%s is not one of %s", f.format, config.Suggest(f.format, report.Formats()), strings.Join(report.Formats(), ", "))
	}
	return nil
}

// written lists the files that the run will write. Were they part of the change, no rerun would
// find it unchanged.
func (f *outputFlags) written() (paths []string) {
	for _, name := range []string{f.file, f.events} {
		if path, err := filepath.Abs(name); err == nil && name != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// output is the open files of a run. They are opened before it, so that a bad path costs no call
// and an earlier run's report cannot be mistaken for this one's.
type output struct {
	format         string
	report, events *os.File
	show           func(pipeline.Event)
}

func (f *outputFlags) open() (o *output, err error) {
	o = &output{format: f.format, report: os.Stdout, show: progress.Plain(os.Stderr)}
	if f.file != "" && f.file != "-" {
		if o.report, err = os.Create(f.file); err != nil {
			return nil, fmt.Errorf("--output: %w", err)
		}
	}
	if f.events != "" {
		if o.events, err = os.Create(f.events); err != nil {
			return nil, fmt.Errorf("--events: %w", err)
		}
	}
	return o, nil
}

func (o *output) event(e pipeline.Event) {
	o.show(e)
	if o.events == nil {
		return
	}
	if err := json.NewEncoder(o.events).Encode(e); err != nil {
		complain(fmt.Errorf("--events: no more events are written: %w", errors.Join(err, o.events.Close())))
		o.events = nil
	}
}

// finish writes the report and closes the files.
func (o *output) finish(result *pipeline.Result) error {
	err := report.Write(o.report, result, report.Options{Format: o.format, Color: colorful(o.report)})
	for _, file := range []*os.File{o.report, o.events} {
		if file != nil && file != os.Stdout {
			err = errors.Join(err, file.Close())
		}
	}
	return err
}

func colorful(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
