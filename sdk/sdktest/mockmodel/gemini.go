package mockmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// gemini is Google's streamGenerateContent format, which names the model in the path.
type gemini struct{ model string }

func (s *Server) serveGemini(w http.ResponseWriter, r *http.Request) {
	if model, ok := strings.CutSuffix(r.PathValue("call"), ":streamGenerateContent"); ok {
		s.handler(gemini{model})(w, r)
	} else {
		http.NotFound(w, r)
	}
}

func (g gemini) decode(request *Request) error {
	type content struct {
		Role  string
		Parts []struct {
			Text             string
			FunctionResponse *struct {
				Response struct{ Output, Error string }
			}
		}
	}
	var body struct {
		SystemInstruction content
		Contents          []content
		Tools             []struct{ FunctionDeclarations []struct{ Name string } }
	}
	if err := json.Unmarshal(request.Body, &body); err != nil {
		return err
	}
	request.Model, body.SystemInstruction.Role = g.model, "system"
	for _, c := range append([]content{body.SystemInstruction}, body.Contents...) {
		for _, part := range c.Parts {
			if result := part.FunctionResponse; result != nil {
				request.add("tool", result.Response.Output+result.Response.Error)
			} else if part.Text != "" {
				request.add(strings.Replace(c.Role, "model", "assistant", 1), part.Text)
			}
		}
	}
	for _, tool := range body.Tools {
		for _, function := range tool.FunctionDeclarations {
			request.Tools = append(request.Tools, function.Name)
		}
	}
	return nil
}

func (gemini) refusal(reply Reply) any {
	return object{"error": object{"code": reply.Status, "message": reply.Text}}
}

func (g gemini) content(w io.Writer, _ Request, reply Reply) {
	parts := []object{{"text": reply.Text}}
	for _, call := range reply.Tools {
		parts = append(parts, object{"functionCall": object{"name": call.Name, "args": call.Args}})
	}
	g.chunk(w, reply, object{"content": object{"role": "model", "parts": parts}}, nil)
}

func (g gemini) finish(w io.Writer, request Request, reply Reply) {
	reason := cmp.Or(map[string]string{"length": "MAX_TOKENS", "content_filter": "SAFETY"}[reply.Finish], "STOP")
	in, out := len(request.Body)/4, len(reply.Text)/4
	empty := object{"role": "model", "parts": []object{{"text": ""}}}
	g.chunk(w, reply, object{"content": empty, "finishReason": reason},
		object{"promptTokenCount": in, "candidatesTokenCount": out, "totalTokenCount": in + out})
}

func (g gemini) chunk(w io.Writer, reply Reply, candidate, usage object) {
	_, _ = fmt.Fprintf(w, "data: %s\n\n", encode(object{"candidates": []object{candidate},
		"modelVersion": cmp.Or(reply.Model, g.model), "usageMetadata": usage}))
}
