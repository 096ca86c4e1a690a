//go:build cluster && unix

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/empanel-dev/empanel/cmd/internal/giteatest"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

var (
	readme    = map[string]string{"README": "A shop.\n"}
	findingID = regexp.MustCompile(`id ([0-9a-f]{12})`)
)

func misses(r mockmodel.Request) mockmodel.Reply { return mockmodel.Review(r) }

// Each of these tries the merge itself, on a Gitea that requires the status. The model is a scripted one.
func TestARequiredCheck(t *testing.T) {
	t.Parallel()
	g := newGateLab(t, "override_by: [author]")
	g.worker("a", 4)
	g.worker("b", 4)
	for name, test := range map[string]func(*testing.T, *gateLab){
		"a request whose base branch is deleted is reviewed again": deletedBase,
		"a commit is red while any request with it is":             sharedHead,
		"rules come from the tip of the target":                    lateRule,
		"a finding stays open and keeps its thread":                openFinding,
		"new vendored and generated files are reviewed":            disguisedDefect,
		"a reader's push to refs/for is a fork's":                  agit,
		"the CLI publishes nothing for an old base":                retargetedCLI,
		"an outage of the model is waited out":                     modelOutage,
		"a wrong config is caught, and can be repaired":            wrongConfig,
		"a rename leaves no status pending":                        renamedRepository,
		"a failure links to its cause, and can be overridden":      overriddenFailure,
		"a finding can be dismissed, and asked about":              dismissedFinding,
		"a team that only reads is not obeyed":                     readingTeam,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, g)
		})
	}
}

func deletedBase(t *testing.T, g *gateLab) {
	// With the delete event the server hears of it. Without, the next sweep finds it.
	for name, events := range map[string][]string{"told": {"delete"}, "untold": nil} {
		r := g.guard(t, name, readme, events...)
		r.Branch("stack", "main", faulty("a_"+name+".py"))
		r.Branch("top", "stack", sound("b_"+name+".py"))
		number := r.Request("top", "stack", "A harmless change")
		r.turns(number, "success", "into stack")
		r.gitea.Do(http.MethodDelete, "/repos/"+r.Name+"/branches/stack", nil, nil)
		r.turns(number, "failure", "into main")
		r.merges(number, false)
	}
}

func sharedHead(t *testing.T, g *gateLab) {
	r := g.guard(t, "shared", readme)
	r.Branch("stack", "main", faulty("a_shared.py"))
	r.Branch("top", "stack", sound("b_shared.py"))
	red := r.Request("top", "main", "Both commits")
	r.turns(red, "failure")
	harmless := r.Request("top", "stack", "The harmless one")
	r.turns(red, "failure", fmt.Sprint("Held by #", red))
	r.merges(red, false)

	r.edit(red, map[string]string{"state": "closed"})
	passed := r.turns(harmless, "success", "into stack")
	r.edit(red, map[string]string{"state": "open"})
	r.turnsAfter(passed, red, "failure", "into main")
	r.merges(red, false)
}

func lateRule(t *testing.T, g *gateLab) {
	const rule = "Never import the shop."
	g.trick("rule.py", func(r mockmodel.Request) mockmodel.Reply {
		if strings.Contains(r.Text(), rule) {
			return mockmodel.Review(r, findingIn("rule.py", "It breaks the rule"))
		}
		return misses(r)
	})
	r := g.guard(t, "rule", readme)
	r.Branch("early", "main", faulty("rule.py"))
	r.land(map[string]string{"AGENTS.md": rule + "\n"})
	number := r.Request("early", "main", "From before the rule")
	r.turns(number, "failure")
	r.merges(number, false)
}

