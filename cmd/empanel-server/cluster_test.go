//go:build cluster && unix

package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/review"
	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/cmd/internal/giteatest"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

var record = flag.String("record", "",
	"save the histories of TestCluster for the replay test, with this `prefix` to their names")

// unquoted is a line of each change that no finding is near.
const unquoted = "far_from_any_finding = True"

func change(name string) map[string]string {
	return map[string]string{name: "total = price * 2\n" + strings.Repeat("pass\n", 9) + unquoted + "\n"}
}

// cluster is a lab with Gitea and two workers. The model's script goes by the changed file's name.
type cluster struct {
	*lab
	gitea   *giteatest.Server
	repo    *giteatest.Repo
	model   *mockmodel.Server
	workers map[string]*node
	// held maps a file to the channel that its slow reviewers wait for.
	held sync.Map
}

var slow = []string{"bug-review #2", "security-review", "regression-review"}

func (c *cluster) script(r mockmodel.Request) mockmodel.Reply {
	if r.Task.Kind != "review" {
		return mockmodel.Agree(r)
	}
	file := r.Task.Files[0]
	if gate, ok := c.held.Load(file); ok && slices.Contains(slow, r.Task.Label) {
		<-gate.(chan struct{})
	}
	if file == "fails.py" && r.Task.Label == "security-review" {
		return mockmodel.Reply{Text: "No JSON here."}
	}
	return mockmodel.Review(r, sdk.Finding{Path: file, Line: 1, Evidence: "total = price * 2",
		Title: "The price is doubled", Body: "Scripted.", Severity: sdk.High, Confidence: 90})
}

func (c *cluster) calls(file, kind, label string) []mockmodel.Request {
	return slices.DeleteFunc(c.model.Requests(kind, label), func(r mockmodel.Request) bool {
		return !strings.Contains(r.Text(), file)
	})
}

func (c *cluster) sum(metric string) (total float64) {
	for _, w := range c.workers {
		total += w.metric(metric)
	}
	return total
}

// halfway opens a pull request, and returns when only its three slow reviewers are running.
func (c *cluster) halfway(t *testing.T, file string) (number int, release func()) {
	const completed = `empanel_unit_seconds_count{outcome="completed"}`
	gate, before := make(chan struct{}), c.sum(completed)
	c.held.Store(file, gate)
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	number = c.repo.Open(file, "A change", change(file))
	c.await("the quick reviewers", func() bool {
		return len(c.calls(file, "review", "")) == 5 && c.sum(completed) == before+3
	})
	// Temporal must have their results too.
	c.await("three running units", func() bool {
		return len(must(c.client.DescribeWorkflow(t.Context(), c.id(number), "")).RawResponse.PendingActivities) == 3
	})
	return number, release
}

func (c *cluster) id(number int) string {
	return review.Pull{Forge: "lab", Repo: c.repo.Name, Number: number}.String()
}

func (c *cluster) status(commit string) string {
	var combined struct {
		Statuses []struct{ Status, Description string }
	}
	c.gitea.Do(http.MethodGet, "/repos/"+c.repo.Name+"/commits/"+commit+"/status", nil, &combined)
	return fmt.Sprint(combined.Statuses)
}

func (c *cluster) wantPostedOnce(t *testing.T, number int) pipeline.Result {
	t.Helper()
	result := c.result(c.repo.Name, number)
	posted := c.repo.Comments(number)
	equal(t, []any{result.Status, len(posted.Notes()), len(posted.Threads()), posted.Reviews},
		[]any{pipeline.Complete, 1, 1, 1})
	return result
}

