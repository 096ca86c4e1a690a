package review

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/access"
	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/plugins"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

var builtins map[string][]string

func TestMain(m *testing.M) {
	builtins = plugins.Init()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Setenv("EMPANEL_HUB_TOKEN", forgetest.Token)
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestRecordedHistoriesReplay(t *testing.T) {
	files := must(filepath.Glob("testdata/*.json"))
	if len(files) < 5 {
		t.Fatalf("only %d histories are recorded", len(files))
	}
	for _, file := range files {
		replayer := must(worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{DataConverter: Converter,
			DisableDeadlockDetection: true}))
		register(replayer)
		logger := log.NewStructuredLogger(slog.Default())
		if err := replayer.ReplayWorkflowHistoryFromJSONFile(logger, file); err != nil {
			t.Errorf("%s: %v\nThis change breaks running reviews; guard it with workflow.GetVersion.", file, err)
		}
	}
}

// lab runs the real activities in the SDK's test environment, with a stand-in GitHub and a scripted model.
type lab struct {
	*testsuite.TestWorkflowEnvironment
	*activities
	suite    testsuite.WorkflowTestSuite
	github   *forgetest.Server
	model    *mockmodel.Server
	delivery Delivery
}

func finds(r mockmodel.Request) mockmodel.Reply {
	if r.Task.Kind == "review" {
		return mockmodel.Review(r, sdk.Finding{Path: "a.py", Line: 1, Evidence: "total = 2", Title: "Wrong total",
			Body: "Scripted.", Severity: sdk.Medium, Confidence: 90})
	}
	return mockmodel.Agree(r)
}

func newLab(t *testing.T, repoConfig string, script mockmodel.Script) *lab {
	t.Parallel()
	l := &lab{github: forgetest.Start(t, "github", map[string]string{".empanel.yaml": "version: 1\n" + repoConfig}),
		model: mockmodel.Start(t, script)}
	l.delivery = Delivery{Pull: Pull{"hub", forgetest.Project, forgetest.Number},
		Head: l.github.Push(map[string]string{"a.py": "total = 2\n"})}
	file := filepath.Join(t.TempDir(), "review.yaml")
	must(0, os.WriteFile(file, fmt.Appendf(nil,
		"extends: quick\nexecutor: api\nmodel: mock/scripted\nexecutors: {api: {options: {base_url: %s/v1}}}\n",
		l.model.URL), 0o600))
	s := &settings.Settings{Config: file, LostAfter: time.Minute, Forges: map[string]settings.Forge{
		"hub": {Kind: forge.GitHub, API: l.github.API, Repos: []string{"acme/*"}}}}
	l.activities = newActivities(Options{Builtins: builtins, StateDir: t.TempDir(), Settings: s,
		Forges: must(access.Load(s))})
	t.Cleanup(l.cache.close)
	l.suite.SetLogger(log.NewStructuredLogger(slog.Default()))
	l.TestWorkflowEnvironment = l.suite.NewTestWorkflowEnvironment()
	l.SetDataConverter(Converter).SetTestTimeout(time.Minute)
	l.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{&masker{}},
		DeadlockDetectionTimeout: time.Minute})
	register(l)
	l.RegisterActivity(l.activities)
	return l
}

func (l *lab) run() (result *pipeline.Result, err error) {
	l.ExecuteWorkflow(reviewWorkflow, order{Delivery: l.delivery})
	err = l.GetWorkflowResult(&result)
	return result, err
}

// forge gives the number of comments, and each status's state.
func (l *lab) forge() string {
	state := l.github.State()
	return strings.TrimSpace(fmt.Sprint(len(state.Comments), " ", state.States()))
}

func TestAReviewIsPublishedWithTheRepositorysPromptAndTheOperatorsModel(t *testing.T) {
	l := newLab(t, "model: other/model\nreviewers: {quick-review: {prompt: Mind the money.}}", finds)
	result := must(l.run())
	call := l.model.Requests("review", "")[0]
	equal(t, []any{l.forge(), call.Model, strings.Contains(call.Text(), "Mind the money."),
		strings.Contains(call.Text(), forgetest.Description)}, []any{"2 pending success", "scripted", true, true})
	equal(t, result.Notes,
		[]string{".empanel.yaml (as it is before the change): model: ignored, as only the server's config may set it"})
}

