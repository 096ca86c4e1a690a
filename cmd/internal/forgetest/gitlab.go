package forgetest

import (
	"cmp"
	"encoding/json"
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
	show := func(o Other) object {
		shown := object{
			"iid": o.Number, "title": Title, "description": Description, "state": "opened", "sha": o.Head,
			"draft":             o.Draft,
			"target_project_id": 1, "source_project_id": map[bool]int{false: 1, true: 2}[state.Fork],
			"source_branch": Branch, "target_branch": o.Target, "author": object{"username": "author"},
			"diff_refs":  object{"base_sha": state.base, "start_sha": state.base, "head_sha": o.Head},
			"updated_at": state.Updated, "references": object{"full": Project + "!" + strconv.Itoa(o.Number)},
		}
		if o.Number == Number {
			shown["state"] = cmp.Or(state.Ended, "opened")
		}
		if state.Pipeline != 0 {
			shown["head_pipeline"] = object{"id": state.Pipeline, "sha": o.Head, "project_id": 1}
		}
		return shown
	}
	ids := map[string]int{Writer: 1, s.Me: 2, Reader: 3}
	mux.HandleFunc("GET /api/v4/projects", always(200, []object{{"path_with_namespace": Project}}))
	mux.HandleFunc("GET "+request, func(w http.ResponseWriter, _ *http.Request) { reply(w, 200, show(state.own())) })
	mux.HandleFunc("GET "+project+"/merge_requests", func(w http.ResponseWriter, r *http.Request) {
		page(w, r, state.requests(r), show)
	})
	mux.HandleFunc("GET "+project+"/repository/branches/main", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, 200, object{"commit": object{"id": state.tip}})
	})
	for id, level := range map[int]int{ids[Writer]: 30, ids[s.Me]: 30, ids[Reader]: 20} {
		mux.HandleFunc("GET "+project+"/members/all/"+strconv.Itoa(id), always(200, object{"access_level": level}))
	}
	mux.HandleFunc("GET "+project+"/repository/commits/{sha}/statuses", func(w http.ResponseWriter, r *http.Request) {
		found := state.statusesOf(r.PathValue("sha"))
		if r.FormValue("all") != "true" {
			found = found[max(len(found)-1, 0):]
		}
		// One that is pending is changed in place by the next.
		found = slices.DeleteFunc(slices.Clone(found), func(i int) bool {
			return state.Statuses[i].State == "pending" && i != found[len(found)-1]
		})
		page(w, r, found, func(i int) object {
			st := state.Statuses[i]
			pipeline, _ := strconv.Atoi(st.Pipeline)
			return object{"id": i + 1, "pipeline_id": cmp.Or(pipeline, 1), "name": st.Name, "status": st.State,
				"description": st.Description,
				"target_url":  st.Link, "created_at": state.Updated, "author": object{"username": s.Me}}
		})
	})
	mux.HandleFunc("GET "+request+"/diffs", func(w http.ResponseWriter, r *http.Request) {
		page(w, r, state.files, func(f file) object {
			return object{"old_path": f.oldPath, "new_path": f.path, "diff": f.patch + "\n"}
		})
	})
	mux.HandleFunc("GET "+request+"/discussions", func(w http.ResponseWriter, r *http.Request) {
		firsts := slices.DeleteFunc(slices.Clone(state.Comments), func(c Comment) bool { return c.ReplyTo != 0 })
		page(w, r, firsts, func(first Comment) object {
			var notes []object
			for _, c := range state.Comments {
				if c.ID == first.ID || c.ReplyTo == first.ID {
					notes = append(notes, c.times(object{
						"id": c.ID, "body": c.Body, "author": object{"username": c.Author, "id": ids[c.Author]},
						"resolved": c.Resolver != "", "resolved_by": object{"username": c.Resolver},
					}))
				}
			}
			return object{"id": strconv.Itoa(first.ID), "individual_note": first.Path == "", "notes": notes}
		})
	})
	for _, path := range []string{"/notes", "/discussions/{id}/notes"} {
		mux.Handle("POST "+request+path, taking(func(r *http.Request, in gitlabNote) (int, any) {
			to, _ := strconv.Atoi(r.PathValue("id"))
			return 201, object{"id": state.Add(Comment{Author: s.Me, Body: run(in.Body), ReplyTo: to})}
		}))
	}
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
	type status struct {
		Name, State, Description, Ref string
		Link                          string      `json:"target_url"`
		Pipeline                      json.Number `json:"pipeline_id"`
	}
	mux.Handle("POST "+project+"/statuses/{sha}", taking(func(r *http.Request, in status) (int, any) {
		switch last := len(state.Statuses) - 1; {
		case !slices.Contains([]string{"pending", "running", "success", "failed", "canceled", "skipped"}, in.State):
			return 400, refusal{"state does not have a valid value"}
		case state.Fork && in.Ref == "" && in.Pipeline == "":
			return 404, refusal{"404 References for commit Not Found"}
		case in.State == "pending" && last >= 0 && state.Statuses[last].State == "pending" &&
			state.Statuses[last].Commit == r.PathValue("sha") &&
			state.Statuses[last].Pipeline == cmp.Or(string(in.Pipeline), in.Ref):
			return 400, refusal{"Cannot transition status via :enqueue from :pending"}
		default:
			state.Statuses = append(state.Statuses,
				Status{r.PathValue("sha"), in.Name, in.State, in.Description, in.Link,
					cmp.Or(string(in.Pipeline), in.Ref)})
			return 201, object{}
		}
	}))
}
