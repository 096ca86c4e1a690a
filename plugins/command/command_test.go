//go:build unix

package command

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest"
)

type set = map[string]any

// lint runs a shell script as the linter. The change adds line 2 of a.py and all of "sub/b c.py".
func lint(t *testing.T, format, script string, more set) string {
	options := set{"command": []string{"sh", "-c", script, "sh"}, "format": format}
	maps.Copy(options, more)
	return outline(sdktest.Review(t, New(), sdktest.Fixture{
		Before:  map[string]string{"a.py": "1\n3\n", "same.py": "1\n", "gone.py": "1\n"},
		After:   map[string]string{"a.py": "1\n2\n3\n", "same.py": "1\n", "sub/b c.py": "1\n", "-x;$(y).py": "1\n"},
		Options: options,
	}))
}

func outline(found []sdk.Finding, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	var rows []string
	for _, f := range found {
		rows = append(rows,
			strings.TrimSpace(fmt.Sprintf("%s:%d %s %s %s", f.Path, f.Line, f.Severity, f.Title, f.Suggestion)))
	}
	return strings.Join(rows, "|")
}

func prints(text string) string { return "cat <<END\n" + text + "\nEND\n" }

func sarif(run string) string { return prints(`{"version":"2.1.0","runs":[{` + run + `}]}`) }

func at(file string, line int) string {
	return fmt.Sprintf(`"locations":[{"physicalLocation":{"artifactLocation":{%s},"region":{"startLine":%d}}}]`,
		file, line)
}

