// Package forgetest serves stand-ins for GitHub and GitLab on loopback. They hold one private
// repository with one request, and enforce the rules that those services document.
//
// The tests of pipeline/forge that need a stand-in are here too, as that package cannot import this one.
package forgetest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// What every stand-in holds. Token has no well-known shape, so only its value can mask it.
const (
	Project     = "acme/shop"
	Number      = 7
	Token       = "dummy-forge-token-1"
	Branch      = "SHOP-12-charge-once"
	Title       = "Charge by the order"
	Description = "Each order is now charged once."
)

// Comment is one on a line, or with no Path one on the request as a whole.
type Comment struct {
	ID           int
	Author, Body string
	Path         string
	// Old and New are the line's numbers, as they were sent. Start is that of a range's first line.
	Old, New, Start int
	// Resolver is who resolved it, or "".
	Resolver string
	// ReplyTo is the first comment of its thread. Age is how long ago it was written, and is 0 for just now.
	ReplyTo int
	Age     time.Duration
	Edited  bool

	created time.Time
}

// times gives the comment's dates as both forges name them.
func (c Comment) times(into object) object {
	into["created_at"], into["updated_at"] = c.created, c.created
	if c.Edited {
		into["updated_at"] = c.created.Add(time.Minute)
	}
	return into
}

// Status is a commit status. Pipeline is GitLab's pipeline_id or, with none, its ref.
type Status struct{ Commit, Name, State, Description, Link, Pipeline string }

// Other is another open request, of which only a list knows.
type Other struct {
	Number       int
	Head, Target string
	Draft        bool
}

// Writer and Reader are users with those rights in the repository.
const Writer, Reader = "maintainer", "passer-by"

// State is what a stand-in remembers, and how it behaves.
type State struct {
	Comments []Comment
	Statuses []Status
	// Reviews counts GitHub's, and Commands holds the quick actions that GitLab ran.
	Reviews  int
	Commands []string

	// Target, if set, replaces main as the name of the target branch.
	Target string

	Others []Other
	// Updated is the time of the request's last push, and Ended is "closed" or "merged" once it is.
	Updated time.Time
	Ended   string
	// Pipeline is the id of GitLab's pipeline for the head, if it has one.
	Pipeline int

	Fork, ReadOnly, CannotResolve, NoGit bool
	// PendingReview is a person's draft, which makes GitHub refuse every new review.
	PendingReview bool
	// Intercept, if set, gets each request to the API first. It may call serve.
	Intercept func(w http.ResponseWriter, r *http.Request, serve http.Handler)

	// The request knows only the base at its last push, and not the tip of main.
	base, tip, head string
	files           []file
}

type file struct{ path, oldPath, patch string }

// Server is a running stand-in.
type Server struct {
	// URL has no path. Me is the login of the token's user.
	URL, API, Me string
	repo         *Repo
	mu           sync.Mutex
	state        State
}

// Start serves the kind, "github" or "gitlab", with the files on main. The request is empty until Push.
func Start(t testing.TB, kind string, files map[string]string) *Server {
	s := &Server{repo: NewRepo(t)}
	s.state.base = s.repo.Commit(files)
	s.state.tip, s.state.head = s.state.base, s.state.base
	s.repo.Git("switch", "--quiet", "--detach")
	api, mux := http.NewServeMux(), http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.URL = server.URL
	if kind == "github" {
		s.github(api)
	} else {
		s.gitlab(api)
	}
	serve := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch _, route := api.Handler(r); {
		case route != "" && r.Header.Get("Authorization") != "Bearer "+Token:
			reply(w, http.StatusUnauthorized, refusal{"Bad credentials"})
		case s.state.ReadOnly && r.Method != http.MethodGet && r.URL.Path != "/api/graphql":
			reply(w, http.StatusForbidden, refusal{notAccessible})
		default:
			api.ServeHTTP(w, r)
		}
	})
	mux.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		if intercept := s.State().Intercept; intercept != nil {
			intercept(w, r, serve)
		} else {
			serve(w, r)
		}
	})
	git, err := exec.LookPath("git")
	if err != nil {
		t.Fatal(err)
	}
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Root: "/" + Project + ".git",
		Env: []string{"GIT_PROJECT_ROOT=" + s.repo.Dir + "/.git", "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1",
			"GIT_CONFIG_GLOBAL=" + os.DevNull}}
	mux.HandleFunc(backend.Root+"/", func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != Token {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if s.State().NoGit {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		backend.ServeHTTP(w, r)
	})
	return s
}

// Clone makes a checkout of main whose origin is the stand-in, with more flags for git clone.
func (s *Server) Clone(t testing.TB, flags ...string) *Repo {
	clone := &Repo{t.TempDir(), t}
	clone.Git(append([]string{"clone", "--quiet", "--branch=main", "file://" + s.repo.Dir, "."}, flags...)...)
	clone.Git("remote", "set-url", "origin", s.URL+"/"+Project+".git")
	return clone
}

