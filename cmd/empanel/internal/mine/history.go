package mine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// repository is a clone, bare or not.
type repository struct {
	dir string
	// names are what its remotes and its folder call it, the best first.
	names   []string
	shallow bool
}

func open(ctx context.Context, dir string) (r repository, err error) {
	if r.dir, err = snapshot.TopLevel(ctx, dir); err != nil {
		return r, err
	}
	if r.dir == "" {
		if r.dir, err = snapshot.Git(ctx, dir, true, nil, "rev-parse", "--absolute-git-dir"); err != nil {
			return r, err
		}
	}
	r.dir = filepath.Clean(r.dir)
	shallow, err := r.git(ctx, "", "rev-parse", "--is-shallow-repository")
	r.shallow = shallow == "true"
	remotes, _ := r.git(ctx, "", "config", "--get-regexp", `^remote\..*\.url$`) // It fails if there is none.
	for _, place := range append(strings.Split(remotes, "\n"), filepath.ToSlash(r.dir)) {
		place, _, _ = strings.Cut(place, "?")
		place = strings.TrimRight(strings.TrimSuffix(strings.TrimRight(place, "/"), ".git"), "/")
		if name := place[strings.LastIndexAny(place, `/:\ `)+1:]; name != "" {
			r.names = append(r.names, strings.ToLower(name))
		}
	}
	r.names = append(r.names, "repository")
	return r, err
}

func (r repository) git(ctx context.Context, input string, args ...string) (string, error) {
	return snapshot.Git(ctx, r.dir, true, []byte(input), args...)
}

type commit struct {
	id, message string
	date        time.Time
	parents     []*commit
	// order is lower for a commit than for any of its ancestors.
	order int
	// landing is the commit of the main line that brought it in, which may be itself.
	landing *commit
	// named says that another commit's message mentions it, in whatever words.
	named bool
	// blames says that its own message names a cause.
	blames bool
}

func (c *commit) short() string { return c.id[:10] }

// base is what the commit is a change to. For a merge, that makes the change all that it brought in.
func (c *commit) base() *commit { return c.parents[0] }

// reaches reports whether target is c or one of its ancestors.
func (c *commit) reaches(target *commit) bool {
	seen := map[*commit]bool{}
	for queue := []*commit{c}; len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; next == target {
			return true
		} else if next.order < target.order && !seen[next] {
			seen[next], queue = true, append(queue, next.parents...)
		}
	}
	return false
}

// history is all the commits of a branch, children before their parents.
type history struct {
	commits []*commit
	names   []string
	byID    []*commit
	// byName holds the commits by their pull request and by their subject.
	byName map[ref][]*commit
}

func (r repository) history(ctx context.Context, head string) (*history, error) {
	id, err := r.git(ctx, "", "rev-parse", "--quiet", "--verify", "--end-of-options", head+"^{commit}")
	if err != nil && head == "HEAD" {
		return nil, errors.New("this branch has no commits yet; name one that has with --head")
	} else if err != nil {
		return nil, fmt.Errorf("--head %q is not a commit; check the name, or fetch it", head)
	}
	log, err := r.git(ctx, "", "rev-list", "--date-order", "--encoding=UTF-8", "--format=%ct %P%n%B%x00", id, "--")
	if err != nil {
		return nil, err
	}
	return parseHistory(log, r.names), nil
}

func parseHistory(log string, names []string) *history {
	h := &history{names: names, byName: map[ref][]*commit{}}
	known := map[string]*commit{}
	get := func(id string) *commit {
		if known[id] == nil {
			known[id] = &commit{id: id}
		}
		return known[id]
	}
	for entry := range strings.SplitSeq(log, "\x00") {
		lines := strings.SplitN(strings.TrimLeft(entry, "\n"), "\n", 3)
		if len(lines) < 3 {
			continue
		}
		c := get(strings.TrimPrefix(lines[0], "commit "))
		date, parents, _ := strings.Cut(lines[1], " ")
		seconds, _ := strconv.ParseInt(date, 10, 64)
		c.date, c.message, c.order = time.Unix(seconds, 0).UTC(), strings.TrimPrefix(lines[2], "\uFEFF"), len(h.commits)
		for id := range strings.FieldsSeq(parents) {
			c.parents = append(c.parents, get(id))
		}
		for _, name := range []ref{{pull: pullOf(c.message, len(c.parents) > 1)}, {subject: subject(c.message)}} {
			if name != (ref{}) {
				h.byName[name] = append(h.byName[name], c)
			}
		}
		h.commits = append(h.commits, c)
	}
	h.byID = slices.SortedFunc(slices.Values(h.commits), func(a, b *commit) int { return strings.Compare(a.id, b.id) })
	h.land()
	return h
}

