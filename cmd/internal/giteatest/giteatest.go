//go:build unix

// Package giteatest starts a real Gitea on loopback for a test, and seeds it. The program is the
// one that `.ci/tools gitea` installs below $EMPANEL_TOOLS.
package giteatest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
)

// The users. Author owns the repositories, Bot and Writer may write to them, and Reader may read them.
const (
	Author         = "author"
	Bot            = "review-bot"
	Writer, Reader = forgetest.Writer, forgetest.Reader

	password = "dummy-password-1"
	nobody   = 65534
)

const config = `WORK_PATH = %[1]s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[2]d
ROOT_URL = http://127.0.0.1:%[2]d/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
`

// Server is a running Gitea.
type Server struct {
	// URL has no path. Token is Bot's.
	URL, API, Token string

	t      testing.TB
	tokens map[string]string
}

// Start runs Gitea until the test ends. It may send webhooks to loopback, and nowhere else.
func Start(t testing.TB) *Server {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("cannot start Gitea, which `make test-forges` installs: %v", err)
		}
	}
	// Gitea refuses root, and nobody can enter neither root's home nor t.TempDir.
	home, err := os.MkdirTemp("", "gitea")
	check(err)
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	program := filepath.Join(home, "gitea")
	check(exec.Command("cp", filepath.Join(os.Getenv("EMPANEL_TOOLS"), "gitea", "bin", "gitea"), program).Run())
	check(os.Chmod(program, 0o755))

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	port := listener.Addr().(*net.TCPAddr).Port
	check(listener.Close())
	ini := filepath.Join(home, "app.ini")
	check(os.WriteFile(ini, fmt.Appendf(nil, config, home, port), 0o600))
	attributes := &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		check(os.Chown(home, nobody, nobody))
		check(os.Chown(ini, nobody, nobody))
	}
	gitea := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, append([]string{"--config", ini}, args...)...)
		cmd.Dir, cmd.SysProcAttr = home, attributes
		cmd.Env = []string{"HOME=" + home, "USER=gitea", "PATH=" + os.Getenv("PATH")}
		return cmd
	}
	run := func(args ...string) string {
		t.Helper()
		out, err := gitea(args...).CombinedOutput()
		if err != nil {
			t.Fatalf("gitea %s: %v\n%s", args[0], err, out)
		}
		return string(out)
	}
	run("migrate")
	for _, name := range []string{Author, Bot, Writer, Reader} {
		run("admin", "user", "create", "--username", name, "--password", password, "--email", name+"@example.invalid",
			"--must-change-password=false")
	}

	var log bytes.Buffer
	web := gitea("web")
	web.Stdout, web.Stderr, web.WaitDelay = &log, &log, time.Second
	check(web.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-web.Process.Pid, syscall.SIGKILL)
		if _ = web.Wait(); t.Failed() {
			t.Logf("Gitea's log:\n%s", &log)
		}
	})
	s := &Server{t: t, URL: fmt.Sprint("http://127.0.0.1:", port)}
	s.API = s.URL + "/api/v1"
	s.Await("Gitea to start", func() bool { return s.call("", "", http.MethodGet, "/version", nil, nil) == nil })
	token := func(user string, scopes ...string) string {
		var token struct{ SHA1 string }
		check(s.call(user, password, http.MethodPost, "/users/"+user+"/tokens",
			map[string]any{"name": "test", "scopes": scopes}, &token))
		return token.SHA1
	}
	s.Token = token(Bot, "write:repository", "write:issue", "read:user")
	s.tokens = map[string]string{Bot: s.Token}
	for _, user := range []string{Author, Writer, Reader} {
		s.tokens[user] = token(user, "all")
	}
	return s
}

// Await polls until done, for up to a minute.
func (s *Server) Await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("waited a minute for %s", what)
		}
	}
}

// Do calls the API as Author, with a path below it. Either of in and out may be nil.
func (s *Server) Do(method, path string, in, out any) {
	s.t.Helper()
	s.DoAs(Author, method, path, in, out)
}

// DoAs is Do for any user.
func (s *Server) DoAs(user, method, path string, in, out any) {
	s.t.Helper()
	if err := s.Try(user, method, path, in, out); err != nil {
		s.t.Fatal(err)
	}
}

// Try is DoAs for a call that Gitea may refuse.
func (s *Server) Try(user, method, path string, in, out any) error {
	return s.call(user, s.tokens[user], method, path, in, out)
}

// In returns the server for use in another test.
func (s *Server) In(t testing.TB) *Server {
	other := *s
	other.t = t
	return &other
}

func (s *Server) call(user, secret, method, path string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, s.API+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if user != "" {
		request.SetBasicAuth(user, secret)
	}
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return err
	} else if response.StatusCode >= 300 {
		return fmt.Errorf("%s %s: %s %s", method, path, response.Status, body)
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(body, out)
}

