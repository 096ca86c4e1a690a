package mine

import (
	"context"
	"fmt"
	"strconv"
	"strings"
)

// size is the paths that a commit changes, and its added and removed lines.
type size struct {
	paths []string
	lines int
}

// sizes measures any number of commits with one git process.
func (r repository) sizes(ctx context.Context, commits ...*commit) (map[string]size, error) {
	var input strings.Builder
	for _, c := range commits {
		input.WriteString(c.id + " " + c.base().id + "\n")
	}
	out, err := r.git(ctx, input.String(), "diff-tree", "--stdin", "-r", "-M", "--numstat", "-z")
	sizes, id := map[string]size{}, ""
	for fields := strings.Split(out, "\x00"); len(fields) > 0; fields = fields[1:] {
		stat := strings.SplitN(fields[0], "\t", 3)
		if len(stat) < 3 {
			id = fields[0]
			continue
		}
		if stat[2] == "" && len(fields) > 2 { // A rename's two paths follow.
			stat[2], fields = fields[2], fields[2:]
		}
		added, _ := strconv.Atoi(stat[0]) // A binary file has "-".
		removed, _ := strconv.Atoi(stat[1])
		sizes[id] = size{append(sizes[id].paths, stat[2]), sizes[id].lines + added + removed}
	}
	return sizes, err
}

// span is some lines of a file. If there are none, it is the gap after the line start.
type span struct{ start, count int }

func (s span) holds(line int) bool { return line >= s.start && line < s.start+s.count }

type hunk struct{ before, after span }

// file is one file of a diff. A path is "" on the side where it does not exist.
type file struct {
	oldPath, path string
	hunks         []hunk
	text          string
}

func (r repository) diff(ctx context.Context, c *commit, contextLines int) ([]file, error) {
	out, err := r.git(ctx, "", "diff-tree", "-r", "-M", "-p", fmt.Sprint("-U", contextLines), c.base().id, c.id)
	return parseDiff(out), err
}

// parseDiff leaves out the files with no changed line.
func parseDiff(diff string) (files []file) {
	for text := range strings.SplitSeq("\n"+diff, "\ndiff --git ") {
		f := file{text: "diff --git " + text + "\n"}
		for line := range strings.Lines(text) {
			switch fields := strings.SplitN(line, " ", 4); {
			case fields[0] == "@@" && len(fields) == 4:
				f.hunks = append(f.hunks, hunk{parseSpan(fields[1]), parseSpan(fields[2])})
			case fields[0] == "---" && f.hunks == nil:
				_, f.oldPath, _ = strings.Cut(unquote(strings.TrimPrefix(line[3:], " ")), "a/")
			case fields[0] == "+++" && f.hunks == nil:
				_, f.path, _ = strings.Cut(unquote(strings.TrimPrefix(line[3:], " ")), "b/")
			}
		}
		if f.hunks != nil {
			files = append(files, f)
		}
	}
	return files
}

func parseSpan(text string) span {
	start, count, counted := strings.Cut(strings.TrimLeft(text, "+-"), ",")
	s := span{count: 1}
	if s.start, _ = strconv.Atoi(start); counted {
		s.count, _ = strconv.Atoi(count)
	}
	return s
}

// unquote reads a path as git prints it.
func unquote(path string) string {
	path = strings.TrimRight(path, "\t\n")
	if plain, err := strconv.Unquote(path); err == nil && path[0] == '"' {
		return plain
	}
	return path
}
