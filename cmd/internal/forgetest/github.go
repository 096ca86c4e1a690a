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
	show := func(c Comment) object { return object{"id": c.ID, "body": c.Body, "user": object{"login": c.Author}} }
	mux.HandleFunc("GET /api/v3/meta", always(200, object{}))
	mux.HandleFunc("GET /api/v3/user", always(403, refusal{notAccessible}))
	mux.HandleFunc("GET "+repo+"/pulls/7", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, 200, object{
			"title": Title, "body": Description, "state": "open", "user": object{"login": "author"},
			"base": object{"sha": state.base, "ref": cmp.Or(state.Target, "main"), "repo": object{"id": 1}},
			"head": object{"sha": state.head, "repo": object{"id": map[bool]int{false: 1, true: 2}[state.Fork]}},
		})
	})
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
		state.Add(Comment{Author: s.Me, Body: in.Body})
		return 201, object{}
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
	type status struct{ Context, State, Description string }
	mux.Handle("POST "+repo+"/statuses/{sha}", taking(func(r *http.Request, in status) (int, any) {
		if !slices.Contains([]string{"error", "failure", "pending", "success"}, in.State) ||
			utf8.RuneCountInString(in.Description) > 140 ||
			strings.ContainsFunc(in.Description, func(r rune) bool { return r > 0xFFFF }) {
			return 422, refusal{"Validation Failed"}
		}
		state.Statuses = append(state.Statuses, Status{r.PathValue("sha"), in.Context, in.State, in.Description})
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
