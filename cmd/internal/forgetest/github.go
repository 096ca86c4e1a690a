package forgetest

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

type githubComment struct {
	Path, Body, Side string
	Line             int
	StartLine        int    `json:"start_line"`
	StartSide        string `json:"start_side"`
}

// github is an Enterprise Server, and the token is a workflow's.
func (s *Server) github(mux *http.ServeMux) {
	s.API, s.Me = s.URL+"/api/v3", "github-actions[bot]"
	const repo = "/api/v3/repos/" + Project
	state := &s.state
	show := func(c Comment) object {
		return c.times(object{"id": c.ID, "body": c.Body, "user": object{"login": c.Author},
			"in_reply_to_id": c.ReplyTo})
	}
	request := func(o Other) object {
		shown := object{
			"number": o.Number, "title": Title, "body": Description, "state": "open", "draft": o.Draft,
			"user": object{"login": "author"}, "updated_at": state.Updated, "merged_at": nil,
			"base": object{"sha": state.base, "ref": o.Target, "repo": object{"id": 1, "full_name": Project}},
			"head": object{"sha": o.Head, "ref": Branch, "label": "author:" + Branch,
				"repo": object{"id": map[bool]int{false: 1, true: 2}[state.Fork]}},
		}
		if o.Number == Number && state.Ended != "" {
			shown["state"], shown["merged_at"] = "closed", map[string]any{"merged": state.Updated}[state.Ended]
		}
		return shown
	}
	mux.HandleFunc("GET /api/v3/meta", always(200, object{}))
	mux.HandleFunc("GET /api/v3/user", always(403, refusal{notAccessible}))
	mux.HandleFunc("GET /api/v3/user/repos", always(403, refusal{notAccessible}))
	mux.HandleFunc("GET /api/v3/installation/repositories", always(200, object{"repositories": []object{
		{"full_name": Project, "open_issues_count": 1}, {"full_name": "acme/idle"}}}))
	mux.HandleFunc("GET "+repo+"/pulls/7", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, 200, request(state.own()))
	})
	mux.HandleFunc("GET "+repo+"/pulls", func(w http.ResponseWriter, r *http.Request) {
		page(w, r, state.requests(r), request)
	})
	mux.HandleFunc("GET "+repo+"/branches/main", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, 200, object{"commit": object{"sha": state.tip}})
	})
	mux.HandleFunc("GET "+repo+"/collaborators/{user}/permission", func(w http.ResponseWriter, r *http.Request) {
		rights := map[string]string{Writer: "write", s.Me: "write"}
		reply(w, 200, object{"permission": cmp.Or(rights[r.PathValue("user")], "read")})
	})
	mux.HandleFunc("GET "+repo+"/commits/{sha}/statuses", func(w http.ResponseWriter, r *http.Request) {
		found := state.statusesOf(r.PathValue("sha"))
		slices.Reverse(found)
		page(w, r, found, func(i int) object {
			st := state.Statuses[i]
			return object{"id": i + 1, "context": st.Name, "state": st.State, "description": st.Description,
				"target_url": st.Link, "created_at": state.Updated, "creator": object{"login": s.Me}}
		})
	})
	mux.Handle("POST "+repo+"/pulls/7/comments/{id}/replies",
		taking(func(r *http.Request, in githubComment) (int, any) {
			c := state.comment(r.PathValue("id"))
			if c == nil || c.Path == "" || c.ReplyTo != 0 {
				return 404, refusal{"Not Found"}
			}
			return 201, object{"id": state.Add(Comment{Author: s.Me, Body: in.Body, ReplyTo: c.ID})}
		}))
	mux.HandleFunc("GET "+repo+"/pulls/7/files", func(w http.ResponseWriter, r *http.Request) {
		page(w, r, state.files, func(f file) object { return object{"filename": f.path, "patch": f.patch} })
	})
	for kind, comments := range map[string]func(State) []Comment{"/pulls": State.Threads, "/issues": State.Notes} {
		mux.HandleFunc("GET "+repo+kind+"/7/comments", func(w http.ResponseWriter, r *http.Request) {
			page(w, r, comments(*state), show)
		})
	}
	mux.Handle("POST "+repo+"/issues/7/comments", taking(func(_ *http.Request, in githubComment) (int, any) {
		if tooLong(in.Body) {
			return 422, refusal{"Body is too long (maximum is 65536 characters)"}
		}
		return 201, object{"id": state.Add(Comment{Author: s.Me, Body: in.Body})}
	}))
	mux.Handle("PATCH "+repo+"/{kind}/comments/{id}", taking(func(r *http.Request, in githubComment) (int, any) {
		switch c := state.comment(r.PathValue("id")); {
		case c == nil || (c.Path != "") != (r.PathValue("kind") == "pulls"):
			return 404, refusal{"Not Found"}
		case tooLong(in.Body):
			return 422, refusal{"Body is too long (maximum is 65536 characters)"}
		default:
			c.Body = in.Body
			return 200, show(*c)
		}
	}))
	mux.Handle("POST "+repo+"/pulls/7/reviews", taking(s.githubReview))
	type status struct {
		Context, State, Description string
		Link                        string `json:"target_url"`
	}
	mux.Handle("POST "+repo+"/statuses/{sha}", taking(func(r *http.Request, in status) (int, any) {
		if !slices.Contains([]string{"error", "failure", "pending", "success"}, in.State) ||
			utf8.RuneCountInString(in.Description) > 140 ||
			strings.ContainsFunc(in.Description, func(r rune) bool { return r > 0xFFFF }) {
			return 422, refusal{"Validation Failed"}
		}
		state.Statuses = append(state.Statuses,
			Status{r.PathValue("sha"), in.Context, in.State, in.Description, in.Link, ""})
		return 201, object{}
	}))
	mux.Handle("POST /api/graphql", taking(s.graphQL))
}

