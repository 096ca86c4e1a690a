//go:build agents && unix

package agenttest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proto"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// cli is a vendor's agent. Its executor, its tool and its program all have the same name.
type cli struct {
	name, version string
	// model is asked for, and id is what reaches the server.
	model, id string
	// aim points the agent at the mock, with a dummy key and no telemetry.
	aim func(*lab)
	// read and write take a path from the repository's root.
	read  func(path string) mockmodel.ToolCall
	write func(path, line string) mockmodel.ToolCall
}

var claude = cli{
	name: "claude", version: "2.1.358", model: "sonnet", id: "claude-sonnet-5-6",
	aim: func(l *lab) {
		l.env = append(l.env, "ANTHROPIC_BASE_URL="+l.model.URL, "ANTHROPIC_API_KEY=dummy", "CLAUDE_CODE_MAX_RETRIES=1",
			"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_TELEMETRY=1", "DISABLE_ERROR_REPORTING=1",
			"DISABLE_AUTOUPDATER=1")
	},
	read: func(path string) mockmodel.ToolCall { return tool("Read", "file_path", path) },
	write: func(path, line string) mockmodel.ToolCall {
		return tool("Write", "file_path", path, "content", line+"\n")
	},
}

var codex = cli{
	name: "codex", version: "0.177.3", model: "gpt-5.5", id: "gpt-5.5",
	aim: func(l *lab) {
		l.env = append(l.env, "MOCK_KEY=dummy-codex-key")
		l.config["executors"] = object{"codex": object{"options": object{"config": []string{
			`model_provider="mock"`,
			fmt.Sprintf(`model_providers.mock={name="mock",base_url=%q,env_key="MOCK_KEY",wire_api="responses",`+
				`request_max_retries=0,stream_max_retries=1}`, l.model.URL+"/v1"),
			"analytics.enabled=false", "feedback.enabled=false", `otel.metrics_exporter="none"`,
			"check_for_update_on_startup=false",
		}}}}
	},
	read:  func(path string) mockmodel.ToolCall { return shell(`read -r line <repo/%s && echo "$line"`, path) },
	write: func(path, line string) mockmodel.ToolCall { return shell("echo %s >repo/%s", line, path) },
}

func shell(format string, args ...any) mockmodel.ToolCall {
	return tool("exec_command", "cmd", fmt.Sprintf(format, args...))
}

var gemini = cli{
	name: "gemini", version: "0.72.0", model: "flash", id: "gemini-3.8-flash",
	aim: func(l *lab) {
		l.env = append(l.env, "GOOGLE_GEMINI_BASE_URL="+l.model.URL, "GEMINI_API_KEY=dummy",
			"GEMINI_TELEMETRY_ENABLED=false")
		l.write("home/.gemini/settings.json", object{
			// A user who trusts every folder is the hard case.
			"security": object{"auth": object{"selectedType": "gemini-api-key"},
				"folderTrust": object{"enabled": false}},
			"general": object{"maxAttempts": 2, "enableAutoUpdate": false, "enableAutoUpdateNotification": false},
			"privacy": object{"usageStatisticsEnabled": false},
		})
	},
	read: func(path string) mockmodel.ToolCall { return tool("read_file", "file_path", "repo/"+path) },
	write: func(path, line string) mockmodel.ToolCall {
		return tool("write_file", "file_path", "repo/"+path, "content", line+"\n")
	},
}

func eachCLI(t *testing.T, test func(*testing.T, cli)) {
	for _, c := range []cli{claude, codex, gemini} {
		t.Run(c.name, func(t *testing.T) { test(t, c) })
	}
}

func (c cli) lab(t *testing.T, script mockmodel.Script) *lab {
	t.Helper()
	l := newLab(t, script, c.name, "node")
	// Codex makes no helper programs in a home under the temporary folder. The name is short, to fit a socket's.
	tmp, err := os.MkdirTemp("", "t")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(tmp) })
	l.env = append(l.env, "TMPDIR="+tmp)
	l.config["executor"], l.config["model"] = c.name, c.model
	c.aim(l)
	return l
}

// serve starts the built-in plugin as empanel serves it, and gives setup the lab's options.
func (c cli) serve(l *lab, setup *sdk.Setup) *sdk.Client {
	t := l.t
	t.Helper()
	must(t, build())
	cmd := exec.Command(filepath.Join(binDir, "empanel"), "serve-builtin-plugin", c.name)
	cmd.Env = l.env
	client := plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig: plugin.HandshakeConfig{ProtocolVersion: proto.Version, MagicCookieKey: proto.CookieKey,
			MagicCookieValue: proto.CookieValue},
		Plugins: plugin.PluginSet{}, AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		Cmd: cmd, SkipHostEnv: true, Logger: hclog.NewNullLogger(),
	})
	t.Cleanup(client.Kill)
	protocol, err := client.Client()
	must(t, err)

	if executors, ok := l.config["executors"].(object); ok {
		setup.Options.JSON, err = os.ReadFile(l.write("options.json", executors[c.name].(object)["options"]))
		must(t, err)
	}
	return sdk.NewClient(protocol.(*plugin.GRPCClient).Conn)
}

// open opens a session on the folder work/repo.
func (c cli) open(l *lab, setup sdk.Setup) (sdk.Session, error) {
	t := l.t
	t.Helper()
	client := c.serve(l, &setup)
	setup.System, setup.Root, setup.Scratch = "Do as asked.",
		filepath.Dir(l.write("work/repo/pay.py", pay)), t.TempDir()
	session, err := client.Open(t.Context(), setup)
	if err == nil {
		t.Cleanup(session.Close)
	}
	return session, err
}

// oneByOne makes the tool calls, one in each reply, and then agrees.
func oneByOne(calls ...mockmodel.ToolCall) mockmodel.Script {
	return func(r mockmodel.Request) mockmodel.Reply {
		if r.Nth < len(calls) {
			return mockmodel.Reply{Tools: calls[r.Nth : r.Nth+1]}
		}
		return mockmodel.Agree(r)
	}
}

func (l *lab) lastRequest() mockmodel.Request {
	requests := l.model.Requests("", "")
	return requests[len(requests)-1]
}
