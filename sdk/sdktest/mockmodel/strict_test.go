package mockmodel

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// send posts the body with good headers, but for the pairs given, and returns the status and the response.
func send(t *testing.T, s *Server, path, body string, headers ...string) (int, string) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+"/v1/"+path, strings.NewReader(body))
	headers = append([]string{"Authorization", "Bearer dummy", "Anthropic-Version", "2023-06-01"}, headers...)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return 0, ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func looks(Request) Reply { return Reply{Text: "Looking.", Tools: []ToolCall{{Name: "read"}}} }

// edit replaces old in a good request, which must then be refused with these words, or taken if there are none.
type edit struct{ old, new, refusal string }

// checkEdits plays a first turn, and then each edit of the second.
func checkEdits(t *testing.T, path, first, second string, edits []edit) {
	s := StartStrict(t, looks)
	if status, text := send(t, s, path, first); status != http.StatusOK {
		t.Fatal(text)
	}
	for _, e := range append(edits, edit{}) {
		if !strings.Contains(second, e.old) {
			t.Fatalf("the request has no %s", e.old)
		}
		body := strings.Replace(second, e.old, e.new, 1)
		status, text := send(t, s, path, body)
		if (status == http.StatusBadRequest) != (e.refusal != "") || !strings.Contains(text, e.refusal) {
			t.Errorf("%s for %s: status %d, want %q in %.300s", e.new, e.old, status, e.refusal, text)
		}
	}
	if status, _ := send(t, s, path, first, "Authorization", ""); status != http.StatusUnauthorized {
		t.Errorf("status %d without a key", status)
	}
}

const ephemeral = `"cache_control":{"type":"ephemeral"}`

func TestMessagesRules(t *testing.T) {
	const (
		level = `"model":"claude-opus-4-6","thinking":{"type":"adaptive"}`
		start = `{` + level + `,"max_tokens":2000,"stream":true,"output_config":{"effort":"high"},
			"tools":[{"name":"read","input_schema":{},` + ephemeral + `}],
			"system":[{"type":"text","text":"S",` + ephemeral + `}],
			"messages":[{"role":"user","content":[{"type":"text","text":"U",` + ephemeral + `}]}`
		full     = `{"type":"thinking","thinking":"A scripted thought.","signature":"signed_mock_1"},`
		redacted = `{"type":"redacted_thinking","data":"redacted_mock_1"},`
		empty    = `{"type":"thinking","thinking":"","signature":"signed_empty_mock_1"},`
		result   = `{"type":"tool_result","tool_use_id":"toolu_mock_1_0","content":"T",` + ephemeral + `}`
		second   = start + `,{"role":"assistant","content":[` + full + redacted + empty +
			`{"type":"tool_use","id":"toolu_mock_1_0","name":"read","input":{}}]},
			{"role":"user","content":[` + result + `]}]}`
	)
	checkEdits(t, "messages", start+"]}", second, []edit{
		{`"max_tokens":2000,`, ``, "required"},
		{`"input_schema"`, `"parameters"`, "input_schema"},
		{`"stream":true`, `"stream":true,` + ephemeral, "5 cache_control marks"},
		{`"ephemeral"`, `"lasting"`, "takes type ephemeral"},
		{`"U",` + ephemeral, `"U"`, ""},
		{`"U"`, `"Shortened"`, "was edited"},
		{`"U"`, `""`, "is empty"},
		{empty, ``, "unchanged"},
		{full + redacted + empty, ``, "unchanged"},
		{full + redacted, redacted + full, "unchanged"},
		{`scripted thought`, `thought`, "unchanged"},
		{`signed_mock_1`, `other`, "unchanged"},
		{`"input":{}`, `"input":"{}"`, "object as input"},
		{`"tool_use_id":"toolu`, `"tool_use_id":"other`, "answers no open"},
		{result, result + "," + result, "answers no open"},
		{result, `{"type":"text","text":"Go on."},` + result, "at the start"},
		{result, result + `,{"type":"text","text":"Go on."}`, ""},
		{`"high"`, `"minimal"`, "no effort"},
		{`"high"`, `"xhigh"`, "no effort"},
		{`4-6`, `4-5-20251101`, "no thinking of type"},
		{`"adaptive"`, `"enabled","budget_tokens":1024`, ""},
		{`"adaptive"`, `"enabled","budget_tokens":2000`, "budget_tokens"},
		{`"adaptive"`, `"disabled"`, ""},
		{level, `"model":"claude-opus-5-5","thinking":{"type":"disabled"}`, "no thinking of type"},
		{level, `"model":"claude-sonnet-5-5","thinking":{"type":"between_tools"}`, ""},
	})
	warm := start + `],"temperature":1}`
	for version, want := range map[string]int{"": 400, "2023-06-01": 200, "2026-10-21": 400} {
		status, text := send(t, StartStrict(t, nil), "messages", warm, "Anthropic-Version", version)
		if status != want {
			t.Errorf("version %q: status %d: %s", version, status, text)
		}
	}
}

