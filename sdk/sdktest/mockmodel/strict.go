package mockmodel

import (
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"testing"
)

// StartStrict is [Start] with the rules that Anthropic documents for Messages and OpenAI for Responses.
// It is a reading of their docs, and has not been compared with either live service.
//
// A request that breaks a rule gets status 400, or 401 without a key, and never reaches the script.
// The rules cover required headers and fields, thinking levels, cache marks, and tool results that
// match their calls. When thinking is on, each reply starts with signed or encrypted reasoning, which
// must come back unchanged. A prompt cache fills in the usage and keeps the [Server.Bill].
//
// The other formats are served as [Start] serves them.
func StartStrict(t testing.TB, script Script) *Server {
	t.Helper()
	return start(t, script, &provider{turns: map[string]*turn{}, cache: cache{entries: map[digest]entry{}}})
}

// Bill returns what the input of a [StartStrict] server has cost so far, and the size of its largest
// request. Both are in tokens at the full price. A token read from the cache costs 0.1 of that, and
// one written to it 1.25, or 2 for an hour. Only requests whose answers began are counted.
func (s *Server) Bill() (billed, largest float64) {
	if s.provider == nil {
		return 0, 0
	}
	return s.provider.cache.bill()
}

// provider is what a strict server remembers between requests.
type provider struct {
	cache cache

	mu sync.Mutex
	// turns holds each reply under every id, signature and cipher text in it.
	turns  map[string]*turn
	serial int
}

// ruled is a format whose provider's rules are known.
type ruled interface {
	// admit checks the request, and returns the format that answers it.
	admit(p *provider, request Request) (format, *turn, error)
}

// turn is one reply of a strict server.
type turn struct {
	provider *provider
	id       string
	quote    quote
	thinks   bool
	// history is the conversation that the reply continues, where its provider binds it to that.
	history digest
	// kept are the blocks or items of the reply that must come back.
	kept []object
}

// thoughtTokens is what the reasoning of one reply adds to its output.
const thoughtTokens = 32

func (p *provider) newTurn(input prompt, thinks bool) *turn {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serial++
	return &turn{provider: p, id: fmt.Sprint("mock_", p.serial), quote: p.cache.quote(input), thinks: thinks}
}

// keep remembers what must come back, under the names by which it can be recognised.
func (t *turn) keep(kept []object, names []string) {
	t.provider.mu.Lock()
	defer t.provider.mu.Unlock()
	t.kept = kept
	for _, name := range names {
		t.provider.turns[name] = t
	}
}

func (p *provider) turnOf(name string) *turn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.turns[name]
}

func (t *turn) thought() int {
	if t.thinks {
		return thoughtTokens
	}
	return 0
}

// unauthorized is a broken rule that is answered with 401.
type unauthorized string

func (u unauthorized) Error() string { return string(u) }

// version reads the first two groups of the pattern in a model's name: 504 is 5.4. It is 0 for another name.
func version(pattern, model string) int {
	found := regexp.MustCompile(pattern).FindStringSubmatch(model)
	if found == nil {
		return 0
	}
	major, _ := strconv.Atoi(found[1])
	minor, _ := strconv.Atoi(found[2])
	return 100*major + minor
}

// field returns the string under the key, or nothing.
func field(o object, key string) string {
	text, _ := o[key].(string)
	return text
}

// objects reads content, which is a list of objects or a string that stands for one of this type.
func objects(content any, textType string) (list []object) {
	if text, ok := content.(string); ok {
		return []object{{"type": textType, "text": text}}
	}
	items, _ := content.([]any)
	for _, item := range items {
		o, _ := item.(object)
		list = append(list, o)
	}
	return list
}

// halves splits streamed text in two, so that a client has to join its deltas.
func halves(text string) []string {
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}
