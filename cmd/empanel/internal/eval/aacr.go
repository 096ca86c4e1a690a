package eval

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// pullRequest is one record of AACR-Bench's positive_samples.json.
type pullRequest struct {
	URL      string `json:"githubPrUrl"`
	Base     string `json:"source_commit"`
	Head     string `json:"target_commit"`
	Comments []struct {
		Note, Path, Side string
		From             int `json:"from_line"`
		To               int `json:"to_line"`
	}
}

var pullURL = regexp.MustCompile(`(?i)github\.com/([\w-]+)/(\.?[\w-][\w.-]*)/pull/(\d+)`)

func parseAACR(data []byte, clones string) (cases []Case, err error) {
	var pulls []pullRequest
	if err := json.Unmarshal(data, &pulls); err != nil || len(pulls) == 0 {
		return nil, errors.Join(errors.New("a .json file must be AACR-Bench's list of pull requests; "+
			"write a case of your own in YAML, or name a file of JSON Lines .jsonl"), err)
	}
	if clones == "" {
		return nil, errors.New("AACR-Bench's cases need their repositories; " +
			"clone them into one folder and name it with --clones")
	}
	for i, pull := range pulls {
		url := pullURL.FindStringSubmatch(pull.URL)
		if url == nil || pull.Base == "" || pull.Head == "" || pull.Comments == nil {
			return nil, fmt.Errorf("record %d needs githubPrUrl, source_commit, target_commit and comments", i+1)
		}
		c := Case{
			Name: fmt.Sprintf("%s-%s-%.7s", url[2], url[3], pull.Head), Base: pull.Base, Head: pull.Head,
			Repository: cloneOf(clones, url[1], url[2]), Expected: []Defect{}, pull: url[3],
		}
		for _, comment := range pull.Comments {
			// Some ranges run backwards, and a null end is the other end.
			from, to := cmp.Or(comment.From, comment.To), cmp.Or(comment.To, comment.From)
			place := Place{Path: comment.Path, Line: min(from, to), EndLine: max(from, to)}
			d := Defect{Place: place, Title: strings.TrimSpace(comment.Note)}
			if strings.EqualFold(comment.Side, "left") {
				d.Side = "old"
			}
			c.Expected = append(c.Expected, d)
		}
		cases = append(cases, c)
	}
	return cases, nil
}

// cloneOf returns where the folder of clones has, or should have, the repository.
func cloneOf(clones, owner, name string) string {
	nested, flat := filepath.Join(clones, owner, name), filepath.Join(clones, name)
	if _, err := os.Stat(nested); err != nil && isRepository(flat) {
		return flat
	}
	return nested
}

// isRepository does not ask git, which would answer for a repository above the folder.
func isRepository(dir string) bool {
	_, worktree := os.Stat(filepath.Join(dir, ".git"))
	_, bare := os.Stat(filepath.Join(dir, "HEAD"))
	return worktree == nil || bare == nil
}
