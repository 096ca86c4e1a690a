// Empanel-server reviews an organisation's pull requests on Temporal.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/plugins"
)

func main() {
	builtins := plugins.Init()
	slog.SetDefault(slog.New(slog.NewTextHandler(masked{os.Stderr}, nil)))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := command(builtins).ExecuteContext(ctx); errors.Is(err, errIncomplete) {
		os.Exit(3)
	} else if err != nil {
		fmt.Fprintln(masked{os.Stderr}, "empanel-server:", err)
		os.Exit(2)
	}
}

// masked keeps secrets out of the log. It is given whole entries.
type masked struct{ io.Writer }

func (w masked) Write(entry []byte) (int, error) {
	_, err := io.WriteString(w.Writer, pipeline.Mask(string(entry)))
	return len(entry), err
}

func command(builtins map[string][]string) *cobra.Command {
	root := &cobra.Command{
		Use: "empanel-server", Short: "Review an organisation's pull requests on Temporal",
		SilenceUsage: true, SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	for _, role := range []struct {
		name, short, listen string
		server
	}{
		{"serve", "Take webhooks", "127.0.0.1:8470", server{hooks: true}},
		{"worker", "Run reviews", "127.0.0.1:8471", server{works: true}},
		{"dev", "Do both on a Temporal dev server, to try it out", "127.0.0.1:8470",
			server{hooks: true, works: true, dev: true}},
	} {
		s, w := &role.server, &role.worker
		w.Builtins = builtins
		cmd := &cobra.Command{Use: role.name, Short: role.short, Args: cobra.NoArgs}
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return s.run(cmd.Context()) }
		flags := cmd.Flags()
		flags.StringVar(&s.file, "settings", "empanel-server.yaml", "the server's settings `FILE`")
		flags.StringVar(&s.listen, "listen", role.listen, "serve HTTP on `HOST:PORT`")
		flags.StringVar(&w.Queue, "queue", "empanel", "the `NAME` of Temporal's task queue")
		s.temporal.register(flags, !s.dev)
		if s.works {
			flags.StringVar(&w.StateDir, "state-dir", "empanel-state", "keep mirrors, copies and saved calls in `DIR`")
			flags.IntVar(&w.Units, "units", 16, "the most units that run at once")
			flags.DurationVar(&w.Grace, "grace", 25*time.Second, "how long running units get to finish after SIGTERM")
		}
		root.AddCommand(cmd)
	}
	root.AddCommand(showCommand(), reportCommand())
	return root
}