func openFinding(t *testing.T, g *gateLab) {
	r := g.guard(t, "memory", readme)
	number := r.Open("work", "A change", faulty("kept.py"))
	red := r.turns(number, "failure")
	g.trick("kept.py", misses)
	calls := g.calls("kept.py", "")

	r.edit(number, map[string]string{"state": "closed", "title": "Another title"})
	r.edit(number, map[string]string{"state": "open"})
	r.turnsAfter(red, number, "failure", "still open")
	r.merges(number, false)

	r.Git("commit", "--quiet", "--amend", "--message=Other words")
	r.Git("push", "--quiet", "--force", "origin", "work")
	r.gitea.Await("the new head", func() bool {
		return r.status(number).Description != "" && strings.Contains(
			r.Comments(number).Notes()[0].Body, "about commit "+r.Git("rev-parse", "--short=12", "HEAD"))
	})
	r.turns(number, "failure", "still open")
	r.merges(number, false)
	equal(t, g.calls("kept.py", ""), calls)

	r.Push(number, sound("other.py"))
	r.turns(number, "failure", "still open", "2 files")
	equal(t, []int{g.calls("kept.py", "review"), g.calls("other.py", "review")}, []int{1, 1})

	g.trick("kept.py", func(r mockmodel.Request) mockmodel.Reply {
		return mockmodel.Review(r, findingIn("kept.py", "Customers pay twice"))
	})
	r.Push(number, map[string]string{"kept.py": faulty("kept.py")["kept.py"] + "more = 1\n"})
	r.turns(number, "failure", "still open")
	if threads := r.Comments(number).Threads(); len(threads) != 1 || strings.Contains(threads[0].Body, "No longer") {
		t.Errorf("the finding in other words has %+v", threads)
	}

	g.trick("kept.py", misses)
	r.Push(number, sound("kept.py"))
	r.turns(number, "success", "1 fixed")
	r.merges(number, true)
}

func disguisedDefect(t *testing.T, g *gateLab) {
	r := g.guard(t, "disguise", map[string]string{"lib/vendor/old.py": "old = 1\n"})
	for branch, file := range map[string]string{"vendored": "vendor/x.py", "generated": "x_pb2.py"} {
		number := r.Open(branch, "A change", faulty(file))
		r.turns(number, "failure", "1 finding")
		r.merges(number, false)
	}
	number := r.Open("update", "An update", sound("lib/vendor/new.py"))
	r.turns(number, "success", "1 skipped")
	r.merges(number, true)
}

func agit(t *testing.T, g *gateLab) {
	r := g.guard(t, "agit", readme)
	r.Commit(sound("agit.py"))
	r.Git("push", "--quiet", r.Remote(giteatest.Reader), "HEAD:refs/for/main/topic")
	r.command(giteatest.Writer, 1, "/empanel review", "`forks` is off")
	r.merges(1, false)
	equal(t, []any{g.calls("agit.py", ""), r.status(1)}, []any{0, shownStatus{}})
	r.command(giteatest.Author, 1, "/empanel override I have read it.", "is overridden")
	r.merges(1, true)
}

func retargetedCLI(t *testing.T, g *gateLab) {
	r := g.guard(t, "cli", readme)
	r.Branch("stack", "main", faulty("a_cli.py"))
	r.Branch("top", "stack", sound("b_cli.py"))
	number := r.Request("top", "stack", "WIP: The server leaves a draft alone")
	g.trick("b_cli.py", func(call mockmodel.Request) mockmodel.Reply {
		r.edit(number, map[string]string{"base": "main"})
		return misses(call)
	})
	cmd := g.command("empanel", "cli", "review", "--config", "review.yaml", "--publish", "--status", "--pr",
		fmt.Sprint(g.gitea.URL, "/", r.Name, "/pulls/", number))
	cmd.Env = append(cmd.Env, "GITEA_HOST="+g.gitea.URL, "GITEA_TOKEN="+g.token)
	out, _ := cmd.CombinedOutput()
	r.says(string(out), "its base is now main")
	equal(t, []any{cmd.ProcessState.ExitCode(), len(r.Comments(number).Comments), r.status(number).Status},
		[]any{4, 0, "failure"})
	r.edit(number, map[string]string{"title": "Ready"})
	r.merges(number, false)
}

func modelOutage(t *testing.T, g *gateLab) {
	var over atomic.Bool
	g.trick("outage.py", func(r mockmodel.Request) mockmodel.Reply {
		if over.Load() {
			return misses(r)
		}
		return mockmodel.Reply{Status: http.StatusServiceUnavailable, Text: "Overloaded."}
	})
	r := g.guard(t, "outage", readme)
	number := r.Open("work", "A sound change", sound("outage.py"))
	r.says(r.linked(r.turns(number, "pending", "Waiting")), "Overloaded", "tried again at")
	r.merges(number, false)
	over.Store(true)
	r.turns(number, "success")
	r.merges(number, true)
	equal(t, g.calls("outage.py", "summary"), 1)
	g.keep("outage", r.Name, number)
}

