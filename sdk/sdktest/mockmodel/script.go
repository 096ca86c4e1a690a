package mockmodel

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/sdk"
)

// Request is one request to the model.
type Request struct {
	// Task is the block that ends the host's prompt. It is zero if the prompt has none.
	Task Task
	// Nth counts the earlier requests with the same kind and label. Each round of tool calls, and
	// each retry, is a request.
	Nth      int
	Model    string
	Messages []Message
	// Tools names the tools on offer.
	Tools  []string
	Header http.Header
	// Body is the request as it was sent.
	Body []byte
}

// Message is one message of the conversation.
type Message struct {
	// Role is system, user, assistant or tool.
	Role string
	Text string
}

// Task is the content of a prompt's <empanel-task> block.
type Task struct {
	Kind       string      `json:"kind"`
	Label      string      `json:"label"`
	Purpose    string      `json:"purpose"`
	Files      []string    `json:"files"`
	Candidates []Candidate `json:"candidates"`
	// Earlier holds the findings of earlier reviews that a validator may name.
	Earlier []Candidate `json:"earlier"`
}

// Candidate is a finding that awaits a verdict.
type Candidate struct {
	ID    string `json:"id"`
	Path  string `json:"path"`
	Line  int    `json:"line"`
	Title string `json:"title"`
}

// Text returns the text of all messages.
func (r Request) Text() string {
	var text strings.Builder
	for _, message := range r.Messages {
		text.WriteString(message.Text + "\n")
	}
	return text.String()
}

func (r *Request) add(role, text string) { r.Messages = append(r.Messages, Message{role, text}) }

// ToolResults returns what the tools have answered so far, in order.
func (r Request) ToolResults() []string {
	var results []string
	for _, message := range r.Messages {
		if message.Role == "tool" {
			results = append(results, message.Text)
		}
	}
	return results
}

// lastTask reads the last block only, because a diff may quote one.
func lastTask(messages []Message) (task Task, err error) {
	const open = "<empanel-task>"
	for _, message := range slices.Backward(messages) {
		if at := strings.LastIndex(message.Text, open); at >= 0 && message.Role == "user" {
			if err := json.NewDecoder(strings.NewReader(message.Text[at+len(open):])).Decode(&task); err != nil {
				return Task{}, fmt.Errorf("read the task block: %w", err)
			}
			break
		}
	}
	return task, nil
}

// Reply is what the model does. The zero value is a finished, empty answer.
type Reply struct {
	// Text is the answer, or the error's message when Status is set.
	Text  string
	Tools []ToolCall
	End   End
	// Finish replaces the finish reason. It is in OpenAI's words, such as "length".
	Finish string
	// Status, if set, makes the reply an HTTP error.
	Status int
	Header http.Header
	// Model is the name that the server gives itself. The default is the one requested.
	Model string
	// Delay comes before the first byte.
	Delay time.Duration
}

// ToolCall asks the agent to run a tool.
type ToolCall struct {
	Name string
	Args map[string]any
}

// End is what happens after a reply's text and tool calls.
type End int

// The ways that a stream ends.
const (
	// Finished sends the finish reason, and a usage of one token for every four bytes.
	Finished End = iota
	// Cut drops the connection.
	Cut
	// EOF ends the response in good order, but with no finish reason.
	EOF
	// Hang keeps the stream open until the client leaves.
	Hang
)

// Agree is the script of a model that finds nothing, passes each candidate and accepts each fix.
func Agree(r Request) Reply {
	switch r.Task.Kind {
	case "review":
		return Review(r)
	case "validate":
		return Verdicts(r, func(Candidate) map[string]any { return map[string]any{"confidence": 90} })
	case "recheck":
		return Verdicts(r, func(Candidate) map[string]any { return map[string]any{"fixed": true} })
	}
	return Reply{Text: "A scripted answer."}
}

// Review answers a review with these findings, and covers all of its files.
func Review(r Request, findings ...sdk.Finding) Reply {
	return Reply{Text: encode(map[string]any{
		"reviewed_files": append([]string{}, r.Task.Files...),
		"findings":       append([]sdk.Finding{}, findings...),
	})}
}

// Verdicts answers for each candidate with its id, a reason and the fields that judge returns.
func Verdicts(r Request, judge func(Candidate) map[string]any) Reply {
	verdicts := []map[string]any{}
	for _, candidate := range r.Task.Candidates {
		verdict := map[string]any{"id": candidate.ID, "reason": "A scripted verdict."}
		maps.Copy(verdict, judge(candidate))
		verdicts = append(verdicts, verdict)
	}
	return Reply{Text: encode(map[string]any{"verdicts": verdicts})}
}

func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // The script is at fault.
	}
	return string(text)
}