func TestResponsesRules(t *testing.T) {
	const (
		start = `{"model":"gpt-5.4","reasoning":{"effort":"high"},"stream":true,"store":false,
			"include":["reasoning.encrypted_content"],"tools":[{"type":"function","name":"read","parameters":{}}],
			"input":[{"role":"user","content":[{"type":"input_text","text":"U",
			"prompt_cache_breakpoint":{"mode":"explicit"}}]}`
		thought = `,{"type":"reasoning","id":"rs_mock_1","summary":[],"encrypted_content":"encrypted_mock_1"}`
		message = `,{"type":"message","role":"assistant","phase":"commentary",
			"content":[{"type":"output_text","text":"Looking."}]}`
		call   = `,{"type":"function_call","call_id":"call_mock_1_0","name":"read","arguments":"{}"}`
		output = `,{"type":"function_call_output","call_id":"call_mock_1_0","output":"T"}`
	)
	checkEdits(t, "responses", start+"]}", start+thought+message+call+output+"]}", []edit{
		{`"store":false,`, ``, "store: false"},
		{`"name":"read","parameters":{}`, `"function":{"name":"read","parameters":{}}`, "side by side"},
		{`"store"`, `"prompt_cache_key":"` + strings.Repeat("k", 65) + `","store"`, "64 characters"},
		{`"high"`, `"minimal"`, "no reasoning effort"},
		{`"high"`, `"max"`, "no reasoning effort"},
		{`"input_text"`, `"text"`, "on an input_text part"},
		{`"prompt_cache_breakpoint"`, `"cache_control"`, "not a field"},
		{thought, ``, "whole and in order"},
		{thought + message, message + thought, "whole and in order"},
		{`"encrypted_mock_1"`, `"other"`, "whole and in order"},
		{`,"encrypted_content":"encrypted_mock_1"`, ``, "that include asks for"},
		{`"phase":"commentary",`, ``, "whole and in order"},
		{`"{}"`, `"{ }"`, ""},
		{output, ``, "has no function_call_output"},
		{output, output + output, "an open function_call"},
	})
}

// blocksOf reads words as blocks of 5,000 tokens or a little more. "A*" is marked, "A**" for an hour, "a" is short.
func blocksOf(path, words string) (list []object) {
	for word := range strings.FieldsSeq(words) {
		text := strings.TrimRight(word, "*")
		block := object{"type": "text", "text": text}
		if text == strings.ToUpper(text) {
			block["text"] = strings.Repeat(text, 20000)
		}
		if marks := len(word) - len(text); path == "responses" {
			if block["type"] = "input_text"; marks > 0 {
				block["prompt_cache_breakpoint"] = object{"mode": "explicit"}
			}
		} else if marks > 0 {
			block["cache_control"] = object{"type": "ephemeral", "ttl": []string{"5m", "1h"}[marks-1]}
		}
		list = append(list, block)
	}
	return list
}

// ask sends the blocks with more fields. It returns the blocks that the usage calls plain, read and written.
func ask(t *testing.T, s *Server, path, words, more string) string {
	body := object{"model": "m", "stream": true, "store": false, "max_tokens": 9}
	body[map[string]string{"messages": "messages", "responses": "input"}[path]] =
		[]object{{"role": "user", "content": blocksOf(path, words)}}
	if err := json.Unmarshal([]byte("{"+more+"}"), &body); err != nil {
		t.Error(err)
	}
	_, stream := send(t, s, path, encode(body))
	var u struct {
		Input   int `json:"input_tokens"`
		Read    int `json:"cache_read_input_tokens"`
		Written int `json:"cache_creation_input_tokens"`
		Details struct {
			Read    int `json:"cached_tokens"`
			Written int `json:"cache_write_tokens"`
		} `json:"input_tokens_details"`
	}
	last := stream[strings.LastIndex(stream, `"usage":`)+len(`"usage":`):]
	if err := json.NewDecoder(strings.NewReader(last)).Decode(&u); err != nil {
		t.Errorf("%v in %s", err, stream)
	}
	d := u.Details
	return fmt.Sprint((u.Input-d.Read-d.Written)/5000, (u.Read+d.Read)/5000, (u.Written+d.Written)/5000)
}

