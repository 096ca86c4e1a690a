package related

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

// edit gives the head and the diffs of files in which a line that starts with "+" is added, and with "-" removed.
func edit(files map[string]string) (*Code, []sdk.File) {
	texts := map[string]string{}
	var changed []sdk.File
	for name, marked := range files {
		var text, diff strings.Builder
		before, after, context := 1, 1, ""
		for line := range strings.Lines(marked) {
			if line[0] == '-' && context != "" {
				fmt.Fprintf(&diff, "@@ -%d +%d @@\n %s%s", before-1, after-1, context, line)
			} else if line[0] == '+' || line[0] == '-' {
				fmt.Fprintf(&diff, "@@ -%d +%d @@\n%s", before, after, line)
			}
			if context = line; line[0] == '+' || line[0] == '-' {
				context = ""
			}
			if line[0] != '+' {
				before++
			}
			if line[0] != '-' {
				after++
				text.WriteString(strings.TrimPrefix(line, "+"))
			}
		}
		if texts[name] = text.String(); diff.Len() > 0 {
			changed = append(changed, sdk.File{Path: name, Change: "modified", Diff: diff.String()})
		}
	}
	slices.SortFunc(changed, func(a, b sdk.File) int { return strings.Compare(a.Path, b.Path) })
	return New(texts, changed), changed
}

// In these, each YES must be shown and no NO.
var cases = map[string]map[string]string{
	"Go": {
		"pay/a.go": "import (\n\t\"strings\"\n\t\"x.io/m/tax\"\n)\nfunc (c *Cart) NetPrice() int {\n\t// YES1\n" +
			"\ts := `\n}\n`\n+\treturn tax.Rate(c.total, strings.Split(s))\n} // YES2\nfunc other() { NO() }\n",
		"pay/b.go":   "type Cart struct {\n\ttotal int // YES3\n}\nfunc bill(c *Cart) { // YES4\n\tc.NetPrice()\n}\n",
		"tax/tax.go": "// YES5\nfunc Rate() {}\nfunc Split() { NO() }\n",
		"far/far.go": "func Rate() { NO() }\n// NetPrice NO\n",
	},
	"C": {
		"a.c": "static int /* YES1 */\nnet_price(struct cart *c)\n{\n#ifdef X\n+  add_tax(c->total, MAX_TAX);\n" +
			"#endif\nout:\n  YES2;\n}\nint other(void)\n{\n  NO;\n}\n",
		"a.h": "#define MAX_TAX \\\n  YES3\nstruct cart {\n  int total; /* YES4 */\n};\nint add_tax(int NO);\n",
		"b.c": "int add_tax(int n)\n{\n  YES5;\n}\n",
		"c.c": "static int add_tax(int n)\n{\n  net_price(NO);\n}\n",
	},
	"Rust": {
		"a.rs": "impl<'a> Cart<'a> {\n    pub(crate) fn net_price(&'a self)\n    where\n        YES1,\n    {\n" +
			"+        Tax::rate()\n    }\n    fn other() { NO }\n}\n",
		"b.rs": "impl Tax {\n    fn rate() { YES2 }\n}\nimpl Fee {\n    fn rate() { NO }\n}\n" +
			"fn bill() {\n    cart.net_price(YES3)\n}\n",
	},
	"Python, with a BOM and CRLF": {
		"a.py": "\uFEFFfrom b import rate\r\nclass Cart:\r\n    def __init__(self):\r\n        self.total = YES1\r\n" +
			"    @YES2\r\n    def net(self):\r\n+        return rate(self.total, fee)\r\n",
		"b.py": "def rate(\n    n,\n):\n    YES3\nfee = NO\n",
	},
	"TypeScript": {
		"a.ts": "import { rate } from './b'\nclass Cart {\n  async netPrice() {\n    YES1\n+    rate()\n  }\n}\n",
		"b.ts": "export const rate = (n) => {\n  YES2\n}\ntest('x', () => {\n  cart.netPrice(YES3)\n})\n",
	},
	"Java, Kotlin and C#": {
		"A.java": "class Cart {\n  public List<Item> netPrice(int n) {\n    YES1;\n+    Tax.rate();\n  }\n}\n",
		"B.kt":   "object Tax {\n  fun rate() = YES2\n}\n",
		"C.cs":   "namespace N\n{\n  class C\n  {\n    void Bill()\n    {\n      c.netPrice(YES3);\n    }\n  }\n}\n",
	},
	"Ruby": {
		"a.rb": "class Cart\n  def net\n+    Tax.rate\n  rescue\n    YES1\n  end\nend\n",
		"b.rb": "module Tax\n  def self.rate\n    YES2\n  end\nend\n",
	},
	"PHP": {
		"a.php": "<?php\nfunction net_price($n)\n{\n    YES1;\n+    tax_rate($n);\n}\n",
		"b.php": "<?php\nfunction tax_rate($n) {\n    YES2;\n}\n",
	},
	"shell": {
		"a.sh": "net_price() {\n  YES1 ${#x}\n+  echo \"$(tax_rate)\"\n}\n",
		"b.sh": "function tax_rate {\n  YES2\n}\nnet_price YES3\n",
	},
	"what is removed": {
		"a.go": "-const maxItems = 3\nfunc net() {\n-\tcheckStock()\n\tYES1()\n}\n",
		"b.go": "func checkStock() { YES2() }\nfunc full() {\n\tYES3(maxItems)\n}\n",
	},
	"a name with many definitions, and a variable with a function's name": {
		"a.py": "def size():\n    NO\ndef net(x, size):\n+    x.load_all(size)\n    YES1\n",
		"b.py": strings.Repeat("class A:\n    def load_all(self):\n        NO\n", 4),
	},
}

