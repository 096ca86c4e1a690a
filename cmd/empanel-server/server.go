package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/access"
	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/review"
	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/webhook"
)

// server is a process that takes webhooks, runs reviews, or both.
type server struct {
	hooks, works, dev bool

	file, listen string
	temporal     connection
	worker       review.Options
	secrets      map[string]string
}

// load refuses all that it can before anything is started.
func (s *server) load(ctx context.Context) (err error) {
	w := &s.worker
	if w.Settings, err = settings.Load(s.file); err != nil {
		return err
	}
	s.secrets = map[string]string{}
	for _, name := range w.Settings.Names() {
		if s.secrets[name], err = settings.Secret(name, "SECRET", "the webhook's secret"); err != nil && s.hooks {
			return err
		}
	}
	if !s.works {
		return nil
	}
	if w.Units < 1 || w.Grace < 0 {
		return errors.New("--units must be 1 or more, and --grace 0s or more")
	}
	if w.Forges, err = access.Load(w.Settings); err != nil {
		return err
	}
	if w.StateDir, err = filepath.Abs(w.StateDir); err != nil {
		return err
	}
	return review.Check(ctx, *w)
}

func (s *server) run(ctx context.Context) error {
	if err := s.load(ctx); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", s.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	if s.dev {
		stop, err := s.temporal.startDev(ctx, s.worker.StateDir)
		if err != nil {
			return err
		}
		defer stop()
	}
	if s.worker.Temporal, err = s.temporal.dial(ctx); err != nil {
		return err
	}
	defer s.worker.Temporal.Close()

	group, ctx := errgroup.WithContext(ctx)
	web := &http.Server{Handler: s.routes(ctx), ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second,
		WriteTimeout: time.Minute}
	group.Go(func() error {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() (err error) {
		// A worker that is finishing its units still answers for its health.
		if s.works {
			err = review.Work(ctx, s.worker)
		} else {
			<-ctx.Done()
		}
		last, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		return errors.Join(err, web.Shutdown(last))
	})
	slog.Info("listening", "address", listener.Addr(), "webhooks", s.hooks, "worker", s.works)
	return group.Wait()
}

// routes reports that the process is not ready once life has ended.
func (s *server) routes(life context.Context) http.Handler {
	mux, w, tokens := http.NewServeMux(), s.worker, &tokenCheck{}
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.HandleFunc("GET /healthz", func(out http.ResponseWriter, _ *http.Request) { fmt.Fprintln(out, "ok") })
	mux.HandleFunc("GET /readyz", func(out http.ResponseWriter, _ *http.Request) {
		ctx, cancel := context.WithTimeout(life, 2*time.Second)
		defer cancel()
		if _, err := w.Temporal.CheckHealth(ctx, &client.CheckHealthRequest{}); err != nil {
			http.Error(out, "stopping, or Temporal does not answer", http.StatusServiceUnavailable)
			return
		}
		if s.works {
			if refused := tokens.refused(ctx, w.Forges.Refused, time.Now()); len(refused) > 0 {
				http.Error(out, "the token or key is refused by the forge "+strings.Join(refused, ", "),
					http.StatusServiceUnavailable)
				return
			}
		}
		fmt.Fprintln(out, "ok")
	})
	if s.hooks {
		mux.Handle(webhook.Route, webhook.Handler{
			Forges: w.Settings.Forges, Secrets: s.secrets,
			Submit: func(ctx context.Context, id string, d review.Delivery) (bool, error) {
				return review.Submit(ctx, w.Temporal, w.Queue, id, d)
			},
		})
	}
	return mux
}

// tokenCheck keeps frequent probes from using up a forge's rate limit.
type tokenCheck struct {
	mu    sync.Mutex
	at    time.Time
	names []string
}

func (c *tokenCheck) refused(ctx context.Context, ask func(context.Context) []string, now time.Time) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.at) >= 15*time.Second {
		c.names, c.at = ask(ctx), now
	}
	return c.names
}