func TestPromptCache(t *testing.T) {
	const explicit = `"prompt_cache_options":{"mode":"explicit"}`
	system := `"system":` + encode(blocksOf("messages", "S*"))
	for name, c := range map[string]struct{ path, first, firstMore, second, secondMore, want string }{
		"no mark":               {"messages", "A B", "", "A B", "", "2 0 0"},
		"a shared start":        {"messages", "A* B", "", "A* C", "", "1 1 0"},
		"stored only at a mark": {"messages", "A B*", "", "A* C*", "", "0 0 2"},
		"the top-level mark":    {"messages", "A", ephemeral, "A B", ephemeral, "0 1 1"},
		"within the look-back":  {"messages", "A*", "", "A" + strings.Repeat(" a", 19) + "*", "", "0 1 0"},
		"beyond the look-back":  {"messages", "A*", "", "A" + strings.Repeat(" a", 20) + "*", "", "0 0 1"},
		"another model":         {"messages", "A*", system, "A*", system + `,"model":"n"`, "0 0 2"},
		"other tools": {"messages", "A*", system, "A*",
			system + `,"tools":[{"name":"t","input_schema":{}}]`, "0 0 2"},
		"another tool choice": {"messages", "A*", system, "A*", system + `,"tool_choice":{"type":"none"}`, "0 1 1"},
		"other thinking":      {"messages", "A*", system, "A*", system + `,"thinking":{"type":"adaptive"}`, "0 1 1"},
		"another effort":      {"messages", "A*", system, "A*", system + `,"output_config":{"effort":"low"}`, "0 1 1"},

		"automatic":        {"responses", "A", "", "A B", "", "0 1 1"},
		"no breakpoint":    {"responses", "A B", "", "A C", "", "0 0 2"},
		"a breakpoint":     {"responses", "A* B", "", "A* C", "", "0 1 1"},
		"only breakpoints": {"responses", "A* B", explicit, "A* B", explicit, "1 1 0"},
		"another key":      {"responses", "A*", "", "A*", `"prompt_cache_key":"k"`, "0 0 1"},
		"a fifth write":    {"responses", "A* B* C* D* E", "", "A* F", "", "0 0 2"},
	} {
		s := StartStrict(t, nil)
		ask(t, s, c.path, c.first, c.firstMore)
		if got := ask(t, s, c.path, c.second, c.secondMore); got != c.want {
			t.Errorf("%s: plain, read and written are %s, want %s", name, got, c.want)
		}
	}
}

func TestBill(t *testing.T) {
	for words, want := range map[string]string{"A": "2.00", "A*": "1.35", "A**": "2.10", "a*": "2.00"} {
		s := StartStrict(t, func(r Request) Reply { return Reply{Status: map[int]int{0: 529}[r.Nth]} })
		send(t, s, "messages", `{"model":"m","stream":true,"max_tokens":9,"messages":[{"role":"user","content":`+
			encode(blocksOf("messages", words))+`}]}`)
		ask(t, s, "messages", words, "")
		ask(t, s, "messages", words, "")
		if billed, largest := s.Bill(); fmt.Sprintf("%.2f", billed/largest) != want {
			t.Errorf("%s, refused once and answered twice: billed %v for %v, want %s", words, billed, largest, want)
		}
	}
}

func TestAnEntryIsReadableOnceItsAnswerBegins(t *testing.T) {
	for _, path := range []string{"messages", "responses"} {
		var s *Server
		s = StartStrict(t, func(r Request) Reply {
			if r.Nth == 0 {
				if got := ask(t, s, path, "A*", ""); got != "0 0 1" {
					t.Errorf("%s: before the first answer: %s", path, got)
				}
			}
			return Reply{}
		})
		first, later := ask(t, s, path, "A*", ""), ask(t, s, path, "A*", "")
		if first != "0 0 1" || later != "0 1 0" {
			t.Errorf("%s: first %s, later %s", path, first, later)
		}
	}
}
