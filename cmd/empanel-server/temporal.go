package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/review"
	"github.com/empanel-dev/empanel/sdk/proc"
)

// Temporal's flags that let repositories take turns for the workers' slots. Turns hold only within a
// partition of a queue.
const (
	fairness     = "--dynamic-config-value=matching.enableFairness=true"
	onePartition = "--dynamic-config-value=matching.numTaskqueueWritePartitions=1"
)

// connection says how to reach Temporal.
type connection struct {
	address, namespace string
	tls                bool
	ca, cert, key      string
}

func (c *connection) register(flags *pflag.FlagSet, remote bool) {
	flags.StringVar(&c.address, "temporal", "127.0.0.1:7233", "Temporal's `HOST:PORT`")
	flags.StringVar(&c.namespace, "namespace", "default", "Temporal's namespace")
	if !remote {
		return
	}
	flags.BoolVar(&c.tls, "tls", false, "reach Temporal over TLS; TEMPORAL_API_KEY and the other --tls flags imply it")
	flags.StringVar(&c.ca, "tls-ca", "", "trust the certificates in this PEM `FILE`, and not the system's")
	flags.StringVar(&c.cert, "tls-cert", "", "the client's certificate, a PEM `FILE`")
	flags.StringVar(&c.key, "tls-key", "", "the client's key, a PEM `FILE`")
}

func (c *connection) dial(ctx context.Context) (client.Client, error) {
	options := client.Options{HostPort: c.address, Namespace: c.namespace, DataConverter: review.Converter,
		Logger: log.NewStructuredLogger(slog.Default())}
	secure := &tls.Config{}
	if key := strings.TrimSpace(os.Getenv("TEMPORAL_API_KEY")); key != "" {
		options.Credentials = client.NewAPIKeyStaticCredentials(key)
	}
	if c.tls || c.ca+c.cert+c.key != "" || options.Credentials != nil {
		options.ConnectionOptions.TLS = secure
	}
	if c.ca != "" {
		pem, err := os.ReadFile(c.ca)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		if secure.RootCAs = x509.NewCertPool(); !secure.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.New("--tls-ca holds no certificate in PEM form")
		}
	}
	if c.cert+c.key != "" {
		pair, err := tls.LoadX509KeyPair(c.cert, c.key)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key must name a certificate and its key: %w", err)
		}
		secure.Certificates = []tls.Certificate{pair}
	}
	temporal, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Temporal at %s; start it, or check --temporal and the TLS flags: %w",
			c.address, err)
	}
	return temporal, nil
}

// startDev starts a dev server at the connection's address, and waits until it answers.
func (c *connection) startDev(ctx context.Context, stateDir string) (stop func(), err error) {
	program, err := exec.LookPath("temporal")
	if err != nil {
		return nil, errors.New("temporal is not on PATH; install the Temporal CLI, or run `make try-server`")
	}
	// A server that is there already would answer in place of ours.
	probe, err := net.Listen("tcp", c.address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address for the dev server with --temporal", err)
	}
	_ = probe.Close()
	host, port, _ := net.SplitHostPort(c.address)
	args := []string{program, "server", "start-dev", "--headless", "--log-level", "error", "--ip", host, "--port", port,
		"--namespace", c.namespace, "--db-filename", filepath.Join(stateDir, "temporal.db"), fairness, onePartition}
	// It must outlive ctx, for the worker to stop in good order.
	process, err := proc.Start(context.WithoutCancel(ctx), proc.Command{Args: args, Stderr: os.Stderr})
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		temporal, err := c.dial(ctx)
		if err == nil {
			temporal.Close()
			return process.Close, nil
		} else if ctx.Err() != nil || time.Now().After(deadline) {
			process.Close()
			return nil, err
		}
	}
}
