//go:build forges

package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/cmd/internal/giteatest"
)

func TestPublishOnGitea(t *testing.T) {
	s := giteatest.Start(t)
	repo := s.Create("shop", map[string]string{"pay.py": payBefore})
	checkout := forgetest.NewRepo(t)
	checkout.Git("remote", "add", "origin", s.URL+"/"+repo.Name+".git")
	p := newPublisher(t, checkout.Dir, s.Token, "GITEA_TOKEN="+s.Token)
	number := repo.Open("charge", "Charge by the order",
		map[string]string{"pay.py": payBuggy, "naïve name.txt": "text\n"})
	pr := fmt.Sprint("--publish --status --fail-on high --pr ", number)
	p.review(2, pr, "GITEA_HOST="+s.URL)
	p.env = append(p.env, "GITEA_HOST="+s.URL)

	// want gives for each thread its line and its first words, in order of line.
	expect := func(number int, summary string, want ...string) {
		t.Helper()
		state := repo.Comments(number)
		var got []string
		for _, c := range state.Threads() {
			got = append(got, fmt.Sprintf("%s:%d %.18s", c.Path, c.New, strings.Split(c.Body, "\n")[2]))
		}
		slices.Sort(got)
		notes := slices.DeleteFunc(state.Notes(), func(c forgetest.Comment) bool { return c.Author != giteatest.Bot })
		if !slices.Equal(got, want) || len(notes) != 1 || !strings.Contains(notes[0].Body, summary) {
			t.Fatalf("threads %q, want %q; one summary with %q is wanted: %v", got, want, summary, notes)
		}
	}
	status := func(commit, want string) {
		t.Helper()
		var got struct{ State string }
		if s.Do(http.MethodGet, "/repos/"+repo.Name+"/commits/"+commit+"/status", nil, &got); got.State != want {
			t.Fatalf("the status is %q, want %s", got.State, want)
		}
	}
	p.review(1, pr, "2 posted")
	p.review(1, pr, "0 posted, 2 already there")
	expect(number, "2 findings", "pay.py:4 **HIGH: The order ", "pay.py:5 **HIGH: Division b")
	status("charge", "failure")

	repo.Push(number, map[string]string{"pay.py": strings.Replace(payBuggy, "    charge(total)  # again\n", "", 1)})
	p.review(1, pr, "0 posted, 1 already there, 0 in the summary only, 1 closed")
	expect(number, "1 finding", "pay.py:4 **No longer found ", "pay.py:5 **HIGH: Division b")

	head := repo.Push(number, map[string]string{"pay.py": payBefore + "# Done.\n"})
	p.review(0, pr, "1 closed")
	expect(number, "no findings", "pay.py:4 **No longer found ", "pay.py:5 **No longer found ")
	status(head, "success")
	if reviews := repo.Comments(number).Reviews; reviews != 1 {
		t.Errorf("%d reviews were posted", reviews)
	}

	// A person's draft under the token's account is not submitted for them.
	number = repo.Open("draft", "Charge again", map[string]string{"pay.py": payBuggy})
	reviews := fmt.Sprintf("/repos/%s/pulls/%d/reviews", repo.Name, number)
	var draft struct {
		ID    int
		State string
	}
	s.DoAs(giteatest.Bot, http.MethodPost, reviews, map[string]any{"body": "Draft",
		"comments": []map[string]any{{"path": "pay.py", "new_position": 3, "body": "Not ready."}}}, &draft)
	page := fmt.Sprintf("--publish --pr %s/%s/pulls/%d", s.URL, repo.Name, number)
	p.review(0, page, "2 in the summary only", "pending review")
	s.DoAs(giteatest.Bot, http.MethodGet, fmt.Sprint(reviews, "/", draft.ID), nil, &draft)
	if draft.State != "PENDING" {
		t.Errorf("the draft is now %s", draft.State)
	}

	// What a broken post of ours left pending is replaced.
	s.DoAs(giteatest.Bot, http.MethodDelete, fmt.Sprint(reviews, "/", draft.ID), nil, nil)
	s.DoAs(giteatest.Bot, http.MethodPost, reviews,
		map[string]any{"body": "Draft", "comments": []map[string]any{{"path": "pay.py",
			"new_position": 4, "body": repo.Comments(1).Threads()[0].Body}}}, nil)
	p.review(0, page, "2 posted")
	expect(number, "2 findings", "pay.py:4 **HIGH: The order ", "pay.py:5 **HIGH: Division b")
}
