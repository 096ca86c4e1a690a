package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

const checkout = "../../../.."

var (
	fence    = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	span     = regexp.MustCompile("`([^`]+)`")
	link     = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInID  = regexp.MustCompile(`[^\w -]`)
	word     = regexp.MustCompile(`'([^']*)'|"([^"]*)"|(#.*)|(\S+)`)
	flagName = regexp.MustCompile(`--([a-z-]+)`)
)

// page is a Markdown file of the manual, named from the checkout's root.
type page struct{ name, text string }

func pages(t *testing.T) (all []page) {
	t.Helper()
	for _, glob := range []string{"README.md", "docs/*.md", "examples/*.md", "examples/*/*.md"} {
		names, _ := filepath.Glob(filepath.Join(checkout, glob))
		if len(names) == 0 {
			t.Fatalf("no page matches %s", glob)
		}
		for _, name := range names {
			text, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, page{strings.TrimPrefix(filepath.ToSlash(name), checkout+"/"),
				strings.ReplaceAll(string(text), "\r\n", "\n")})
		}
	}
	return all
}

func (p page) blocks(language string) (texts []string) {
	for _, block := range fence.FindAllStringSubmatch(p.text, -1) {
		if block[1] == language {
			texts = append(texts, block[2])
		}
	}
	return texts
}

func (p page) prose() string { return fence.ReplaceAllString(p.text, "") }

// invocations returns the arguments of each empanel command in a shell text.
func invocations(shell string) (all [][]string) {
	for line := range strings.Lines(strings.ReplaceAll(shell, "\\\n", " ")) {
		var words []string
		for _, w := range word.FindAllStringSubmatch(line, -1) {
			if w[3] == "" {
				words = append(words, w[1]+w[2]+w[4])
			}
		}
		if start := slices.Index(words, "empanel"); start >= 0 {
			args := words[start+1:]
			isOperator := func(w string) bool { return slices.Contains([]string{"&&", "|", ">", "<"}, w) }
			if end := slices.IndexFunc(args, isOperator); end >= 0 {
				args = args[:end]
			}
			all = append(all, args)
		}
	}
	return all
}

func find(args []string) (*cobra.Command, []string, error) {
	root := (&app{}).root()
	root.InitDefaultCompletionCmd()
	cmd, rest, err := root.Find(args)
	cmd.InitDefaultHelpFlag()
	return cmd, rest, err
}

func parse(args []string) error {
	cmd, rest, err := find(args)
	if err != nil {
		return err
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	if err := cmd.ValidateFlagGroups(); err != nil {
		return err
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}

func TestTheDocsCommandsParse(t *testing.T) {
	for _, wrong := range invocations("empanel revue\nx && empanel review --stagd # a\n" +
		"empanel config chek\nempanel show --call 'one'") {
		if parse(wrong) == nil {
			t.Errorf("%q parses", wrong)
		}
	}
	for _, p := range pages(t) {
		for _, args := range invocations(strings.Join(p.blocks("sh"), "")) {
			if err := parse(args); err != nil {
				t.Errorf("%s: %q: %v", p.name, args, err)
			}
		}
		// A command in a sentence may hold placeholders, so only its names are checked.
		for _, code := range span.FindAllStringSubmatch(p.prose(), -1) {
			words := strings.Fields(code[1])
			if len(words) < 2 || words[0] != "empanel" {
				continue
			}
			cmd, rest, err := find(words[1:])
			if err != nil || cmd.HasSubCommands() && len(rest) > 0 && rest[0][0] != '-' {
				t.Errorf("%s: %s is no command", p.name, code[0])
			}
			for _, name := range flagName.FindAllStringSubmatch(code[1], -1) {
				if cmd.Flag(name[1]) == nil {
					t.Errorf("%s: %s: there is no flag %s", p.name, code[0], name[0])
				}
			}
		}
	}
}

func TestTheDocsLinksResolve(t *testing.T) {
	all, anchors, linked := pages(t), map[string]bool{}, map[string]bool{"README.md": true}
	for _, p := range all {
		for _, title := range heading.FindAllStringSubmatch(p.prose(), -1) {
			id := strings.ReplaceAll(notInID.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			anchors[p.name+"#"+id] = true
		}
	}
	for _, p := range all {
		for _, target := range link.FindAllStringSubmatch(p.prose(), -1) {
			if strings.Contains(target[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(target[1], "#")
			name := p.name
			if file != "" {
				name = filepath.ToSlash(filepath.Join(filepath.Dir(p.name), file))
			}
			linked[name] = linked[name] || p.name == "README.md"
			_, err := os.Stat(filepath.Join(checkout, name))
			if err != nil || anchor != "" && !anchors[name+"#"+anchor] {
				t.Errorf("%s: the link to %s leads nowhere", p.name, target[1])
			}
		}
	}
	for _, p := range all {
		if strings.HasPrefix(p.name, "docs/") && !linked[p.name] {
			t.Errorf("README.md does not list %s", p.name)
		}
	}
}