// Push adds a commit to the request and returns its id. As for a fork's, no branch holds it.
func (s *Server) Push(files map[string]string) string {
	head := s.repo.Commit(files)
	s.repo.Git("update-ref", "refs/pull/7/head", head)
	var changed []file
	for section := range strings.SplitSeq("\n"+s.repo.Git("diff", "--find-renames", "main", head), "\ndiff --git a/") {
		names, _, _ := strings.Cut(section, "\n")
		if old, path, ok := strings.Cut(names, " b/"); ok {
			f := file{path: path, oldPath: old}
			if _, hunks, ok := strings.Cut(section, "\n@@"); ok {
				f.patch = "@@" + hunks
			}
			changed = append(changed, f)
		}
	}
	s.Set(func(state *State) { state.head, state.files, state.Updated = head, changed, now() })
	return head
}

// Advance adds a commit to main.
func (s *Server) Advance(files map[string]string) string {
	s.repo.Git("switch", "--quiet", "main")
	tip := s.repo.Commit(files)
	s.repo.Git("switch", "--quiet", "--detach", s.State().head)
	s.Set(func(state *State) { state.tip = tip })
	return tip
}

func now() time.Time { return time.Now().Truncate(time.Second) }

// Say posts a comment on the request, and returns its id.
func (s *Server) Say(c Comment) (id int) {
	s.Set(func(state *State) { id = state.Add(c) })
	return id
}

// requests returns those that a list asks for, this one first.
func (s *State) requests(r *http.Request) []Other {
	if s.Ended != "" && r.FormValue("state") != "all" {
		return s.Others
	}
	return append([]Other{s.own()}, s.Others...)
}

func (s *State) own() Other {
	return Other{Number: Number, Head: s.head, Target: cmp.Or(s.Target, "main")}
}

// statusesOf returns the indexes of a commit's statuses.
func (s *State) statusesOf(commit string) (found []int) {
	for i, status := range s.Statuses {
		if status.Commit == commit {
			found = append(found, i)
		}
	}
	return found
}

// State returns a copy.
func (s *Server) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.state
	state.Comments = slices.Clone(state.Comments)
	return state
}

// Set changes the state.
func (s *Server) Set(change func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
}

// Add posts a comment.
func (s *State) Add(c Comment) (id int) {
	if c.ID, c.created = len(s.Comments)+1, now().Add(-c.Age); c.ReplyTo != 0 {
		c.Path = s.Comments[c.ReplyTo-1].Path
	}
	s.Comments = append(s.Comments, c)
	return c.ID
}

// States returns those of the statuses, with spaces between.
func (s State) States() string {
	var states []string
	for _, status := range s.Statuses {
		states = append(states, status.State)
	}
	return strings.Join(states, " ")
}

// Threads returns the comments on lines.
func (s State) Threads() []Comment {
	return slices.DeleteFunc(slices.Clone(s.Comments), func(c Comment) bool { return c.Path == "" })
}

// Notes returns the other comments.
func (s State) Notes() []Comment {
	return slices.DeleteFunc(slices.Clone(s.Comments), func(c Comment) bool { return c.Path != "" })
}

func (s *State) comment(id string) *Comment {
	if n, _ := strconv.Atoi(id); n >= 1 && n <= len(s.Comments) {
		return &s.Comments[n-1]
	}
	return nil
}

// row is a line of a patch. Side by side with the product's own reading, this is a second opinion.
type row struct{ old, new int }

func (f file) rows() (rows []row) {
	var at row
	for line := range strings.Lines(f.patch) {
		switch line[0] {
		case '@':
			fields := strings.Fields(line)
			at.old, _ = strconv.Atoi(strings.Split(fields[1][1:], ",")[0])
			at.new, _ = strconv.Atoi(strings.Split(fields[2][1:], ",")[0])
		case '+':
			rows, at.new = append(rows, row{0, at.new}), at.new+1
		case '-':
			rows, at.old = append(rows, row{at.old, 0}), at.old+1
		case ' ':
			rows, at = append(rows, at), row{at.old + 1, at.new + 1}
		}
	}
	return rows
}

func (s *State) file(path string) file {
	if at := slices.IndexFunc(s.files, func(f file) bool { return f.path == path }); at >= 0 {
		return s.files[at]
	}
	return file{}
}

const notAccessible = "Resource not accessible by integration"

type object = map[string]any

func reply(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
}

type refusal struct {
	Message string `json:"message"`
}

func always(status int, value any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { reply(w, status, value) }
}

// taking makes a handler that is given the request's JSON, and returns the status and the answer.
func taking[T any](handle func(*http.Request, T) (int, any)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in T
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			reply(w, http.StatusBadRequest, refusal{err.Error()})
			return
		}
		status, answer := handle(r, in)
		reply(w, status, answer)
	}
}

func page[T any](w http.ResponseWriter, r *http.Request, items []T, show func(T) object) {
	size, _ := strconv.Atoi(r.FormValue("per_page"))
	n, _ := strconv.Atoi(r.FormValue("page"))
	size, n = min(max(size, 20), 100), max(n, 1)
	if n*size < len(items) {
		query := r.URL.Query()
		query.Set("page", strconv.Itoa(n+1))
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, r.Host, r.URL.EscapedPath(), query.Encode()))
	}
	shown := []object{}
	for _, item := range items[min((n-1)*size, len(items)):min(n*size, len(items))] {
		shown = append(shown, show(item))
	}
	reply(w, http.StatusOK, shown)
}
