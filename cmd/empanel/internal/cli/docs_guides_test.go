//go:build unix

package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

var (
	// guideStep is a fenced block, or a comment that tells the test what happens on the forge.
	guideStep = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$|^<!-- test: (.*?) -->$")
	// varying matches what a guide need not get exactly: ids of runs and commits, times, and counts of tokens.
	varying = regexp.MustCompile(`\b\d{8}-\d{6}-\w+|\b[0-9a-f]{7}\b|\b[\d.]+ ?m?s\b|[\d.]+k tokens`)
	blanks  = regexp.MustCompile(`[ \t]+`)
)

func (p page) isGuide() bool { return strings.HasPrefix(p.name, "docs/guide-") }

// shows reports whether a guide's text block is true to the output. A line of three dots stands for any lines.
func shows(block, output string) bool {
	steady := func(text string) string { return blanks.ReplaceAllString(varying.ReplaceAllString(text, "#"), " ") }
	pattern := "^"
	for line := range strings.Lines(steady(block)) {
		if strings.TrimSpace(line) == "..." {
			pattern += `(.*\n)+`
		} else {
			pattern += regexp.QuoteMeta(line)
		}
	}
	return regexp.MustCompile(pattern + "$").MatchString(steady(output))
}

func TestTheDocsOutputIsComparedStrictly(t *testing.T) {
	const output = "Since 0a1b2c3\n2 findings\nid 0123456789ab\nDone in 0.4s\n"
	for block, want := range map[string]bool{
		"Since 9f8e7d6\n...\nDone in 12s\n": true,
		"...\n2 findings\n...\n":            true,
		"...\n3 findings\n...\n":            false,
		"...\nfindings\n...\n":              false,
		"...\nid ba9876543210\n...\n":       false,
		"...\n2 findings\n":                 false,
		"2 findings\n...\n":                 false,
		"":                                  false,
	} {
		if shows(block, output) != want {
			t.Errorf("shows(%q) is %v", block, !want)
		}
	}
}

// follower follows one guide from an empty folder, with no agent on PATH and no key.
type follower struct {
	reader
	dir   string
	env   []string
	forge *forgetest.Server
}

// shell runs a block as if it were pasted, and returns both of its streams. No command may fail unasked.
func (f *follower) shell(block string) string {
	f.t.Helper()
	cmd := exec.CommandContext(f.t.Context(), filepath.Join(f.home, "bin", "sh"), "-ec", block+"\npwd")
	cmd.Dir, cmd.Env = f.dir, f.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s%v\n%s", block, err, out)
	}
	text := strings.TrimSuffix(string(out), "\n")
	last := strings.LastIndex(text, "\n") + 1
	f.dir = text[last:]
	return strings.ReplaceAll(text[:last], f.home, "~")
}

// openRequest puts main and the current branch on a stand-in for GitHub, and makes later commands a job of its
// Actions. A scripted review cannot be published, so the api executor is pointed at a mock.
func (f *follower) openRequest() {
	files := func(ref string) map[string]string {
		all := map[string]string{}
		for _, name := range strings.Fields(f.shell("git ls-tree -r --name-only " + ref)) {
			all[name] = f.shell("git show " + ref + ":" + name)
		}
		return all
	}
	f.forge = forgetest.Start(f.t, "github", files("main"))
	f.forge.Push(files("HEAD"))
	model := mockmodel.Start(f.t, func(r mockmodel.Request) mockmodel.Reply {
		if r.Task.Kind != "review" {
			return mockmodel.Agree(r)
		}
		return mockmodel.Review(r, sdk.Finding{Path: "pay.py", Line: 5, Severity: sdk.High, Confidence: 90,
			Title: "A refund can exceed the payment", Body: "A mock's finding.", Evidence: "return paid - amount"})
	})
	f.write(".config/empanel/config.yaml", fmt.Sprintf("executors: {api: {options: {base_url: %q}}}", model.URL+"/v1"))
	f.env = append(f.env, "GITHUB_ACTIONS=true", "GITHUB_SERVER_URL="+f.forge.URL, "GITHUB_API_URL="+f.forge.API,
		"GITHUB_REPOSITORY="+forgetest.Project, "GITHUB_REF=refs/pull/7/merge", "GITHUB_TOKEN="+forgetest.Token)
}

// TestTheDocsGuidesHold runs each sh block of a guide. What it prints must be in the text block that follows it.
func TestTheDocsGuidesHold(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"branch", "team", "pipeline"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(filepath.Join(checkout, "docs", "guide-"+name+".md"))
			if err != nil {
				t.Fatal(err)
			}
			f := follower{reader: newHome(t, "cat", "mkdir", "awk")}
			f.dir, f.env = f.home, f.environment()
			f.write(".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
			f.follow(guideStep.FindAllStringSubmatch(string(text), -1))
		})
	}
}

func (f *follower) follow(steps [][]string) {
	for i := 0; i < len(steps); i++ {
		step, shown, output := steps[i], "", ""
		if i+1 < len(steps) && steps[i+1][1] == "text" {
			i++
			shown = steps[i][2]
		}
		switch step[1] + step[3] {
		case "sh":
			output = f.shell(step[2])
		case "a pull request is opened":
			f.openRequest()
		case "a maintainer comments":
			f.forge.Say(forgetest.Comment{Author: forgetest.Writer, Body: shown})
			continue
		case "the status is":
			statuses := f.forge.State().Statuses
			last := statuses[len(statuses)-1]
			output = fmt.Sprintln(last.Name, last.State, last.Description)
		default:
			f.t.Fatalf("nothing checks this:\n%s", step[0])
		}
		if !shows(shown, output) {
			f.t.Errorf("after\n%s\nthe guide shows\n%s\nbut the output is\n%s", step[0], shown, output)
		}
	}
}