func TestWhatIsShown(t *testing.T) {
	for name, files := range cases {
		code, changed := edit(files)
		text := code.For(changed, nil, 8000)
		for _, content := range files {
			words(content, func(_ int, word string) {
				shown := indexWord(text, word) >= 0
				if word == "NO" && shown || strings.HasPrefix(word, "YES") && !shown {
					t.Errorf("%s: %s is wrong in\n%s", name, word, text)
				}
			})
		}
	}
}

func TestAHugeFunctionIsCutRoundItsChange(t *testing.T) {
	filler := strings.Repeat("\tstep()\n", 1000)
	code, changed := edit(map[string]string{"a.go": "func huge() {\n" + filler + "+\tnew()\n" + filler + "}\n"})
	text := code.For(changed, nil, 8000)
	for _, want := range []string{"### a.go: huge, which is changed\n1  func huge() {\n...\n", "\n1001  \tstep()\n",
		"... it goes on to line 2003"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

// project has files that each call the next, and changes the first few.
func project(files, changed int) map[string]string {
	marked := map[string]string{}
	for i := range files {
		var text strings.Builder
		for n := range 20 {
			mark := ""
			if i < changed && n%10 == 0 {
				mark = "+"
			}
			fmt.Fprintf(&text, "func step%d_%d() {\n%s%s\tstep%d_%d()\n}\n",
				i, n, strings.Repeat("\ttotal += price(item) // and a comment\n", 10), mark, i+1, n)
		}
		marked[fmt.Sprintf("p%d/f%04d.go", i/50, i)] = text.String()
	}
	return marked
}

func TestTheRoomIsKeptAndShared(t *testing.T) {
	files := project(20, 10)
	code, changed := edit(files)
	for room := 0; room < 20000; room += 397 {
		again, _ := edit(files)
		if text := code.For(changed, nil, room); len(text) > room || text != again.For(changed, nil, room) {
			t.Fatalf("%d bytes for a room of %d, or not the same twice", len(text), room)
		}
	}
	text := code.For(changed, nil, 7000)
	for _, f := range changed {
		if !strings.Contains(text, "### "+f.Path) || !strings.Contains(text, "Left out for lack of room: step") {
			t.Fatalf("nothing of %s, or no list of what is left out, in\n%s", f.Path, text)
		}
	}
	text = code.For(changed, []sdk.Finding{{Path: "p0/f0015.go", Line: 3}, {Path: "p0/f0001.go", Line: 1e6}}, 7000)
	if !strings.HasPrefix(text, "### p0/f0015.go: step15_0, which holds a candidate\n") {
		t.Errorf("the candidate does not come first in\n%s", text)
	}
}

func TestTheNearestFilesOfTheLanguageAreWanted(t *testing.T) {
	got := Wanted([]string{"a/b/c.c", "z/x.c", "z/a.h", "z/x.py", "z/.env"}, []sdk.File{{Path: "z/x.c"}})
	if want := []string{"z/x.c", "z/a.h", "a/b/c.c"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzAnyTextKeepsToItsRoom(f *testing.F) {
	for _, files := range cases {
		for name, text := range files {
			f.Add(name, text)
		}
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		code, changed := edit(map[string]string{name: text + "\n", "other/" + name: text + "\n"})
		if got := code.For(changed, []sdk.Finding{{Path: name, Line: 2, Side: "old"}}, 900); len(got) > 900 {
			t.Errorf("%d bytes", len(got))
		}
	})
}

// BenchmarkFor changes 200 of 2,000 files, which hold 17 MB.
func BenchmarkFor(b *testing.B) {
	code, changed := edit(project(2000, 200))
	texts := map[string]string{}
	for name, s := range code.head {
		texts[name] = s.text
	}
	for b.Loop() {
		New(texts, changed).For(changed, nil, 90_000)
	}
}
