package main

import (
	"encoding/json"
	"net"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline/config"
)

const deployDir = "../../examples/deploy/"

func deployFile(name string) string {
	return strings.ReplaceAll(string(must(os.ReadFile(deployDir+name))), "\r\n", "\n")
}

// deployValue returns the rest of the last line that begins with the prefix.
func deployValue(t *testing.T, name, prefix string) string {
	t.Helper()
	text := strings.ReplaceAll(deployFile(name), "\\\n", " ")
	found := regexp.MustCompile("(?m)^"+prefix+"(.*)").FindAllStringSubmatch(text, -1)
	if found == nil {
		t.Fatalf("%s has no %s", name, prefix)
	}
	return found[len(found)-1][1]
}

// deployedCommand parses a command line as the program does, and runs nothing.
func deployedCommand(t *testing.T, args []string) *cobra.Command {
	t.Helper()
	cmd, rest, err := command(nil).Find(args)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err != nil || !cmd.Runnable() || cmd.Flags().NArg() > 0 {
		t.Fatalf("%q: %v", args, err)
	}
	return cmd
}

func checkTimeToStop(t *testing.T, cmd *cobra.Command, allowed string) {
	t.Helper()
	needed := 10 * time.Second // For the routes to close.
	if cmd.Name() == "worker" {
		needed += must(cmd.Flags().GetDuration("grace"))
	}
	if got, err := time.ParseDuration(allowed); got <= needed {
		t.Errorf("%s is killed after %q, and may need %v: %v", cmd.Name(), allowed, needed, err)
	}
}

func TestTheImageStartsARealCommand(t *testing.T) {
	var args []string
	must(0, json.Unmarshal([]byte(deployValue(t, "Containerfile", "CMD ")), &args))
	listen := deployedCommand(t, args).Flag("listen").Value.String()
	if port := deployValue(t, "Containerfile", "EXPOSE "); listen != ":"+port {
		t.Errorf("it listens on %s, and exposes %s", listen, port)
	}
}

func TestTheUnitsStartRealCommands(t *testing.T) {
	for _, role := range []string{"serve", "worker"} {
		value := func(key string) string { return deployValue(t, "empanel-"+role+".service", key+"=") }
		cmd := deployedCommand(t, strings.Fields(value("ExecStart"))[1:])
		checkTimeToStop(t, cmd, value("TimeoutStopSec"))
		if cmd.Name() != role || value("KillMode") != "mixed" || path.Base(value("EnvironmentFile")) != role+".env" {
			t.Errorf("the unit for %s has the wrong command, KillMode or EnvironmentFile", role)
		}
		state := cmd.Flag("state-dir")
		if role == "worker" && path.Dir(state.Value.String()) != "/var/lib/"+value("StateDirectory") {
			t.Errorf("the worker cannot write to %s", state.Value)
		}
	}
}

func TestComposeStartsRealCommands(t *testing.T) {
	type mount struct{ Target string }
	var file struct {
		Services map[string]struct {
			Command, Ports, Volumes []string
			Configs                 []mount
			Stop                    string `yaml:"stop_grace_period"`
			EnvFile                 string `yaml:"env_file"`
			Healthcheck             struct{ Test []string }
		}
	}
	must(0, yaml.Unmarshal([]byte(deployFile("compose.yaml")), &file))
	if s := file.Services["temporal"]; !slices.Contains(s.Command, fairness) ||
		s.Ports != nil {
		t.Errorf("Temporal lacks %s, or is published: %+v", fairness, s)
	}
	for name, role := range map[string]string{"serve": "serve", "worker-1": "worker", "worker-2": "worker"} {
		s := file.Services[name]
		cmd := deployedCommand(t, s.Command)
		flag := func(name string) string { return cmd.Flag(name).Value.String() }
		checkTimeToStop(t, cmd, s.Stop)
		host, port, _ := net.SplitHostPort(flag("listen"))
		if cmd.Name() != role || s.EnvFile != role+".env" || flag("temporal") != "temporal:7233" ||
			!slices.Contains(s.Configs, mount{flag("settings")}) ||
			!slices.Contains(s.Healthcheck.Test, "http://127.0.0.1:"+port+"/readyz") {
			t.Errorf("%s does not fit its command: %+v", name, s)
		}
		if role == "serve" && (host != "" || len(s.Ports) != 1 || !strings.HasSuffix(s.Ports[0], ":"+port)) {
			t.Errorf("serve listens on %s, and publishes %v", flag("listen"), s.Ports)
		}
		if role == "worker" && (s.Ports != nil || !slices.Contains(s.Volumes, name+":"+path.Dir(flag("state-dir")))) {
			t.Errorf("%s is published, or has no volume of its own: %+v", name, s)
		}
	}
}

func TestTheDeployedSamplesLoad(t *testing.T) {
	s := must(settings.Load(deployDir + "empanel-server.yaml"))
	if err := s.Daily.Check(must(config.Load(t.Context(), config.Options{File: s.Config})).Budget); err != nil {
		t.Error(err)
	}
	for name := range s.Forges {
		deployValue(t, "serve.env.example", "EMPANEL_"+strings.ToUpper(name)+"_SECRET=")
		deployValue(t, "worker.env.example", "EMPANEL_"+strings.ToUpper(name)+"_TOKEN=")
	}
}
