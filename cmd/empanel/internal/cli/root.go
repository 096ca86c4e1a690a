// Package cli holds empanel's commands.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/loop"
	"github.com/empanel-dev/empanel/pipeline/report"
)

// exit is the error of a command that has said all it has to, and ends with this code.
type exit int

// The exit codes. Any other error is exitUsage.
const (
	exitFindings    exit = 1
	exitUsage       exit = 2
	exitIncomplete  exit = 3
	exitDecision    exit = 5
	exitInterrupted exit = 130
)

func (e exit) Error() string { return fmt.Sprint("exit code ", int(e)) }

// app is what all commands share. Its folders and logger are set once the flags are read.
type app struct {
	builtins map[string][]string
	stateDir string
	// userDir holds the user's own config.
	userDir string
	log     hclog.Logger
}

// Main runs the command in os.Args and returns its exit code.
func Main(builtins map[string][]string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // A second Ctrl-C ends the process at once.

	root, args := (&app{builtins: builtins}).root(), os.Args[1:]
	if slices.Contains(args, "fix") && args[len(args)-1] == "--only" {
		root.SetArgs(append(args, "")) // A flag cannot both take the next word and do without one.
	}
	cmd, err := root.ExecuteContextC(ctx)
	code, said := errors.AsType[exit](err)
	if err != nil && !said && cmd.Name() == "loop" {
		// Its caller is a program, which is owed an object even for a wrong flag.
		code, said = errors.AsType[exit](answerLoop(loop.Block(err)))
	}
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		return int(exitInterrupted)
	case said:
		return int(code)
	}
	complain(err)
	return int(exitUsage)
}

// complain prints an error, which may quote a file or a plugin, as plain text.
func complain(err error) {
	prefix := "empanel: "
	for line := range strings.SplitSeq(strings.TrimSpace(pipeline.Mask(err.Error())), "\n") {
		fmt.Fprintln(os.Stderr, prefix+report.Line(line))
		prefix = ""
	}
}

func (a *app) root() *cobra.Command {
	var dirs []string
	var level string
	root := &cobra.Command{
		Use:   "empanel",
		Short: "Put a git change before a panel of independent AI reviewers",
		Example: `  empanel demo     watch a review, with no key
  empanel doctor   check the set-up
  empanel review   review this branch`,
		Version:       versionText(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// An unset variable in a CI file must not switch a gate off, or review something else.
			for _, name := range []string{"fail-on", "base", "head", "commit", "patch", "pr", "config", "pipeline"} {
				if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
					return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
				}
			}
			return a.setUp(dirs, level)
		},
	}
	root.SetFlagErrorFunc(seeHelp)
	root.PersistentFlags().StringArrayVarP(&dirs, "directory", "C", nil, "run as if started in `DIR`")
	root.PersistentFlags().StringVar(&level, "log-level", "warn",
		"log to stderr at `LEVEL`: trace, debug, info, warn, error or off")
	eval := a.evalCommand()
	eval.AddCommand(a.mineCommand())
	root.AddCommand(
		a.reviewCommand(),
		a.loopCommand(),
		a.fixCommand(),
		a.askCommand(), a.applyCommand(), a.dismissCommand(), a.proofCommand(),
		a.mcpCommand(), a.respondCommand(),
		eval,
		a.initCommand(),
		a.configCommand(),
		a.doctorCommand(),
		a.trustCommand(),
		a.pluginsCommand(),
		a.runsCommand(),
		a.showCommand(),
		a.demoCommand(),
		versionCommand(),
	)
	a.addCompletions(root)
	explainArguments(root)
	return root
}

// explainArguments replaces cobra's "accepts 1 arg(s)" in each command below the parent.
func explainArguments(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		explainArguments(cmd)
		check := cmd.Args
		if check == nil {
			continue
		}
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			err := check(cmd, args)
			switch {
			case err == nil:
				return nil
			case len(args) == 0:
				err = fmt.Errorf("an argument is missing from `%s`", cmd.UseLine())
			case !cmd.HasSubCommands():
				err = fmt.Errorf("%q is an argument too many for `%s`", args[len(args)-1], cmd.UseLine())
			}
			return seeHelp(cmd, err)
		}
	}
}

func seeHelp(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// commandGroup is a command that only holds others.
func commandGroup(name, short, example string, commands ...*cobra.Command) *cobra.Command {
	help := func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	group := &cobra.Command{Use: name, Short: short, Example: example, Args: cobra.NoArgs, RunE: help}
	group.AddCommand(commands...)
	return group
}

func (a *app) setUp(dirs []string, level string) (err error) {
	options := &hclog.LoggerOptions{Name: "empanel", Level: hclog.LevelFromString(level), Output: logWriter{os.Stderr}}
	if options.Level == hclog.NoLevel {
		return fmt.Errorf("--log-level %q is not one of trace, debug, info, warn, error and off", level)
	}
	a.log = hclog.New(options)
	for _, dir := range dirs {
		if err := os.Chdir(dir); err != nil {
			return fmt.Errorf("-C: %w", err)
		}
	}
	a.userDir = xdg("XDG_CONFIG_HOME", ".config")
	if a.stateDir = cmp.Or(os.Getenv("EMPANEL_STATE_DIR"), xdg("XDG_STATE_HOME", ".local/state")); a.stateDir == "" {
		return errors.New("there is no home folder to keep state in; set EMPANEL_STATE_DIR")
	}
	a.stateDir, err = filepath.Abs(a.stateDir)
	return err
}

// xdg returns empanel's folder under an XDG base folder, or "" when there is no home.
func xdg(variable, underHome string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "empanel")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, underHome, "empanel")
}

// logWriter keeps secrets and control characters out of the log. It is given whole entries.
type logWriter struct{ io.Writer }

func (w logWriter) Write(entry []byte) (int, error) {
	var out strings.Builder
	for line := range strings.Lines(pipeline.Mask(string(entry))) {
		out.WriteString(report.Line(strings.TrimSuffix(line, "\n")) + "\n")
	}
	_, err := io.WriteString(w.Writer, out.String())
	return len(entry), err
}