func TestAFailedUnitIsAValue(t *testing.T) {
	l := newLab(t, "", func(mockmodel.Request) mockmodel.Reply { return mockmodel.Reply{Status: 401, Text: "No."} })
	equal(t, []any{must(l.run()).Status, l.forge(), len(l.model.Requests("", ""))},
		[]any{pipeline.Incomplete, "1 pending failure", 1})
}

func TestAReviewWithNoResultFailsItsStatusAndMarksTheEarlierAllClear(t *testing.T) {
	for name, c := range map[string]struct {
		config, says string
		noGit        bool
	}{
		"bad base config": {config: "exclude: 7", says: "exclude"},
		"failed fetch":    {noGit: true, says: "cannot fetch"},
		"cancelled":       {says: "canceled"},
	} {
		t.Run(name, func(t *testing.T) {
			var l *lab
			l = newLab(t, c.config, func(r mockmodel.Request) mockmodel.Reply {
				l.CancelWorkflow()
				return finds(r)
			})
			must(must(l.client(l.delivery.Pull)).Publish(t.Context(),
				&pipeline.Result{Status: pipeline.Complete, Change: pipeline.Change{HeadCommit: l.delivery.Head}}))
			l.delivery.Head = l.github.Push(map[string]string{"a.py": "total = 3\n"})
			l.github.Set(func(s *forgetest.State) { s.NoGit = c.noGit })
			_, err := l.run()
			state := l.github.State()
			if err == nil || l.forge() != "1 pending failure" ||
				!strings.Contains(state.Statuses[1].Description, c.says) ||
				!strings.Contains(state.Comments[0].Body, "Out of date") {
				t.Errorf("%v: %+v", err, state)
			}
		})
	}
}

func TestAnOutageOfTheForgeLeavesNoStatusPending(t *testing.T) {
	for outage, want := range map[time.Duration]string{time.Hour: "2 pending success",
		12 * time.Hour: "1 pending failure"} {
		t.Run(outage.String(), func(t *testing.T) {
			l := newLab(t, "", finds)
			var began time.Time
			l.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, _ converter.EncodedValues) {
				if info.ActivityType.Name == "Publish" && began.IsZero() {
					began = l.Now()
				}
				down := !began.IsZero() && l.Now().Sub(began) < outage
				l.github.Set(func(s *forgetest.State) {
					s.Intercept = func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
						if !down {
							serve.ServeHTTP(w, r)
							return
						}
						w.Header().Set("Retry-After", "3600")
						w.WriteHeader(http.StatusTooManyRequests)
					}
				})
			})
			_, _ = l.run()
			equal(t, l.forge(), want)
		})
	}
}

func TestOneLimitBoundsTheStateOfAllRepositories(t *testing.T) {
	l := newLab(t, "", finds)
	dormant, long := filepath.Join(l.StateDir, "mirrors", "another"), time.Now().AddDate(-1, 0, 0)
	must(0, errors.Join(os.MkdirAll(dormant, 0o700), os.Chtimes(dormant, long, long)))
	must(l.run())
	if _, err := os.Stat(dormant); err == nil {
		t.Error("the mirror of a repository that is no longer reviewed was kept")
	}
}

func TestAForkIsSkipped(t *testing.T) {
	l := newLab(t, "", finds)
	l.github.Set(func(s *forgetest.State) { s.Fork = true })
	l.ExecuteWorkflow(reviewWorkflow, order{Delivery: l.delivery})
	equal(t, []any{l.GetWorkflowError(), l.forge()}, []any{nil, "0"})
}

func TestProofsRunForAForkOnlyIfTheOperatorSaysSo(t *testing.T) {
	for allowed, want := range map[bool]string{false: "prove_forks is off", true: pipeline.Reproduced} {
		t.Run(want, func(t *testing.T) {
			l := newLab(t, "", func(r mockmodel.Request) mockmodel.Reply {
				if r.Task.Kind != "prove" {
					return finds(r)
				}
				const proof = `{"proofs": [{"id": %q, "command": "cat a.py; false", "expect": "total = 2"}]}`
				return mockmodel.Reply{Text: fmt.Sprintf(proof, r.Task.Candidates[0].ID)}
			})
			l.github.Set(func(s *forgetest.State) { s.Fork = true })
			hub := l.Settings.Forges["hub"]
			hub.Forks, hub.ProveForks = true, allowed
			l.Settings.Forges["hub"] = hub
			const stages = "stages: [{kind: review}, {kind: prove, min_severity: low, sandbox: [env]}]\n"
			must(0, os.WriteFile(l.Settings.Config, append(must(os.ReadFile(l.Settings.Config)), stages...), 0o600))
			result := must(l.run())
			got := strings.Join(result.Notes, " ")
			if proof := result.Findings[0].Proof; proof != nil {
				got = proof.State
			}
			equal(t, strings.Contains(got, want), true)
		})
	}
}