func tooLong(body string) bool { return utf8.RuneCountInString(body) > 65536 }

// githubReview takes a stale commit, and refuses the whole review for one bad comment.
func (s *Server) githubReview(_ *http.Request, in struct {
	Commit      string `json:"commit_id"`
	Event, Body string
	Comments    []githubComment
}) (int, any) {
	problem := ""
	switch {
	case s.state.PendingReview:
		problem = "User can only have one pending review per pull request"
	case in.Event != "COMMENT" || in.Body == "" || len(in.Commit) != 40:
		problem = "The event, body or commit is wrong"
	}
	for _, c := range in.Comments {
		rows := s.state.file(c.Path).rows()
		has := func(side string, line int) bool {
			at := func(r row) bool { return side == "RIGHT" && r.new == line || side == "LEFT" && r.old == line }
			return line > 0 && slices.ContainsFunc(rows, at)
		}
		if !has(c.Side, c.Line) || c.StartLine != 0 && (c.StartLine >= c.Line || !has(c.StartSide, c.StartLine)) ||
			tooLong(c.Body) {
			problem = "Line could not be resolved"
		}
	}
	if problem != "" {
		return 422, object{"message": "Unprocessable Entity", "errors": []string{problem}}
	}
	s.state.Reviews++
	for _, c := range in.Comments {
		posted := Comment{Author: s.Me, Body: c.Body, Path: c.Path, New: c.Line, Start: c.StartLine}
		if c.Side == "LEFT" {
			posted.Old, posted.New = c.Line, 0
		}
		s.state.Add(posted)
	}
	return 200, object{}
}

// graphQL fails with status 200, as the real one does.
func (s *Server) graphQL(_ *http.Request, in struct {
	Query     string
	Variables struct{ ID, After string }
}) (int, any) {
	name, resolver := "resolveReviewThread", s.Me
	if strings.Contains(in.Query, "un"+name) {
		name, resolver = "un"+name, ""
	}
	switch {
	case strings.Contains(in.Query, "viewer {"):
		return 200, object{"data": object{"viewer": object{"login": s.Me}}}
	case strings.Contains(in.Query, "reviewThreads(first: 100"):
		threads, nodes := s.state.Threads(), []object{}
		from, _ := strconv.Atoi(in.Variables.After)
		for _, c := range threads[from:min(from+100, len(threads))] {
			id := strconv.Itoa(c.ID)
			nodes = append(nodes, object{"id": "T" + id, "isResolved": c.Resolver != "",
				"resolvedBy": object{"login": c.Resolver},
				"comments":   object{"nodes": []object{{"fullDatabaseId": id}}}})
		}
		return 200, object{"data": object{"repository": object{"pullRequest": object{"reviewThreads": object{
			"nodes":    nodes,
			"pageInfo": object{"hasNextPage": from+100 < len(threads), "endCursor": strconv.Itoa(from + 100)},
		}}}}}
	case s.state.CannotResolve || s.state.ReadOnly:
		forbidden := object{"type": "FORBIDDEN", "message": notAccessible}
		return 200, object{"data": object{name: nil}, "errors": []object{forbidden}}
	default:
		s.state.comment(strings.TrimPrefix(in.Variables.ID, "T")).Resolver = resolver
		return 200, object{"data": object{name: object{"thread": object{"id": in.Variables.ID}}}}
	}
}
