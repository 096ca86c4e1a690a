package forgetest

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Stricter than GitLab, which spares code blocks.
var quickAction = regexp.MustCompile(`(?im)^/(close|merge|approve|label|assign)\b.*`)

type gitlabNote struct {
	Body     string
	Resolved bool
	Position struct {
		Type    string `json:"position_type"`
		Base    string `json:"base_sha"`
		Start   string `json:"start_sha"`
		Head    string `json:"head_sha"`
		OldPath string `json:"old_path"`
		NewPath string `json:"new_path"`
		Old     int    `json:"old_line"`
		New     int    `json:"new_line"`
	}
}

func (s *Server) gitlab(mux *http.ServeMux) {
	s.API, s.Me = s.URL+"/api/v4", "review-bot"
	const project = "/api/v4/projects/acme%2Fshop"
	const request = project + "/merge_requests/7"
	state := &s.state
	run := func(body string) string {
		state.Commands = append(state.Commands, quickAction.FindAllString(strings.ReplaceAll(body, "\r", ""), -1)...)
		return strings.TrimSpace(body)
	}
	mux.HandleFunc("GET /api/v4/version", always(200, object{}))
	mux.HandleFunc("GET /api/v4/user", always(200, object{"username": s.Me}))
	mux.HandleFunc("GET "+request, func(w http.ResponseWriter, _ *http.Request) {
		reply(w, 200, object{
			"title": Title, "description": Description, "state": "opened", "sha": state.head,
			"target_project_id": 1, "source_project_id": map[bool]int{false: 1, true: 2}[state.Fork],
			"target_branch": cmp.Or(state.Target, "main"), "author": object{"username": "author"},
			"diff_refs": object{"base_sha": state.base, "start_sha": state.base, "head_sha": state.head},
		})
	})
	mux.HandleFunc("GET "+request+"/diffs", func(w http.ResponseWriter, r *http.Request) {
		page(w, r, state.files, func(f file) object {
			return object{"old_path": f.oldPath, "new_path": f.path, "diff": f.patch + "\n"}
		})
	})
	mux.HandleFunc("GET "+request+"/discussions", func(w http.ResponseWriter, r *http.Request) {
		page(w, r, state.Comments, func(c Comment) object {
			return object{"id": strconv.Itoa(c.ID), "notes": []object{{
				"id": c.ID, "body": c.Body, "author": object{"username": c.Author}, "resolved": c.Resolver != "",
				"resolved_by": object{"username": c.Resolver},
			}}}
		})
	})
	mux.Handle("POST "+request+"/notes", taking(func(_ *http.Request, in gitlabNote) (int, any) {
		state.Add(Comment{Author: s.Me, Body: run(in.Body)})
		return 201, object{}
	}))
	mux.Handle("POST "+request+"/discussions", taking(func(_ *http.Request, in gitlabNote) (int, any) {
		p, f := in.Position, state.file(in.Position.NewPath)
		if p.Type != "text" || p.Base != state.base || p.Start != state.base || p.Head != state.head ||
			f.oldPath != p.OldPath || !slices.Contains(f.rows(), row{p.Old, p.New}) {
			return 400, refusal{`400 Bad request - Note {:line_code=>["can't be blank", "must be a valid line code"]}`}
		}
		state.Add(Comment{Author: s.Me, Body: run(in.Body), Path: p.NewPath, Old: p.Old, New: p.New})
		return 201, object{}
	}))
	mux.Handle("PUT "+request+"/{kind}/{id}", taking(func(r *http.Request, in gitlabNote) (int, any) {
		switch c := state.comment(r.PathValue("id")); {
		case c == nil:
			return 404, refusal{"404 Not found"}
		case r.PathValue("kind") == "notes" && c.Author == s.Me:
			c.Body = run(in.Body)
			return 200, object{}
		case r.PathValue("kind") == "discussions" && !state.CannotResolve:
			c.Resolver = map[bool]string{true: s.Me}[in.Resolved]
			return 200, object{}
		default:
			return 403, refusal{"403 Forbidden"}
		}
	}))
	type status struct{ Name, State, Description string }
	mux.Handle("POST "+project+"/statuses/{sha}", taking(func(r *http.Request, in status) (int, any) {
		switch last := len(state.Statuses) - 1; {
		case !slices.Contains([]string{"pending", "running", "success", "failed", "canceled", "skipped"}, in.State):
			return 400, refusal{"state does not have a valid value"}
		case in.State == "pending" && last >= 0 && state.Statuses[last].State == "pending":
			return 400, refusal{"Cannot transition status via :enqueue from :pending"}
		default:
			state.Statuses = append(state.Statuses, Status{r.PathValue("sha"), in.Name, in.State, in.Description})
			return 201, object{}
		}
	}))
}