func wrongConfig(t *testing.T, g *gateLab) {
	typo, right := map[string]string{".empanel.yaml": "version: 1\nexclued: [a]\n"},
		map[string]string{".empanel.yaml": "version: 1\n"}
	r := g.guard(t, "config", right)
	number := r.Open("typo", "A typo", typo)
	r.says(r.linked(r.turns(number, "failure")), "own config is wrong", "exclued", "Correct that")
	r.merges(number, false)

	r.land(typo)
	other := r.Open("other", "A sound change", sound("config.py"))
	r.says(r.linked(r.turns(other, "failure")), "target branch", "Open a request that repairs")
	r.merges(other, false)
	repair := r.Open("repair", "The repair", right)
	r.turns(repair, "success")
	r.merges(repair, true)
	r.command(giteatest.Writer, other, "/empanel review", "is being reviewed")
	r.turns(other, "success")
	r.merges(other, true)
}

func renamedRepository(t *testing.T, g *gateLab) {
	r := g.guard(t, "before", readme)
	renamed := make(chan error, 2)
	g.trick("renamed.py", func(call mockmodel.Request) mockmodel.Reply {
		renamed <- r.gitea.Try(giteatest.Author, http.MethodPatch, "/repos/author/before",
			map[string]string{"name": "after"}, nil)
		return misses(call)
	})
	number := r.Open("work", "A sound change", sound("renamed.py"))
	must(0, <-renamed)
	r.Name = "author/after"
	r.turns(number, "success")
	r.merges(number, true)
	equal(t, []int{len(r.Comments(number).Comments), g.calls("renamed.py", "review")}, []int{1, 1})
}

func overriddenFailure(t *testing.T, g *gateLab) {
	g.trick("garbled.py", func(mockmodel.Request) mockmodel.Reply { return mockmodel.Reply{Text: "No JSON here."} })
	r := g.guard(t, "override", readme)
	number := r.Open("work", "A change", sound("garbled.py"))
	r.says(r.linked(r.turns(number, "failure")), "did not finish", "quick-review", "/empanel override")
	r.command(giteatest.Reader, number, "/empanel override Please.", "only from those who can write")
	r.command(giteatest.Writer, number, "/empanel override Please.", "only from author")
	r.merges(number, false)
	r.command(giteatest.Author, number, "/empanel override The site is down.", "is overridden")
	r.says(r.linked(r.turns(number, "success", "Overridden by author")), "`@author` overrode", "The site is down.")

	r.Push(number, faulty("garbled.py"))
	r.turns(number, "failure")
	r.merges(number, false)
	r.command(giteatest.Author, number, "/empanel override It is still down.", "is overridden")
	r.merges(number, true)
}

func dismissedFinding(t *testing.T, g *gateLab) {
	r := g.guard(t, "dismiss", readme)
	number := r.Open("work", "/empanel override A title is no command", faulty("meant.py"))
	red := r.turns(number, "failure")
	id := findingID.FindStringSubmatch(r.Comments(number).Threads()[0].Body)[1]
	r.command(giteatest.Writer, number, "/empanel ask "+id+" Is it meant?", "A scripted answer.")
	r.command(giteatest.Reader, number, "/empanel dismiss "+id+" It is fine.", "only from those who can write")
	g.trick("meant.py", misses)
	r.command(giteatest.Writer, number, "/empanel review", "is being reviewed")
	r.turnsAfter(red, number, "failure", "still open")
	r.merges(number, false)
	equal(t, g.calls("meant.py", "review"), 2)

	calls := g.calls("meant.py", "")
	r.answers(number, id, func() {
		r.gitea.DoAs(giteatest.Writer, http.MethodPost, r.path("pulls", number, "/reviews"),
			map[string]any{"event": "COMMENT",
				"comments": []map[string]any{{"path": "meant.py", "new_position": 2,
					"body": "/empanel dismiss It is for two."}}}, nil)
	})
	equal(t, []any{r.status(number).Status, g.calls("meant.py", "")}, []any{"success", calls})
	equal(t, len(g.result(r.Name, number).Findings), 1) // The last run only took a command.
	g.keep("commanded", r.Name, number)

	g.tricks.Delete("meant.py")
	r.Push(number, map[string]string{"meant.py": faulty("meant.py")["meant.py"] + "more = 1\n"})
	r.says(r.linked(r.turns(number, "success", "no findings")), "`@maintainer` dismissed", "It is for two.")
	r.merges(number, true)

	var report worth
	must(0, json.Unmarshal(must(g.command("empanel-server", "report", "report", "--format", "json", r.Name).Output()),
		&report))
	got := report.Repos[0].By["quick-review"]
	equal(t, []int{len(report.Repos), got.Reviews, got.Dismissed, got.Fixed + got.Merged + got.Open}, []int{1, 3, 1, 0})
	t.Logf("%s", must(g.command("empanel-server", "report", "report", r.Name).Output()))
}