func TestDiagnosticsBecomeFindings(t *testing.T) {
	three := prints("a.py:1: old\n./a.py:2:7: new\nsame.py:1: far") + "exit 1"
	rd := `{"message":"m","location":{"path":"a.py","range":{"start":{"line":2}}}`
	for name, c := range map[string]struct {
		format, script string
		options        set
		want           string
	}{
		"added lines": {"errorformat", three, nil, "a.py:2 medium new"},
		"changed files": {"errorformat", three, set{"filter": "files", "severity": "low"},
			"a.py:1 low old|a.py:2 low new"},
		"all": {"errorformat", three, set{"filter": "all"},
			"a.py:1 medium old|a.py:2 medium new|same.py:1 medium far"},
		"only old lines": {"errorformat", "echo a.py:1: old; exit 1", nil, ""},
		"clean":          {"errorformat", "echo All is well", nil, ""},
		"stderr and code": {"errorformat", "echo $PWD/a.py:2: m >&2; exit 4", set{"exit_codes": []int{4}},
			"a.py:2 medium m"},
		"BOM and CRLF":    {"errorformat", `printf '\357\273\277a.py:2: m\r\n'`, nil, "a.py:2 medium m"},
		"after long line": {"errorformat", `printf '%070000d\na.py:2: m\n' 0`, nil, "a.py:2 medium m"},
		"own pattern": {"errorformat", "echo E a.py 1-2 m", set{"errorformat": []string{"%t %f %l-%e %m"}},
			"a.py:1 high m"},
		"named pattern": {"errorformat", "echo a.py:2: error: m", set{"errorformat": []string{"MyPy"}},
			"a.py:2 high m"},
		"files": {"errorformat", `for f; do echo "$f:1: got $f"; done`,
			set{"pass_files": true, "filter": "all"},
			"-x;$(y).py:1 medium got ./-x;$(y).py|a.py:1 medium got a.py|sub/b c.py:1 medium got sub/b c.py"},
		"files of a dir": {"errorformat", `echo "$1:1: $# file"`, set{"pass_files": true, "dir": "sub"},
			"sub/b c.py:1 medium 1 file"},
		"rdjson": {"rdjson", prints(`{"severity":"INFO","diagnostics":[` + rd + `},` + rd + `,"severity":1}]}`),
			nil, "a.py:2 low m|a.py:2 high m"},
		"clean rdjson": {"rdjson", prints(`{"source":{"name":"x"}}`), nil, ""},
		"rdjsonl": {"rdjsonl", prints(rd + `,"suggestions":[{"range":{"start":{"line":2}},"text":"whole"}]}` + "\n\n" +
			rd + `,"suggestions":[{"range":{"start":{"line":2,"column":3}},"text":"part"}]}`), nil,
			"a.py:2 medium m whole|a.py:2 medium m"},
		"findings": {"findings", prints(`{"findings":[{"path":"gone.py","line":1,"side":"old","title":"t"},` +
			`{"path":"a.py","title":"u","severity":"critical"}]}`), nil, "gone.py:1 medium t|a.py:0 critical u"},
		"sarif": {
			"sarif",
			sarif(`"tool":{"driver":{"rules":[{"id":"R","defaultConfiguration":{"level":"note"},
			"messageStrings":{"k":{"text":"no {0}"}}}]}},
			"originalUriBaseIds":{"S":{"uri":"sub/","uriBaseId":"R"},"R":{"uri":"file://$PWD/"}},
			"artifacts":[{"location":{"uri":"a.py"}}],"results":[
			{"ruleIndex":0,"message":{"id":"k","arguments":["x"]},` + at(`"uri":"b%20c.py","uriBaseId":"S"`, 1) + `},
			{"level":"error","message":{"text":"m\\nmore"},` + at(`"index":0`, 2) + `},
			{"suppressions":[{}],` + at(`"uri":"a.py"`, 2) + `},{"kind":"pass",` + at(`"uri":"a.py"`, 2) + `}]`), nil,
			"sub/b c.py:1 low no x|a.py:2 high m",
		},
	} {
		t.Run(strings.ReplaceAll(name, " ", "_"), func(t *testing.T) {
			if got := lint(t, c.format, c.script, c.options); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestWorkNotDoneIsNeverClean(t *testing.T) {
	const one = "echo a.py:1: m; "
	for _, c := range []struct {
		format, script string
		options        set
		want           string
	}{
		{"errorformat", one + "kill -9 $$", nil, "was killed"},
		{"errorformat", one + "echo why >&2; exit 2", nil, "options.exit_codes\nIts output ends:\n  why"},
		{"errorformat", "echo bad flag; exit 1", nil, "printed no diagnostic"},
		{"errorformat", one + "echo 'Traceback (most recent call last):' >&2; exit 1", nil, "could not do its work"},
		{"errorformat", "echo 'Traceback (most recent call last):' >&2", nil, "could not do its work"},
		{"errorformat", "echo same.py:1: cannot be loaded; exit 1", set{"crash_pattern": "cannot be loaded"},
			"crash_pattern"},
		{"errorformat", one + "exit 1", set{"exit_codes": []int{}}, "exited with code 1"},
		{"errorformat", "echo ' --> ./a.py(2,1)'", nil, "no pattern reads"},
		{"errorformat", one + "echo gave up", set{"crash_pattern": "^gave up$"}, "crash_pattern"},
		{"errorformat", "echo /container/a.py:2: m", nil, "does not exist"},
		{"errorformat", "head -c 70000000 /dev/zero", nil, "more than 64 MiB"},
		{"errorformat", "echo 'same.py:1: x (typecheck)'; exit 1 # golangci-lint", nil, "does not compile"},
		{"sarif", "true", nil, "did not print sarif"},
		{"sarif", "echo 0 issues. # golangci-lint", nil, "--output.sarif.path=stdout"},
		{"sarif", "echo {}", nil, `no "runs"`},
		{"sarif", sarif(``), nil, `without "results"`},
		{"sarif", sarif(`"results":[],"invocations":[{"executionSuccessful":false}]`), nil, "executionSuccessful"},
		{"sarif", sarif(`"results":[],"invocations":[{"toolExecutionNotifications":[{"level":"error",` +
			`"message":{"text":"no parser"}}]}]`), nil, "no parser"},
		{"sarif", sarif(`"results":[{"level":"error","message":{"text":"m"}}]`), nil, "names no file"},
		{"rdjson", sarif(`"results":[]`), nil, `no "diagnostics"`},
		{"rdjson", "echo null", nil, "did not print rdjson"},
		{"rdjsonl", prints(`{"diagnostics":[]}`), nil, `no "message"`},
		{"rdjsonl", prints(`{"message":"cu`), nil, "did not print rdjsonl"},
		{"findings", "echo {}", nil, `no "findings"`},
		{"findings", prints(`{"status":"incomplete","findings":[]}`), nil, `status as "incomplete"`},
		{"xml", "", nil, "format"},
		{"sarif", "", set{"command": []string{}}, "names no program"},
		{"sarif", "", set{"command": []string{"go vet"}}, "an item of its own"},
		{"sarif", "", set{"dir": "../x"}, "inside the repository"},
		{"sarif", "", set{"dir": "x"}, "not in the reviewed files"},
		{"sarif", "", set{"errorformat": []string{"govet"}}, "has no use"},
		{"errorformat", "", set{"errorformat": []string{"go-vet"}}, "govet"},
		{"errorformat", "", set{"crash_pattern": "("}, "crash_pattern"},
	} {
		got := lint(t, c.format, c.script, c.options)
		if !strings.HasPrefix(got, "error: ") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want an error with %q", c.script, got, c.want)
		}
	}
}

func TestProgramComesFromTheConfigsFolder(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "lint"), []byte("#!/bin/sh\necho lint:1: trusted\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	got := outline(sdktest.Review(t, New(), sdktest.Fixture{
		After: map[string]string{"lint": "the change's own\n"}, Dir: dir,
		Options: set{"command": []string{"./lint"}, "format": "errorformat"},
	}))
	if got != "lint:1 medium trusted" {
		t.Error(got)
	}
}