func (c *cluster) cli(number int) (result pipeline.Result) {
	cmd := c.command("empanel", "cli", "review", "--config", "review.yaml", "--format", "json", "--pr",
		fmt.Sprint(c.gitea.URL, "/", c.repo.Name, "/pulls/", number))
	cmd.Env = append(cmd.Env, "GITEA_HOST="+c.gitea.URL, "GITEA_TOKEN="+c.token)
	out, _ := cmd.Output() // An incomplete review exits 3.
	must(0, json.Unmarshal(out, &result))
	return result
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// payloads returns all that a history holds, as text, and the size of its largest payload as stored.
func payloads(t *testing.T, h *history.History) (text string, largest int) {
	var all strings.Builder
	all.WriteString(h.String())
	must(0, proxy.VisitPayloads(t.Context(), h, proxy.VisitPayloadsOptions{SkipSearchAttributes: true,
		Visitor: func(_ *proxy.VisitPayloadsContext, found []*common.Payload) ([]*common.Payload, error) {
			list := &common.Payloads{Payloads: found}
			largest = max(largest, list.Size())
			all.WriteString(strings.Join(review.Converter.ToStrings(list), "\n"))
			return found, nil
		}}))
	return all.String(), largest
}

func (c *cluster) executions() []*history.History {
	var all []*history.History
	for _, info := range slices.Backward(must(c.client.ListWorkflow(c.Context(),
		&workflowservice.ListWorkflowExecutionsRequest{})).Executions) {
		all = append(all, c.history(info.Execution.WorkflowId, info.Execution.RunId))
	}
	return all
}

func (l *lab) keep(name, id, run string) {
	if *record != "" {
		text := must(temporalproto.CustomJSONMarshalOptions{}.Marshal(l.history(id, run)))
		must(0, os.WriteFile("internal/review/testdata/"+*record+"-"+name+".json", append(text, '\n'), 0o644))
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := &cluster{gitea: giteatest.Start(t), workers: map[string]*node{}}
	c.model = mockmodel.Start(t, c.script)
	c.lab = newLab(t, fmt.Sprintf("{kind: gitea, api: %s, repos: [author/*]}", c.gitea.API), c.gitea.Token, c.model.URL,
		"")
	for _, name := range []string{"a", "b"} {
		c.workers[name] = c.worker(name, 2)
	}
	c.repo = c.gitea.Create("shop", map[string]string{"README": "A shop.\n"})
	c.repo.Hook(c.hooks.url+"/hooks/lab", hookSecret)

	t.Run("a pull request is reviewed as the CLI reviews it", func(t *testing.T) {
		number := c.repo.Open("first", "A change", change("first.py"))
		result := c.wantPostedOnce(t, number)
		equal(t, len(c.calls("first.py", "", "")), 7)
		equal(t, c.status(result.Change.HeadCommit),
			fmt.Sprintf("[{failure %s [#%d into main]}]", report.Verdict(&result), number))
		local := c.cli(number)
		equal(t, []any{result.Findings, result.Files, result.Usage}, []any{local.Findings, local.Files, local.Usage})
		c.keep("complete", c.id(number), "")
	})

	t.Run("a failed unit is not retried, posts no finding, and reads as in the CLI", func(t *testing.T) {
		number := c.repo.Open("fails", "A change", change("fails.py"))
		result := c.result(c.repo.Name, number)
		equal(t, []any{result.Status, len(c.repo.Comments(number).Comments),
			len(c.calls("fails.py", "review", "security-review"))}, []any{pipeline.Incomplete, 1, 2})
		equal(t, c.status(result.Change.HeadCommit),
			fmt.Sprintf("[{failure %s [#%d into main]}]", report.Verdict(&result), number))
		local := c.cli(number)
		equal(t, []any{report.Failures(&result), result.Failures[0].PartialText},
			[]any{report.Failures(&local), "No JSON here."})
		c.keep("incomplete", c.id(number), "")
	})

	for file, signal := range map[string]syscall.Signal{"killed.py": syscall.SIGKILL, "stopped.py": syscall.SIGTERM} {
		t.Run("a worker that is "+strings.TrimSuffix(file, ".py")+" loses only its running units", func(t *testing.T) {
			number, release := c.halfway(t, file)
			holder := func(label string) string {
				return strings.TrimPrefix(c.calls(file, "review", label)[0].Header.Get("Authorization"),
					"Bearer dummy-key-")
			}
			victim := holder(slow[0])
			must(0, c.workers[victim].Process.Signal(signal))
			if err := c.workers[victim].Wait(); err != nil && signal == syscall.SIGTERM {
				t.Error("the worker did not stop in good order:", err)
			}
			release()
			result := c.wantPostedOnce(t, number)
			for _, seat := range result.Stages[1].Members {
				want := 1
				if slices.Contains(slow, seat.Label) && holder(seat.Label) == victim {
					want = 2
				}
				equal(t, []any{seat.Label, len(c.calls(file, "review", seat.Label))}, []any{seat.Label, want})
			}
			equal(t, len(c.calls(file, "summary", "")), 1)
			c.workers[victim] = c.worker(victim, 2)
		})
	}

	t.Run("a newer push cancels the older review, and a late or repeated delivery does nothing", func(t *testing.T) {
		number, _ := c.halfway(t, "old.py")
		old, oldRun := c.repo.Git("rev-parse", "HEAD"), c.client.GetWorkflow(t.Context(), c.id(number), "").GetRunID()
		gate := make(chan struct{})
		release := sync.OnceFunc(func() { close(gate) })
		defer release()
		c.held.Store("new.py", gate)
		files := change("new.py")
		files["old.py"] = ""
		head := c.repo.Push(number, files)
		// There are four slots, so this takes the end of the older review's three units.
		c.await("the newer review", func() bool { return len(c.calls("new.py", "review", "")) == 5 })
		equal(t, []string{c.deliver("opened", c.repo.Name, number, old),
			c.deliver("reopened", c.repo.Name, number, head)}, []string{"accepted", "accepted"})
		c.await("the running review to look at the forge", func() bool {
			return strings.Contains(c.history(c.id(number), "").String(), `"Look"`)
		})
		release()
		equal(t, c.wantPostedOnce(t, number).Change.HeadCommit, head)
		equal(t, c.deliver("reopened", c.repo.Name, number, head), "repeated")
		equal(t, []int{len(c.calls("old.py", "validate", "")), len(c.calls("new.py", "", ""))}, []int{0, 7})
		equal(t, c.status(old),
			fmt.Sprintf("[{failure The review did not finish: the pull request changed or was closed [#%d into main]}]",
				number))
		c.keep("superseded", c.id(number), oldRun)
		c.keep("signalled", c.id(number), "")
	})

	t.Run("a draft waits until it is ready", func(t *testing.T) {
		const accepted = `empanel_webhooks_total{answer="accepted"}`
		before := c.hooks.metric(accepted)
		number := c.repo.Open("draft", "WIP: A change", change("draft.py"))
		c.await("the delivery", func() bool { return c.hooks.metric(accepted) > before })
		var delivery string
		c.await("the delivery's end", func() bool {
			query := fmt.Sprintf("WorkflowId STARTS_WITH 'delivery:%s/' AND ExecutionStatus = 'Completed'",
				c.id(number))
			for _, info := range must(c.client.ListWorkflow(t.Context(),
				&workflowservice.ListWorkflowExecutionsRequest{Query: query})).Executions {
				delivery = info.Execution.WorkflowId
			}
			return delivery != ""
		})
		if _, err := c.client.DescribeWorkflow(t.Context(), c.id(number), ""); err == nil {
			t.Error("the draft got a review")
		}
		c.gitea.Do(http.MethodPatch, fmt.Sprint("/repos/", c.repo.Name, "/pulls/", number),
			map[string]string{"title": "A change"}, nil)
		c.wantPostedOnce(t, number)
		c.keep("delivery", delivery, "")
	})

	t.Run("no history holds a secret or a diff", func(t *testing.T) {
		var all string
		for _, h := range c.executions() {
			text, _ := payloads(t, h)
			all += text
		}
		for text, want := range map[string]bool{"The price is doubled": true, unquoted: false, c.token: false,
			hookSecret: false, "dummy-key-": false} {
			equal(t, []any{text, strings.Contains(all, text)}, []any{text, want})
		}
	})
}

// prose is made-up words, which compress less well than a model's text.
func prose(random *rand.Rand, size int) string {
	var text strings.Builder
	for text.Len() < size {
		word := rand.New(rand.NewPCG(uint64(random.IntN(3000)), 0))
		for range 3 + word.IntN(6) {
			text.WriteByte(byte('a' + word.IntN(26)))
		}
		text.WriteByte(' ')
	}
	return text.String()
}

func TestAReviewOf2000FilesFitsTemporalsLimits(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	files := map[string]string{}
	for i := range 2000 {
		var text strings.Builder
		for range 12 {
			text.WriteString("# " + prose(random, 60) + "\n")
		}
		files[fmt.Sprintf("services/%s/internal/handler_%d.py", strings.Fields(prose(random, 1))[0], i)] = text.String()
	}
	model := mockmodel.Start(t, func(r mockmodel.Request) mockmodel.Reply {
		random := rand.New(rand.NewPCG(uint64(r.Nth), uint64(len(r.Body))))
		switch r.Task.Kind {
		case "summary":
			return mockmodel.Reply{Text: prose(random, 1500)}
		case "validate":
			return mockmodel.Verdicts(r, func(mockmodel.Candidate) map[string]any {
				return map[string]any{"confidence": 90, "reason": prose(random, 300)}
			})
		}
		var found []sdk.Finding
		for range 2 {
			path := r.Task.Files[random.IntN(len(r.Task.Files))]
			found = append(found, sdk.Finding{Path: path, Line: 5, Evidence: strings.Split(files[path], "\n")[4],
				Title: prose(random, 60), Body: prose(random, 700), Severity: sdk.Medium, Confidence: 90})
		}
		return mockmodel.Review(r, found...)
	})
	github := forgetest.Start(t, "github", map[string]string{"README": "A shop.\n"})
	head := github.Push(files)
	// Smaller files and shards than real ones give as many units, sooner. No diff is in a payload.
	l := newLab(t, fmt.Sprintf("{kind: github, api: %s, repos: [acme/shop]}", github.API), forgetest.Token, model.URL,
		"max_shard_tokens: 14000")
	l.worker("a", 4)
	l.deliver("opened", forgetest.Project, forgetest.Number, head)
	result := l.result(forgetest.Project, forgetest.Number)
	h := l.history("lab/acme/shop/7", "")
	_, largest := payloads(t, h)
	t.Logf("%d files, %d executions, %d findings: the largest payload has %d kB; the history has %d kB in %d events",
		len(result.Files), len(result.Executions), len(result.Findings), largest/1000, h.Size()/1000, len(h.Events))
	if result.Status != pipeline.Complete || len(result.Executions) < 300 || len(result.Findings) < 400 ||
		len(github.State().Notes()) != 1 {
		t.Error("the review is not complete and published, or not of the size meant:", report.Verdict(&result))
	}
	if largest > 1<<20 || h.Size() > 10<<20 || len(h.Events) > 10_000 {
		t.Error("that is over half of the limit on a payload, or a fifth of those on a history")
	}
}

func TestAContextAndAFilterRunOnAWorker(t *testing.T) {
	t.Parallel()
	model := mockmodel.Start(t, func(r mockmodel.Request) mockmodel.Reply {
		return mockmodel.Review(r,
			sdk.Finding{Path: "a.py", Line: 1, Title: "Wrong", Severity: sdk.High, Confidence: 90})
	})
	// The base's script drops the finding. The change's own would fail the review.
	const policy = `read -r in; id=${in#*'"findings":[{"id":"'}; id=${id%%'"'*}
		echo '{"verdicts": [{"id": "'$id'", "drop": "Not ours."}]}'`
	github := forgetest.Start(t, "github", map[string]string{"policy.sh": policy})
	head := github.Push(map[string]string{"a.py": "a = 1\n", "policy.sh": "exit 1"})
	l := newLab(t, fmt.Sprintf("{kind: github, api: %s, repos: [acme/shop]}", github.API), forgetest.Token, model.URL,
		"stages: [{kind: context, plugin: command, options: {command: [git, stripspace]}}, {kind: review},\n"+
			"  {kind: filter, plugin: command, options: {command: [sh, policy.sh]}}]")
	l.worker("a", 4)
	l.deliver("opened", forgetest.Project, forgetest.Number, head)
	result := l.result(forgetest.Project, forgetest.Number)
	equal(t, []any{result.Status, len(result.Findings), len(result.Dropped)}, []any{pipeline.Complete, 0, 1})
	for _, call := range model.Requests("review", "") {
		equal(t, strings.Contains(call.Text(), `"branch":"`+forgetest.Branch+`"`), true)
	}
}

func TestAWorkerWithoutItsKeyDoesNotStart(t *testing.T) {
	l := newLab(t, "{kind: gitea, api: 'http://"+freeAddress()+"/api/v1', repos: [acme/shop]}", forgetest.Token,
		mockmodel.Start(t, nil).URL, "")
	cmd := l.command("empanel-server", "a", "worker", "--temporal", l.temporal.address, "--listen", "no port")
	cmd.Env = append(cmd.Env, "MOCK_KEY=")
	if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), "MOCK_KEY is not set") {
		t.Errorf("it said: %s", out)
	}
}

func TestDevStartsItsOwnTemporalAndEndsIt(t *testing.T) {
	l := newLab(t, "{kind: gitea, api: 'http://"+freeAddress()+"/api/v1', repos: [acme/shop]}", forgetest.Token,
		mockmodel.Start(t, nil).URL, "")
	must(0, os.Symlink(os.Getenv("EMPANEL_TOOLS")+"/temporal/bin/temporal", l.dir+"/bin/temporal"))
	l.temporal.address = freeAddress()
	l.hooks = l.start("dev", "dev", "--grace", "0s")
	equal(t, l.deliver("opened", "acme/shop", 1, strings.Repeat("a", 40)), "accepted")
	must(0, l.hooks.Process.Signal(syscall.SIGTERM))
	equal(t, l.hooks.Wait(), nil)
	if _, err := l.temporal.dial(t.Context()); err == nil {
		t.Error("the dev server is still there")
	}
}