// Repo is a private repository, and Author's checkout of it.
type Repo struct {
	*forgetest.Repo
	// Name is owner/name.
	Name string
	s    *Server
}

// Create makes a repository with the files on main.
func (s *Server) Create(name string, files map[string]string) *Repo {
	s.t.Helper()
	r := &Repo{forgetest.NewRepo(s.t), Author + "/" + name, s}
	s.Do(http.MethodPost, "/user/repos", map[string]any{"name": name, "private": true, "default_branch": "main"}, nil)
	for user, right := range map[string]string{Bot: "write", Writer: "write", Reader: "read"} {
		s.Do(http.MethodPut, "/repos/"+r.Name+"/collaborators/"+user, map[string]any{"permission": right}, nil)
	}
	r.Git("remote", "add", "origin", r.Remote(Author))
	r.Commit(files)
	r.Git("push", "--quiet", "origin", "main")
	s.Await("Gitea to know of the push", func() bool {
		var repo struct{ Empty bool }
		s.Do(http.MethodGet, "/repos/"+r.Name, nil, &repo)
		return !repo.Empty
	})
	return r
}

// Remote is the address by which the user pushes.
func (r *Repo) Remote(user string) string {
	return strings.Replace(r.s.URL, "//", "//"+user+":"+r.s.tokens[user]+"@", 1) + "/" + r.Name + ".git"
}

// Hook sends the repository's pull request events, which take in comments, and any others to an address on loopback.
func (r *Repo) Hook(address, secret string, others ...string) {
	r.s.t.Helper()
	r.s.Do(http.MethodPost, "/repos/"+r.Name+"/hooks", map[string]any{
		"type": "gitea", "active": true, "events": append(others, "pull_request"),
		"config": map[string]string{"url": address, "content_type": "json", "secret": secret},
	}, nil)
}

// Open pushes a new branch with one commit over main, opens a pull request, and returns its number.
func (r *Repo) Open(branch, title string, files map[string]string) int {
	r.s.t.Helper()
	r.Branch(branch, "main", files)
	return r.Request(branch, "main", title)
}

// Branch pushes a new branch with one commit over another, and returns the commit's id.
func (r *Repo) Branch(name, over string, files map[string]string) string {
	r.s.t.Helper()
	r.Git("switch", "--quiet", "--create", name, over)
	head := r.Commit(files)
	r.Git("push", "--quiet", "origin", name)
	return head
}

// Request opens a pull request for a branch that was pushed, and returns its number.
func (r *Repo) Request(branch, target, title string) int {
	r.s.t.Helper()
	var pull struct{ Number int }
	var err error
	r.s.Await("Gitea to know of the push", func() bool {
		err = r.s.Try(Author, http.MethodPost, "/repos/"+r.Name+"/pulls",
			map[string]any{"base": target, "head": branch, "title": title}, &pull)
		return err == nil || !strings.Contains(err.Error(), "404 Not Found")
	})
	if err != nil {
		r.s.t.Fatal(err)
	}
	return pull.Number
}

// Push adds a commit to a pull request, waits until Gitea has moved the request to it, and returns its id.
func (r *Repo) Push(number int, files map[string]string) string {
	r.s.t.Helper()
	var pull struct{ Head struct{ Ref string } }
	r.s.Do(http.MethodGet, fmt.Sprintf("/repos/%s/pulls/%d", r.Name, number), nil, &pull)
	r.Git("switch", "--quiet", pull.Head.Ref)
	head := r.Commit(files)
	r.Git("push", "--quiet", "origin", pull.Head.Ref)
	r.s.Await("the request to move", func() bool {
		return strings.HasPrefix(r.Git("ls-remote", "origin", fmt.Sprintf("refs/pull/%d/head", number)), head)
	})
	return head
}

// Comments returns what is on a pull request, its notes first.
func (r *Repo) Comments(number int) (state forgetest.State) {
	r.s.t.Helper()
	add := func(path string) {
		var comments []struct {
			Body, Path string
			User       struct{ Login string }
			New        int `json:"position"`
			Old        int `json:"original_position"`
		}
		r.s.Do(http.MethodGet, path, nil, &comments)
		for _, c := range comments {
			state.Add(forgetest.Comment{Author: c.User.Login, Body: c.Body, Path: c.Path, New: c.New, Old: c.Old})
		}
	}
	add(fmt.Sprintf("/repos/%s/issues/%d/comments", r.Name, number))
	var reviews []struct{ ID int }
	path := fmt.Sprintf("/repos/%s/pulls/%d/reviews", r.Name, number)
	r.s.Do(http.MethodGet, path+"?limit=50", nil, &reviews)
	for _, review := range reviews {
		add(fmt.Sprintf("%s/%d/comments", path, review.ID))
	}
	state.Reviews = len(reviews)
	return state
}