func TestDirIsNotReachedThroughALink(t *testing.T) {
	checkout := t.TempDir()
	if err := os.Symlink(t.TempDir(), filepath.Join(checkout, "sub")); err != nil {
		t.Fatal(err)
	}
	got := outline(review(t.Context(), sdk.Input{Checkout: checkout,
		Options: sdk.Options{JSON: []byte(`{"command":["true"],"format":"errorformat","dir":"sub"}`)}}))
	if !strings.Contains(got, "symbolic link") {
		t.Errorf("got %q", got)
	}
}

func TestManyFilesGoInBatches(t *testing.T) {
	files := make([]sdk.File, 3000)
	for i := range files {
		files[i].Path = fmt.Sprintf("folder/file-%d.py", i)
	}
	count := 0
	for _, batch := range (workspace{root: "/r", dir: "/r"}).arguments(files) {
		if count += len(batch); len(strings.Join(batch, " ")) > maxArguments {
			t.Errorf("a batch of %d files is too long", len(batch))
		}
	}
	if count != len(files) {
		t.Errorf("%d files were passed", count)
	}
}

func TestGoVet(t *testing.T) {
	t.Setenv("GOPROXY", "off")
	const sum = " h1:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=\n"
	const sums = "example.invalid/x v1.0.0" + sum + "example.invalid/x v1.0.0/go.mod" + sum
	const old = "package m\n\nfunc Old(x int) {\n\tx = x\n}\n"
	for name, c := range map[string]struct {
		others map[string]string
		want   string
	}{
		"finds": {nil, "m.go:8 medium self-assignment of y"},
		"broken package": {map[string]string{"b.go": "package m\n\nvar _ = missing\n"},
			"error: go could not do its work"},
		"broken syntax": {map[string]string{"b.go": "package m\n\nfunc {\n"}, "error: go could not do its work"},
		"broken header": {map[string]string{"b.go": "pakage m\n"}, "error: go could not do its work"},
		"open comment":  {map[string]string{"b.go": "package m\n/* x\n"}, "error: go could not do its work"},
		"broken go.mod": {map[string]string{"go.mod": "module m\n\nrequier x v1.0.0\n"},
			"error: go could not do its work"},
		"missing embed": {map[string]string{
			"b.go": "package m\n\nimport _ \"embed\"\n\n//go:embed none\nvar s string\n",
		}, "error: go "},
		"no download": {map[string]string{"b.go": "package m\n\nimport _ \"example.invalid/x\"\n",
			"go.mod": "module m\n\ngo 1.26\n\nrequire example.invalid/x v1.0.0\n", "go.sum": sums}, "error: go "},
		"missing import": {map[string]string{"b.go": "package m\n\nimport _ \"m/none\"\n"},
			"error: go could not do its work"},
		"broken dependency": {map[string]string{"b.go": "package m\n\nimport _ \"m/d\"\n",
			"d/d.go": "package d\n\nvar _ = missing\n"}, "error: go could not do its work"},
	} {
		t.Run(name, func(t *testing.T) {
			before := map[string]string{"go.mod": "module m\n\ngo 1.26\n", "m.go": old}
			maps.Copy(before, c.others)
			after := maps.Clone(before)
			after["m.go"] += "\nfunc New(y int) {\n\ty = y\n}\n"
			got := outline(sdktest.Review(t, New(), sdktest.Fixture{
				Before: before, After: after,
				Options: set{"command": []string{"go", "vet", "./..."}, "format": "errorformat",
					"errorformat": []string{"govet"}},
			}))
			if t.Log(got); !strings.HasPrefix(got, c.want) || strings.Contains(got, "of x") {
				t.Errorf("want %s", c.want)
			}
		})
	}
}