// land gives each commit the oldest commit of the main line that holds it.
func (h *history) land() {
	mainLine := slices.Clone(h.commits[:min(1, len(h.commits))])
	for i := 0; i < len(mainLine) && len(mainLine[i].parents) > 0; i++ {
		mainLine = append(mainLine, mainLine[i].base())
	}
	for _, landing := range slices.Backward(mainLine) {
		for queue := []*commit{landing}; len(queue) > 0; queue = queue[1:] {
			if c := queue[0]; c.landing == nil {
				c.landing, queue = landing, append(queue, c.parents...)
			}
		}
	}
}

// find returns every commit that the ref fits.
func (h *history) find(r ref) []*commit {
	if r.id == "" {
		if r.project != "" && !slices.Contains(h.names, r.project) {
			return nil
		}
		r.project = ""
		return h.byName[r]
	}
	compare := func(c *commit, id string) int { return strings.Compare(c.id, id) }
	from, _ := slices.BinarySearchFunc(h.byID, r.id, compare)
	to := from
	for to < len(h.byID) && strings.HasPrefix(h.byID[to].id, r.id) {
		to++
	}
	return h.byID[from:to]
}

// resolve returns the one commit before the fix that the link names, or else why there is none.
// Both are empty if the fix names only itself, as a squashed commit's subject does.
func (h *history) resolve(l link, fix *commit) (cause *commit, why string) {
	why = whyUnknown
	for _, r := range l.refs {
		all := h.find(r)
		earlier := slices.DeleteFunc(slices.Clone(all), func(c *commit) bool { return !fix.base().reaches(c) })
		switch {
		case len(earlier) == 1:
			return earlier[0], ""
		case len(earlier) > 1:
			why = whyAmbiguous
		case slices.Contains(all, fix), slices.Contains(all, fix.landing):
			why = ""
		case len(all) > 0:
			why = whyNotEarlier
		}
	}
	return nil, why
}

// suspect is a commit that is named as a cause, with the fixes that name it, oldest first.
type suspect struct {
	cause *commit
	fixes []fix
}

type fix struct {
	*commit
	link  string
	place place
	// hasTest says that it changes a test.
	hasTest bool
}

// suspects reads every message. It returns the causes made since a time, newest first, and marks
// each commit that is named. A link that leads nowhere is given to lost.
func (h *history) suspects(since time.Time, lost func(c *commit, why string)) (all []suspect) {
	fixes := map[*commit][]fix{}
	for _, c := range slices.Backward(h.commits) {
		if len(c.parents) == 0 || c.date.Before(since) {
			continue
		}
		w := words(c.message)
		for _, mention := range w {
			for _, other := range h.find(mention.ref) {
				other.named = other.named || other != c && other.landing != c && other != c.landing
			}
		}
		problem := ""
		for _, l := range links(c.message, w) {
			cause, why := h.resolve(l, c)
			if cause == nil {
				problem = cmp.Or(problem, why)
				continue
			}
			cause.named, c.blames = true, true
			if !slices.ContainsFunc(fixes[cause], func(f fix) bool { return f.commit == c }) {
				fixes[cause] = append(fixes[cause], fix{commit: c, link: l.kind})
			}
		}
		if problem != "" && !c.blames {
			lost(c, problem)
		}
	}
	// A pull request and a commit in it that are mended together are one defect. The commit is the nearer cause.
	for c, own := range fixes {
		if c.landing != c && fixes[c.landing] != nil {
			fixes[c.landing] = slices.DeleteFunc(fixes[c.landing], func(f fix) bool {
				return slices.ContainsFunc(own, func(other fix) bool { return other.landing == f.landing })
			})
		}
	}
	for _, c := range h.commits {
		if len(fixes[c]) > 0 && !c.date.Before(since) {
			all = append(all, suspect{c, fixes[c]})
		}
	}
	return all
}
