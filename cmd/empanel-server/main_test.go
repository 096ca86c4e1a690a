package main

import (
	"context"
	"encoding/pem"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestWhatIsWrongIsRefusedBeforeAnythingStarts(t *testing.T) {
	sample := string(must(os.ReadFile("testdata/empanel-server.yaml")))
	edit := func(from, to string) string { return strings.Replace(sample, from, to, 1) }
	t.Setenv("EMPANEL_WORK_SECRET", " ")
	t.Setenv("EMPANEL_WORK_TOKEN", "dummy-token")
	for _, c := range []struct{ args, settings, want string }{
		{"serve", sample, "EMPANEL_WORK_SECRET is not set"},
		{"serve", "\uFEFF" + strings.ReplaceAll(edit("github", "GitHub"), "\n", "\r\n"),
			"EMPANEL_WORK_SECRET is not set"},
		{"worker", edit("work:", "home:"), "EMPANEL_HOME_TOKEN is not set"},
		{"worker", sample, "review.yaml: there is no such file"},
		{"worker --units 0", sample, "--units must be"},
		{"serve", edit("version: 1", "version: 2"), "version: 1"},
		{"serve", "", "version: 1"},
		{"dev --tls", sample, "unknown flag"},
		{"serve", edit("drafts", "draft"), "draft not found"},
		{"serve", edit("high", "grave"), "fail_on"},
		{"serve", edit("github", "gitea"), "forges.work: a forge's API address"},
		{"serve", edit("acme/*", "acme"), "forges.work.repos"},
		{"serve", edit("work:", "my-work:"), "small letters"},
	} {
		file := filepath.Join(t.TempDir(), "settings.yaml")
		must(0, os.WriteFile(file, []byte(c.settings), 0o600))
		cmd := command(nil)
		// Should a check be missed, nothing can listen there.
		cmd.SetArgs(append(strings.Fields(c.args), "--settings", file, "--listen", "no port"))
		if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestAnAPIKeyGoesOnlyOverTLSToATrustedServer(t *testing.T) {
	web := httptest.NewTLSServer(nil) // For its certificate.
	web.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	must(0, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o600))
	keys := make(chan string, 100)
	standIn := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&web.TLS.Certificates[0])),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			keys <- strings.Join(metadata.ValueFromIncomingContext(stream.Context(), "authorization"), "")
			return status.Error(codes.PermissionDenied, "a stand-in")
		}))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = standIn.Serve(listener) }()
	defer standIn.Stop()

	t.Setenv("TEMPORAL_API_KEY", "dummy-key")
	c := connection{address: listener.Addr().String()}
	if _, err := c.dial(context.Background()); err == nil || !strings.Contains(err.Error(), "certificate") ||
		len(keys) > 0 {
		t.Fatalf("an unknown server got %d requests: %v", len(keys), err)
	}
	c.ca = ca
	if _, err := c.dial(context.Background()); len(keys) == 0 || <-keys != "Bearer dummy-key" {
		t.Errorf("the key did not arrive: %v", err)
	}
}
