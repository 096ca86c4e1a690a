package snapshot

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/empanel-dev/empanel/pipeline/internal/git"
)

// mirrorVersion is part of a mirror's name, so a new layout never meets an old mirror.
const mirrorVersion = "1"

var commitID = regexp.MustCompile(`^[0-9a-f]{40}([0-9a-f]{24})?$`)

// Remote is a repository on a server.
type Remote struct {
	URL string
	// Authorization, if set, is sent to URL as that header, and nowhere else.
	Authorization string
}

// Mirror is our own bare copy of some of a remote's commits, with all their history.
type Mirror struct {
	// Dir serves as Target.Dir, with commit ids as Base and Head.
	Dir  string
	lock *flock.Flock
}

// Fetch gives the remote's mirror in the state folder, once it holds the commits. Any number of
// goroutines and processes may fetch and read at once. Close the mirror after its snapshots.
func Fetch(ctx context.Context, stateDir string, remote Remote, commits ...string) (*Mirror, error) {
	format := "sha1"
	for _, id := range commits {
		if !commitID.MatchString(id) {
			return nil, fmt.Errorf("cannot fetch %q: it is not a full commit id", id)
		} else if len(id) == 64 {
			format = "sha256"
		}
	}
	mirrors, err := filepath.Abs(filepath.Join(stateDir, "mirrors"))
	if err == nil {
		err = os.MkdirAll(mirrors, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the state folder: %w; set EMPANEL_STATE_DIR to a writable folder", err)
	}
	dir := filepath.Join(mirrors, digest(mirrorVersion, format, remote.URL))
	m := &Mirror{dir, flock.New(dir + ".lock")}
	if _, err := m.lock.TryRLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	if err = ensure(m.lock, dir, []string{"refs/commits", "objects"}, map[string]string{
		"HEAD": bareHead, "config": bareConfig(format), "../.gitignore": "*\n",
	}); err == nil {
		err = m.fetch(ctx, remote, commits)
	}
	if err != nil {
		_ = m.Close()
		return nil, fmt.Errorf("cannot fetch from %s: %w", remote.URL, err)
	}
	return m, nil
}

// Fetched gives a mirror in the state folder that already holds the commit, or nil.
func Fetched(ctx context.Context, stateDir, commit string) *Mirror {
	entries, _ := os.ReadDir(filepath.Join(stateDir, "mirrors"))
	for _, entry := range entries {
		if !entry.IsDir() || !commitID.MatchString(commit) {
			continue
		}
		dir := filepath.Join(stateDir, "mirrors", entry.Name())
		m := &Mirror{dir, flock.New(dir + ".lock")}
		if held, _ := m.lock.TryRLockContext(ctx, 20*time.Millisecond); held && m.lacking([]string{commit}) == nil {
			return m
		}
		_ = m.Close()
	}
	return nil
}

// Close lets the mirror be pruned.
func (m *Mirror) Close() error { return m.lock.Close() }

// lacking returns a refspec for each commit that has no ref. Git writes the ref last, so a fetch
// that was killed is never taken for a whole one.
func (m *Mirror) lacking(commits []string) (refspecs []string) {
	for _, id := range commits {
		if _, err := os.Stat(filepath.Join(m.Dir, "refs", "commits", id)); err != nil {
			refspecs = append(refspecs, id+":refs/commits/"+id)
		}
	}
	return refspecs
}

func (m *Mirror) fetch(ctx context.Context, remote Remote, commits []string) error {
	if m.lacking(commits) == nil {
		return nil
	}
	turn := flock.New(filepath.Join(m.Dir, "fetching"))
	if _, err := turn.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return err
	}
	defer func() { _ = turn.Close() }()
	refspecs := m.lacking(commits)
	if refspecs == nil {
		return nil
	}
	for _, id := range commits {
		_ = os.Remove(filepath.Join(m.Dir, "refs", "commits", id+".lock")) // Left by a git that was killed.
	}

	// The user's config has the proxy, the certificates and, without a token, the login.
	g := git.User(m.Dir).WithFlags("--git-dir=" + m.Dir)
	g = g.WithConfig("protocol.version=2", "http.lowSpeedLimit=1", "http.lowSpeedTime=300")
	if remote.Authorization != "" {
		n, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
		for _, setting := range [][2]string{
			{"extraHeader", ""}, // Forgets the user's own, which would make two.
			{"extraHeader", "Authorization: " + remote.Authorization},
			{"followRedirects", "false"},
		} {
			g = g.WithEnv(fmt.Sprintf("GIT_CONFIG_KEY_%d=http.%s.%s", n, remote.URL, setting[0]),
				fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", n, setting[1]))
			n++
		}
		g = g.WithEnv(fmt.Sprint("GIT_CONFIG_COUNT=", n))
	}
	fetch := []string{"fetch", "--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-write-fetch-head"}
	_, err := g.Run(ctx, slices.Concat(fetch, []string{"--", remote.URL}, refspecs)...)
	if err == nil && m.lacking(commits) != nil {
		return fmt.Errorf("git kept not all of %s; is the remote itself a shallow clone?",
			strings.Join(commits, " and "))
	}
	return err
}
