package mine

import (
	"slices"
	"strings"
)

// The ways in which a fix names its cause.
const (
	linkFixes      = "fixes"
	linkRegression = "regression"
	linkIntroduced = "introduced"
	linkRevert     = "revert"
)

// ref is how a message names a commit: by the start of its id, by its pull request, or by its subject.
type ref struct {
	id, pull, subject string
	// project is the repository's name, if the pull request was given with one.
	project string
}

// link is a message's claim that a commit caused a defect. Its refs are names for that one commit.
type link struct {
	kind string
	refs []ref
}

// word is a word of a message, in lower case and without its punctuation.
type word struct {
	text string
	ref  ref
	// comma and stop say that it ends a clause or a sentence, and lineEnd that it ends a line.
	comma, stop, lineEnd bool
}

func (w word) is(texts ...string) bool { return slices.Contains(texts, w.text) }

func (w word) isRef() bool { return w.ref != ref{} }

// words splits a message. Patterns would take seconds on a long history.
func words(message string) (all []word) {
	for line := range strings.Lines(strings.ToLower(message)) {
		before := len(all)
		for field := range strings.FieldsSeq(line) {
			bare := strings.TrimRight(field, ")]>\"'`*")
			w := word{text: strings.TrimLeft(strings.TrimRight(bare, ")]>\"'`*.,;:!?"), "([<\"'`*")}
			w.comma, w.stop = strings.HasSuffix(bare, ","), strings.TrimRight(bare, ".;!?") != bare
			if w.ref = parseRef(w.text); len(all) > 0 && all[len(all)-1].is("pr") && only(w.text, digits) {
				w.ref = ref{pull: w.text}
			}
			all = append(all, w)
		}
		if n := len(all); n > 0 {
			all[n-1].lineEnd, all[n-1].stop = true, all[n-1].stop || n == before
		}
	}
	return all
}

const digits, hexDigits = "0123456789", "0123456789abcdef"

func only(text, set string) bool { return text != "" && strings.TrimLeft(text, set) == "" }

func leading(text, set string) string { return text[:len(text)-len(strings.TrimLeft(text, set))] }

func parseRef(text string) ref {
	const shortestID = 7
	if !strings.ContainsAny(text, "/#!@") {
		if len(text) >= shortestID && only(text, hexDigits) {
			return ref{id: text}
		}
		return ref{}
	}
	// An id needs no project, since another repository's is not in this one.
	for _, mark := range []string{"/commit/", "/commits/", "@"} {
		_, rest, _ := strings.Cut(text, mark)
		if id := leading(rest, hexDigits); len(id) >= shortestID {
			return ref{id: id}
		}
	}
	for _, mark := range []string{"/pull/", "/pulls/", "/-/merge_requests/", "#", "!"} {
		project, rest, _ := strings.Cut(text, mark)
		number := leading(rest, digits)
		if number == "" || len(mark) == 1 && number != rest {
			continue
		}
		if project == "pr" {
			project = ""
		}
		return ref{pull: number, project: project[strings.LastIndex(project, "/")+1:]}
	}
	return ref{}
}

// phrase returns the kind of link that starts at the first word, and how many words say so.
func phrase(w []word) (kind string, length int) {
	then := func(texts ...string) bool { return len(w) > 1 && !w[0].stop && w[1].is(texts...) }
	switch w[0].text {
	case "fixes", "fix", "fixing":
		return linkFixes, 1
	case "revert", "reverts", "reverting":
		return linkRevert, 1
	case "regressed-by", "broken-by":
		return linkRegression, 1
	case "introduced-by", "introduced-in", "caused-by":
		return linkIntroduced, 1
	case "regression", "regressions", "regressed", "broken", "broke":
		if then("in", "from", "since", "by", "with", "of", "after") {
			return linkRegression, 2
		}
		if then("introduced", "caused") {
			return linkRegression, 2
		}
		if len(w) > 1 && w[1].isRef() && w[1].ref.id != "" {
			return linkRegression, 1
		}
	case "introduced", "caused":
		if then("by", "in", "with", "via") {
			return linkIntroduced, 2
		}
	case "bug":
		if then("in", "from") {
			return linkIntroduced, 2
		}
	}
	return "", 0
}

// firstRef finds the ref that a phrase leads to, or returns -1. A pull request must follow at once,
// since a number further on is mostly an issue. An id may come later in the clause, as in "caused
// by a doubled line in ID".
func firstRef(kind string, w []word) int {
	const reach = 8
	direct := true
	for i, next := range w[:min(len(w), reach)] {
		switch {
		case next.isRef() && kind == linkFixes:
			if next.ref.id == "" {
				return -1 // "Fixes #123" names an issue.
			}
			return i
		case next.isRef() && (direct || next.ref.id != "" && w[i-1].is("in", "from", "by", "of", "commit")):
			return i
		case next.isRef(), next.stop, next.comma, next.is("fixed", "fix", "fixes", "see", "because", "as"):
			return -1
		case kind == linkFixes && !next.is("commit", "up"):
			return -1
		}
		direct = direct && next.is("commit", "commits", "pr", "prs", "mr", "pull", "merge", "request", "the",
			"change", "changes", "part", "parts", "most", "of", "in", "from", "by", "with", "up")
	}
	return -1
}

// links returns the causes that a message names. Its words are given too.
func links(message string, w []word) (found []link) {
	for i := 0; i < len(w); i++ {
		kind, length := phrase(w[i:])
		if kind == "" || w[i+length-1].stop {
			continue
		}
		at := firstRef(kind, w[i+length:])
		if at < 0 {
			continue
		}
		for i += length + at; ; {
			l := link{kind: kind, refs: []ref{w[i].ref}}
			follows := func(n int) bool { return i+n < len(w) && !w[i+n-1].stop && w[i+n].isRef() }
			// "ID (#123)" is one commit under two names.
			if follows(1) && !w[i].comma && !w[i].lineEnd && (w[i].ref.id == "") != (w[i+1].ref.id == "") {
				i++
				l.refs = append(l.refs, w[i].ref)
			}
			found = append(found, l)
			step := 0
			if follows(1) && w[i].comma {
				step = 1
			} else if follows(2) && !w[i].stop && w[i+1].is("and") {
				step = 2
			}
			if step == 0 || kind == linkFixes && w[i+step].ref.id == "" {
				break
			}
			i += step
		}
	}
	// A squashed revert often keeps nothing but git's subject line.
	isRevert := func(l link) bool { return l.kind == linkRevert }
	if quoted, ok := strings.CutPrefix(subject(message), `Revert "`); ok && !slices.ContainsFunc(found, isRevert) {
		if end := strings.LastIndex(quoted, `"`); end > 0 {
			found = append(found, link{linkRevert, []ref{{subject: quoted[:end]}}})
		}
	}
	return found
}

func subject(message string) string {
	first, _, _ := strings.Cut(message, "\n")
	return strings.TrimSpace(first)
}

// pullOf returns the number of the pull request that a commit landed, or "".
func pullOf(message string, merge bool) string {
	title := subject(message)
	if rest, ok := strings.CutPrefix(title, "Merge pull request #"); ok && merge {
		return leading(rest, digits)
	}
	if at := strings.LastIndex(title, "(#"); at >= 0 {
		number, rest, closed := strings.Cut(title[at+2:], ")")
		// Gitea's merges go on with "from BRANCH".
		if closed && only(number, digits) && (rest == "" || merge && strings.HasPrefix(rest, " from ")) {
			return number
		}
	}
	if _, rest, ok := strings.Cut(message, "\nSee merge request "); ok {
		return parseRef(subject(rest)).pull
	}
	return ""
}