func TestAWorkerWithAnotherConfigRunsNoUnit(t *testing.T) {
	l := newLab(t, "", finds)
	l.cache.spare = 0 // Each activity reads the config anew, as another worker would.
	tries := 0
	l.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, _ converter.EncodedValues) {
		if info.ActivityType.Name == "Unit" {
			tries++
			must(0, os.WriteFile(l.Settings.Config,
				append(must(os.ReadFile(l.Settings.Config)), map[int]string{1: "thinking: low\n"}[tries]...), 0o600))
		}
	})
	_, err := l.run()
	equal(t, []any{strings.Contains(fmt.Sprint(err), "differ"), tries, l.forge(), len(l.model.Requests("", ""))},
		[]any{true, maxAttempts, "1 pending failure", 0})
}

func TestNewsCancelsAReviewOnlyIfTheForgeHasMovedOn(t *testing.T) {
	for moved, want := range map[bool]string{true: "0 pending failure", false: "2 pending success"} {
		t.Run(fmt.Sprint(moved), func(t *testing.T) {
			var l *lab
			looked := make(chan struct{})
			l = newLab(t, "", func(r mockmodel.Request) mockmodel.Reply {
				if r.Task.Kind == "summary" {
					if moved {
						l.github.Push(map[string]string{"a.py": "total = 3\n"})
					}
					l.SignalWorkflow(newsSignal, Delivery{Pull: l.delivery.Pull, Head: "another"})
					<-looked
				}
				return finds(r)
			})
			l.SetOnActivityCompletedListener(func(info *activity.Info, _ converter.EncodedValue, _ error) {
				if info.ActivityType.Name == "Look" {
					close(looked)
				}
			})
			_, err := l.run()
			equal(t, []any{workflow.IsContinueAsNewError(err), l.forge()}, []any{moved, want})
		})
	}
}

func TestAReviewThatOutgrowsAPayloadSetsAFailingStatus(t *testing.T) {
	l := newLab(t, "", finds)
	noise := make([]byte, 2<<20)
	must(rand.Read(noise))
	huge := func(context.Context, job, pipeline.Unit, int) (pipeline.UnitResult, error) {
		return pipeline.UnitResult{Notes: []string{base64.StdEncoding.EncodeToString(noise)}}, nil
	}
	l.RegisterActivityWithOptions(huge, activity.RegisterOptions{Name: "Unit", DisableAlreadyRegisteredCheck: true})
	_, err := l.run()
	equal(t, []any{strings.Contains(fmt.Sprint(err), "too large"), l.forge()}, []any{true, "1 pending failure"})
}

func TestAStaleDeliveryStartsNothing(t *testing.T) {
	l := newLab(t, "", finds)
	l.github.Push(map[string]string{"a.py": "total = 3\n"})
	l.ExecuteWorkflow(deliveryWorkflow, l.delivery) // With no client of Temporal's, starting a review would fail it.
	equal(t, []any{l.GetWorkflowError(), l.forge()}, []any{nil, "0"})
}

// firstUnit plans a review, and returns a function that runs its first unit on a worker that lives as long as ctx.
func (l *lab) firstUnit(ctx context.Context) func(share config.Budget, lost sdk.Usage) (pipeline.UnitResult, error) {
	env := l.suite.NewTestActivityEnvironment()
	env.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{&masker{}},
		BackgroundActivityContext: ctx})
	env.RegisterActivity(l.activities)
	var j job
	var s step
	must(0, must(env.ExecuteActivity(do.Pin, order{Delivery: l.delivery})).Get(&j))
	must(0, must(env.ExecuteActivity(do.Start, j)).Get(&s))
	return func(share config.Budget, lost sdk.Usage) (result pipeline.UnitResult, err error) {
		s.Units[0].Share = share
		env.SetHeartbeatDetails(lost)
		value, err := env.ExecuteActivity(do.Unit, j, s.Units[0], 1)
		if err != nil {
			return result, err
		}
		return result, value.Get(&result)
	}
}