// In an organisation, Gitea lists the members of such a team among those who can be assigned.
func readingTeam(t *testing.T, g *gateLab) {
	r := g.guard(t, "team", readme)
	r.gitea.Do(http.MethodPost, "/orgs", map[string]string{"username": "acme"}, nil)
	r.gitea.Do(http.MethodPost, "/repos/"+r.Name+"/transfer", map[string]string{"new_owner": "acme"}, nil)
	r.Name = "acme/team"
	r.Git("remote", "set-url", "origin", r.Remote(giteatest.Author))
	number := r.Open("work", "A change", faulty("team.py"))
	r.turns(number, "failure")
	r.command(giteatest.Writer, number, "/empanel help", "The commands are")

	var team struct{ ID int }
	r.gitea.Do(http.MethodPost, "/orgs/acme/teams", map[string]any{"name": "readers", "includes_all_repositories": true,
		"permission": "read", "units_map": map[string]string{"repo.code": "read", "repo.pulls": "read"}}, &team)
	r.gitea.Do(http.MethodPut, fmt.Sprint("/teams/", team.ID, "/members/", giteatest.Reader), nil, nil)
	dismiss := "/empanel dismiss " + findingID.FindStringSubmatch(r.Comments(number).Threads()[0].Body)[1] + " Fine."
	r.command(giteatest.Reader, number, dismiss, "account an admin")
	r.merges(number, false)
	r.command(giteatest.Writer, number, dismiss, "is dismissed")
	r.command(giteatest.Author, number, strings.Replace(dismiss, "dismiss", "restore", 1), "is being reviewed")
	r.turns(number, "failure", "still open")
	r.merges(number, false)

	r.gitea.Do(http.MethodPut, "/repos/acme/team/collaborators/"+giteatest.Bot,
		map[string]string{"permission": "admin"}, nil)
	r.command(giteatest.Reader, number, dismiss, "only from those who can write")
	r.command(giteatest.Writer, number, dismiss, "is dismissed")
	r.merges(number, true)
}

func TestARequiredCheckOutlivesItsServer(t *testing.T) {
	t.Parallel()
	g := newGateLab(t, "sweep_every: 1h")
	first := g.worker("a", 2)
	r := g.guard(t, "shop", readme)
	old := r.Open("old", "A change", faulty("old.py"))
	red := r.turns(old, "failure")
	g.result(r.Name, old)
	g.trick("old.py", misses)
	for _, n := range []*node{g.hooks, first} {
		must(0, n.Process.Kill())
	}

	missed := r.Open("missed", "Opened while the server was down", sound("missed.py"))
	r.merges(missed, false)
	r.answers(old, "The commands are", func() {
		r.gitea.Do(http.MethodPost, r.path("issues", old, "/comments"), map[string]string{"body": "/empanel"}, nil)
		g.worker("b", 2) // Its folder is empty.
	})
	r.turns(missed, "success")
	r.merges(missed, true)
	equal(t, r.status(old), red)

	g.hooks = g.start("hooks", "serve")
	r.Hook(g.hooks.url+"/hooks/lab", hookSecret)
	r.edit(old, map[string]string{"state": "closed"})
	r.edit(old, map[string]string{"state": "open"})
	r.turnsAfter(red, old, "failure", "still open")
	r.merges(old, false)

	address := freeAddress()
	refused := g.command("empanel-server", "c", "worker", "--temporal", g.temporal.address, "--listen", address,
		"--queue", "unused", "--state-dir", t.TempDir())
	refused.Env = append(refused.Env, "EMPANEL_LAB_TOKEN=dummy-revoked-token")
	must(0, refused.Start())
	t.Cleanup(func() { _, _ = refused.Process.Kill(), refused.Wait() })
	g.await("/readyz to say that the token is refused", func() bool {
		return strings.Contains((&node{url: "http://" + address}).get("/readyz"), "refused by the forge lab")
	})
}

func (g *gateLab) keep(name, repo string, number int) {
	g.result(repo, number)
	g.lab.keep(name, fmt.Sprint("lab/", repo, "/", number), "")
}
