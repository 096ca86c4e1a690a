//go:build cluster && unix

package main

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/cmd/internal/giteatest"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// defect is the line that the scripted reviewer finds.
const defect = "total = price * 2"

func faulty(name string) map[string]string {
	return map[string]string{name: "import shop\n" + defect + "\n"}
}

func sound(name string) map[string]string { return map[string]string{name: "import shop\n"} }

// gateLab is a cluster whose Gitea requires the status on main. Each test has a repository of its own, and files whose
// names no other has: the scripted model goes by those.
type gateLab struct {
	*lab
	gitea *giteatest.Server
	model *mockmodel.Server
	// tricks maps a file's name to a function that answers its review calls in place of the usual script.
	tricks sync.Map
}

func newGateLab(t *testing.T, forge string) *gateLab {
	g := &gateLab{gitea: giteatest.Start(t)}
	g.model = mockmodel.Start(t, g.script)
	g.lab = newLab(t, fmt.Sprintf("{kind: gitea, api: %s, repos: [author/*, acme/*], %s}", g.gitea.API, forge),
		g.gitea.Token, g.model.URL, "extends: quick")
	return g
}

func findingIn(path, title string) sdk.Finding {
	return sdk.Finding{Path: path, Line: 2, Evidence: defect, Title: title, Body: "Scripted.", Severity: sdk.High,
		Confidence: 90}
}

var shownDefect = regexp.MustCompile(`(?m)^ *2\+ ` + regexp.QuoteMeta(defect))

func (g *gateLab) script(r mockmodel.Request) mockmodel.Reply {
	switch shown := shownDefect.MatchString(r.Text()); r.Task.Kind {
	case "recheck":
		return mockmodel.Verdicts(r, func(mockmodel.Candidate) map[string]any {
			return map[string]any{"fixed": !shown}
		})
	case "validate":
		_, task, _ := strings.Cut(r.Text(), `"earlier":[{"id":"`)
		return mockmodel.Verdicts(r, func(mockmodel.Candidate) map[string]any {
			return map[string]any{"confidence": 90, "duplicate_of": task[:min(len(task), 12)]}
		})
	case "review":
		if trick, ok := g.tricks.Load(r.Task.Files[0]); ok {
			return trick.(func(mockmodel.Request) mockmodel.Reply)(r)
		} else if shown {
			return mockmodel.Review(r, findingIn(r.Task.Files[0], "The price is doubled"))
		}
	}
	return mockmodel.Agree(r)
}

func (g *gateLab) trick(file string, answer func(mockmodel.Request) mockmodel.Reply) {
	g.tricks.Store(file, answer)
}

// calls counts those that were shown the file.
func (g *gateLab) calls(file, kind string) int {
	return len(slices.DeleteFunc(g.model.Requests(kind, ""), func(r mockmodel.Request) bool {
		return !slices.Contains(r.Task.Files, file)
	}))
}

// guarded is a repository whose main takes only what has passed.
type guarded struct {
	*giteatest.Repo
	t     *testing.T
	gitea *giteatest.Server
}

func (g *gateLab) guard(t *testing.T, name string, files map[string]string, events ...string) *guarded {
	r := &guarded{t: t, gitea: g.gitea.In(t)}
	r.Repo = r.gitea.Create(name, files)
	r.Hook(g.hooks.url+"/hooks/lab", hookSecret, events...)
	r.gitea.Do(http.MethodPost, "/repos/"+r.Name+"/branch_protections", map[string]any{"rule_name": "main",
		"enable_status_check": true, "status_check_contexts": []string{"empanel"}, "enable_push": true}, nil)
	return r
}

func (r *guarded) path(kind string, number int, more string) string {
	return fmt.Sprintf("/repos/%s/%s/%d%s", r.Name, kind, number, more)
}

type shownStatus struct {
	ID                  int
	Status, Description string
	Link                string `json:"target_url"`
}

func (r *guarded) status(number int) shownStatus {
	var pull struct{ Head struct{ SHA string } }
	r.gitea.Do(http.MethodGet, r.path("pulls", number, ""), nil, &pull)
	var combined struct{ Statuses []shownStatus }
	r.gitea.Do(http.MethodGet, "/repos/"+r.Name+"/commits/"+pull.Head.SHA+"/status", nil, &combined)
	return append(combined.Statuses, shownStatus{})[0]
}

// turns waits up to a minute for a status in the state whose description has the words.
func (r *guarded) turns(number int, state string, words ...string) (s shownStatus) {
	r.t.Helper()
	return r.turnsAfter(shownStatus{}, number, state, words...)
}

func (r *guarded) turnsAfter(before shownStatus, number int, state string, words ...string) (s shownStatus) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		s = r.status(number)
		lacks := func(word string) bool { return !strings.Contains(s.Description, word) }
		if s.Status == state && s != before && !slices.ContainsFunc(words, lacks) {
			return s
		}
	}
	r.t.Fatalf("after a minute the status of #%d is %+v, and not %s %q\n%+v", number, s, state, words,
		r.Comments(number))
	return s
}

// merges tries the merge as one who can write, and fails the test unless Gitea does as wanted.
func (r *guarded) merges(number int, want bool) {
	r.t.Helper()
	var err error
	r.gitea.Await("Gitea to check the request for conflicts", func() bool {
		err = r.gitea.Try(giteatest.Writer, http.MethodPost, r.path("pulls", number, "/merge"),
			map[string]any{"Do": "merge"}, nil)
		return err == nil || !strings.Contains(err.Error(), "try again later")
	})
	if (err == nil) != want || err != nil && !strings.Contains(err.Error(), "status checks") {
		r.t.Fatalf("the merge of #%d gave %v, with the status %+v", number, err, r.status(number))
	}
}

func (r *guarded) edit(number int, fields map[string]string) {
	r.t.Helper()
	r.gitea.Do(http.MethodPatch, r.path("pulls", number, ""), fields, nil)
}

// command comments as the user, and waits for an answer with the words.
func (r *guarded) command(user string, number int, text, answer string) {
	r.t.Helper()
	r.answers(number, answer, func() {
		r.gitea.DoAs(user, http.MethodPost, r.path("issues", number, "/comments"), map[string]string{"body": text}, nil)
	})
}

func (r *guarded) answers(number int, answer string, give func()) {
	r.t.Helper()
	answers := func() (bodies []string) {
		for _, c := range r.Comments(number).Notes() {
			if c.Author == giteatest.Bot && !strings.Contains(c.Body, "empanel-record") {
				bodies = append(bodies, c.Body)
			}
		}
		return bodies
	}
	before := len(answers())
	give()
	r.gitea.Await("an answer", func() bool { return len(answers()) > before })
	if got := answers()[before]; !strings.Contains(got, answer) {
		r.t.Fatalf("the answer does not say %q:\n%s", answer, got)
	}
}

// linked returns the comment that a status links to.
func (r *guarded) linked(s shownStatus) string {
	r.t.Helper()
	var comment struct{ Body string }
	_, id, _ := strings.Cut(s.Link, "#issuecomment-")
	r.gitea.Do(http.MethodGet, "/repos/"+r.Name+"/issues/comments/"+id, nil, &comment)
	return comment.Body
}

func (r *guarded) says(text string, words ...string) {
	r.t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			r.t.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

// land pushes a commit straight to main, as the repository's owner may.
func (r *guarded) land(files map[string]string) {
	r.Git("switch", "--quiet", "main")
	r.Commit(files)
	r.Git("push", "--quiet", "origin", "main")
}
