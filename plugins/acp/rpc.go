package acp

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

type object = map[string]any

// Error codes of JSON-RPC and of the protocol.
const (
	codeNoMethod = -32601
	codeNoLogin  = -32000
)

// message is a request, a notification or a response.
type message struct {
	ID, Params, Result json.RawMessage
	Method             string
	Error              *struct {
		Code    int
		Message string
		Data    json.RawMessage
	}
}

// call sends a request and serves the agent until it answers. Messages are handled one by one and
// in order, so no text is lost to a full queue or to the agent's death. The error is an [sdk.Failure].
func (r *run) call(method string, params object, result any) error {
	r.lastID++
	r.Tell(object{"jsonrpc": "2.0", "id": r.lastID, "method": method, "params": params})
	for {
		var m message
		ok, err := r.Next(&m)
		switch {
		case err != nil:
			return agent.Failed("%v", err)
		case !ok:
			return r.Unfinished(r.Finish(agent.Linger))
		case m.Method != "":
			if err := r.serve(m); err != nil {
				return err
			}
		case string(m.ID) != strconv.Itoa(r.lastID):
		case m.Error != nil:
			return r.refusal(m)
		default:
			if err := json.Unmarshal(m.Result, result); err != nil {
				return agent.Permanentf("%s's answer to %s does not follow the protocol: %v", r.Title, method, err)
			}
			return nil
		}
	}
}

func (r *run) serve(m message) error {
	var params struct {
		Update   update
		ToolCall tool
		Options  []choice
	}
	_ = json.Unmarshal(m.Params, &params) // An update that is of no use here may have fields of other types.
	reply := func(key string, value object) { r.Tell(object{"jsonrpc": "2.0", "id": m.ID, key: value}) }
	switch {
	case m.Method == "session/update":
		return r.add(params.Update)
	case m.Method == "session/request_permission":
		reply("result", object{"outcome": r.decide(params.ToolCall, params.Options)})
	case m.ID != nil:
		reply("error", object{"code": codeNoMethod, "message": "Method not found"})
	}
	return nil
}

// refusal explains an error. Gemini CLI gives the provider's HTTP status as the code.
func (r *run) refusal(m message) sdk.Failure {
	e := m.Error
	text := fmt.Sprintf("%s failed (code %d): %s", r.Title, e.Code, e.Message)
	if len(e.Data) > 0 {
		text += " " + string(e.Data)
	}
	if e.Code == codeNoLogin || e.Code == 401 {
		return agent.Permanent(text + "; start the agent yourself and log in, or set its API key variable")
	}
	return agent.Refused(text, e.Code == codeNoMethod || e.Code == 400)
}