func TestAWorkerThatStopsLeavesItsUnitToAnother(t *testing.T) {
	life, stop := context.WithCancel(t.Context())
	l := newLab(t, "", func(mockmodel.Request) mockmodel.Reply {
		stop()
		return mockmodel.Reply{End: mockmodel.Hang}
	})
	_, err := l.firstUnit(life)(config.Budget{}, sdk.Usage{})
	if cause, ok := errors.AsType[*temporal.ApplicationError](err); !ok || cause.NonRetryable() {
		t.Errorf("got %v, and no error that Temporal retries", err)
	}
}

func TestWhatALostWorkerSpentCountsAgainstTheBudget(t *testing.T) {
	l := newLab(t, "", finds)
	run := l.firstUnit(t.Context())
	equal(t, must(run(config.Budget{MaxTokens: 10_000}, sdk.Usage{Input: 9_900})).Failure.StopReason,
		pipeline.StopBudget)
	result := must(run(config.Budget{MaxTokens: 10_000}, sdk.Usage{Input: 100}))
	equal(t, []any{result.Failure == nil, len(result.Executions), result.Executions[0].Usage.Input},
		[]any{true, 2, 100})

	var p prepared
	spent := &meter{}
	p.meters.Store(meterKey{"review", "bugs", 1}, spent)
	for i, name := range []string{"call-progress", "call-end", "call-progress"} {
		p.event(pipeline.Event{Event: name, Stage: "review", Label: "bugs", Usage: sdk.Usage{Input: 1 << i}})
	}
	equal(t, spent.total().Input, 6)
}

func TestAStageOfFailedUnitsStaysSmall(t *testing.T) {
	long := strings.Repeat("x", 16<<10)
	e := pipeline.Execution{Error: long, PartialText: long, LastText: long}
	result := pipeline.UnitResult{Failure: &e, Executions: []pipeline.Execution{e, e}}
	trim(&result, diagnosis/300)
	if size := len(must(converter.GetDefaultDataConverter().ToPayload(result)).Data); 300*size > 1<<20 {
		t.Errorf("each has %d bytes", size)
	}
}

func TestStagesThatUsersWriteRunOnTheServer(t *testing.T) {
	l := newLab(t, "stages: [{kind: context, plugin: command, options: {command: [git]}}, {kind: review}]", finds)
	// Here git prints the texts.
	folder := filepath.Dir(l.Settings.Config)
	ticket := strings.Repeat("PAY-7 ", 20000)
	must(0, os.WriteFile(filepath.Join(folder, "team.cfg"),
		[]byte("[a]\nticket = "+ticket+"\nowners = \"{\\\"verdicts\\\": []}\"\n"), 0o600))
	own := "{kind: %s, plugin: command, options: {command: [git, config, -f, ./team.cfg, a.%s]}}"
	must(0, os.WriteFile(l.Settings.Config, fmt.Appendf(must(os.ReadFile(l.Settings.Config)),
		"stages: ["+own+", {kind: review}, "+own+"]\n", "context", "ticket", "filter", "owners"), 0o600))
	result := must(l.run())
	call := l.model.Requests("review", "")[0]
	equal(t, []any{l.forge(), result.Stages[2].Members[0].State, strings.Contains(call.Text(), ticket[:119999])},
		[]any{"2 pending success", pipeline.Completed, true})
	equal(t, result.Notes,
		[]string{".empanel.yaml (as it is before the change): stages: ignored, as only the server's config may set it"})
}

func TestAStepHoldsOneCopyOfTheContext(t *testing.T) {
	text := strings.Repeat("x", 1000)
	unit := `{"label":"%d","context":[{"Title":"ticket","Text":"` + text + `"}]}`
	var s, back step
	must(0, json.Unmarshal(fmt.Appendf(nil, `{"units":[`+unit+`,{"label":"lint"},`+unit+`]}`, 1, 2), &s))
	sent := must(json.Marshal(s))
	must(0, json.Unmarshal(sent, &back))
	copies := []int{strings.Count(string(sent), text)}
	for _, u := range back.Units {
		copies = append(copies, strings.Count(string(must(json.Marshal(u))), text))
	}
	equal(t, copies, []int{1, 1, 0, 1})
}
