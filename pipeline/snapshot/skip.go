package snapshot

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/empanel-dev/empanel/pipeline/internal/glob"
	"github.com/empanel-dev/empanel/pipeline/internal/notebook"
)

const (
	skipExcluded   = "excluded by the config"
	skipLock       = "lock file"
	skipVendored   = "vendored"
	skipGenerated  = "generated"
	skipBinary     = "binary"
	skipWasText    = "binary, but was text before this change"
	skipLFS        = "Git LFS pointer"
	skipTooLarge   = "too large (over 16 MiB)"
	skipSecret     = "untracked and looks like a secret"
	skipDismissals = "dismissed findings"
	skipDenied     = "cannot be read; check its permissions"
	skipOutputs    = "only the notebook's outputs, attachments or metadata changed"
	skipNested     = "untracked nested repository"
)

// All of these are in lower case.
var (
	vendorFolders = strings.Fields(`vendor node_modules bower_components third_party third-party .venv site-packages`)

	// generatedKinds holds, for each generator, the endings of the names that it writes.
	generatedKinds = [][]string{
		{".pb.go", ".pb.gw.go"}, {".pb.cc", ".pb.h"}, {"_pb2.py", "_pb2.pyi", "_pb2_grpc.py"}, {"_pb.js", "_pb.d.ts"},
		{".min.js", ".min.mjs"}, {".min.css"}, {".js.map", ".mjs.map", ".css.map"},
		{".designer.cs"}, {".g.cs"}, {".g.dart", ".freezed.dart"},
	}

	secretNames = strings.Fields(`.envrc .netrc _netrc .npmrc .pypirc .pgpass .htpasswd .git-credentials .dev.vars
		id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk kubeconfig credentials credentials.json
		secrets.json secrets.yaml secrets.yml secrets.toml`)
	secretSuffixes = strings.Fields(`.env .pem .key .p8 .p12 .pfx .ppk .jks .keystore .kdbx
		.tfvars .tfstate .tfstate.backup`)
	sampleWords = strings.Fields(`example sample template dist defaults`)
)

func looksSecret(name string) bool {
	name = strings.ToLower(path.Base(name))
	if strings.HasPrefix(name, ".env.") || strings.HasPrefix(name, ".env-") || strings.HasSuffix(name, ".env") {
		words := strings.FieldsFunc(name, func(r rune) bool { return r == '.' || r == '-' })
		return !hasAny(words, sampleWords)
	}
	return slices.Contains(secretNames, name) || hasSuffix(name, secretSuffixes)
}

func hasAny(words, wanted []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
}

func hasSuffix(name string, suffixes []string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

func isVendorFolder(name string) bool { return slices.Contains(vendorFolders, strings.ToLower(name)) }

// vendorFolder returns the outermost folder above file that is named like one of vendored code, or "".
func vendorFolder(file string) string {
	for _, dir := range foldersAbove(file) {
		if isVendorFolder(path.Base(dir)) {
			return dir
		}
	}
	return ""
}

// kindOf returns the kind of lock file or generated file that a name is, and its label. Both are "" for any other.
func kindOf(name string) (kind, label string) {
	name = strings.ToLower(name)
	if _, ok := lockFiles[name]; ok {
		return name, skipLock
	}
	if prefix := "zz_generated"; strings.HasPrefix(name, prefix) {
		return prefix + path.Ext(name), skipGenerated
	}
	for _, suffixes := range generatedKinds {
		if hasSuffix(name, suffixes) {
			return suffixes[0], skipGenerated
		}
	}
	return "", ""
}

// judge decides which files are skipped.
type judge struct {
	rules      Rules
	objects    *objects
	attributes *attributes
	precedent  *precedent
}

func (s *Snapshot) judge(rules Rules) judge {
	tree := s.Base
	if rules.Gate {
		tree = s.Tip
	}
	return judge{rules, s.store.objects, newAttributes(tree), &precedent{tip: s.Tip}}
}

// side is what one side of a changed file is.
type side struct {
	content
	// label is a reason to skip that Include overrides, as it does not one of the content.
	label string
	// doubted is a label that a gate did not take.
	doubted string
	// handwritten is set when an attribute says that the file is not generated.
	handwritten bool
}

// verdict is what becomes of a changed file.
type verdict struct {
	skip string
	// hidden says that no gate may pass with the file skipped.
	hidden bool
	// whole shows the head in place of a diff.
	whole         bool
	before, after side
}

// decide lets no file hide by a change to itself: a label counts only if every side that exists has one.
func (j judge) decide(c change) (v verdict, err error) {
	excluded := glob.Match(j.rules.Exclude, c.path) && glob.Match(j.rules.Exclude, c.basePath())
	switch {
	case c.skip != "":
		return verdict{skip: c.skip, hidden: j.rules.Gate && c.tracked && !excluded}, nil
	case c.onlyDismissals():
		return verdict{skip: skipDismissals}, nil
	case excluded:
		return verdict{skip: skipExcluded}, nil
	}
	isNew, headerCounts, err := j.standing(c)
	if err != nil {
		return v, err
	}
	if v.before, err = j.byName(c.basePath(), false); err != nil {
		return v, err
	}
	if v.after, err = j.byName(c.path, isNew); err != nil {
		return v, err
	}
	// An added or deleted file is judged by the one side that it has.
	from, to := cmp.Or(c.before, c.after), cmp.Or(c.after, c.before)
	included := glob.Match(j.rules.Include, c.path)
	labelled := func() bool { return !included && v.before.label != "" && v.after.label != "" && to.regular() }
	if labelled() {
		return verdict{skip: v.after.label}, nil
	}
	if v.after.content, err = j.objects.sniff(to, notebook.Named(c.path)); err != nil {
		return v, err
	}
	if v.before.content = v.after.content; from != to {
		if v.before.content, err = j.objects.sniff(from, v.after.cells != nil); err != nil {
			return v, err
		}
	}
	v.before.takeHeader(true)
	v.after.takeHeader(headerCounts)
	if v.after.doubted != "" && isBulkyLock(c.path, v.after.text) {
		v.after.label = skipLock
	}
	if labelled() {
		return verdict{skip: v.after.label}, nil
	}
	if included || !to.regular() {
		v.after.doubted = ""
	}

	wasText := c.before.regular() && v.before.unreadable == ""
	wasReviewed := wasText && len(v.before.text) > 0 && (included || v.before.label == "")
	v.skip = v.after.unreadable
	edited := !isNew && v.editsBinarySource(c)
	v.hidden = j.rules.Gate && v.skip != "" && (wasReviewed || edited || isNew && looksLikeSource(c.path, v.after.text))
	v.whole = c.kind == "unchanged" || v.before.unreadable == skipBinary || v.before.unreadable == skipTooLarge ||
		v.after.cells != nil && v.before.cells == nil
	switch {
	case c.kind == "modified" && c.before.mode == c.after.mode && sameCells(v.before.content, v.after.content):
		v.skip = skipOutputs
	case v.hidden && v.skip == skipBinary && utf8.Valid(v.after.text):
		v.skip, v.hidden, v.whole = "", false, !edited || !utf8.Valid(v.before.text)
	case v.skip == skipBinary && v.before.unreadable == "":
		v.skip = skipWasText
	case v.skip == skipLFS && v.before.unreadable == "" && !v.hidden:
		v.skip = ""
	}
	return v, nil
}

func (j judge) onlyMoved(c change, v verdict) bool {
	return c.kind == "renamed" && c.before == c.after && c.after.regular() && !v.whole &&
		cmp.Or(v.before.label, v.after.label, v.after.doubted) == "" &&
		!glob.Match(j.rules.Exclude, c.path) && !glob.Match(j.rules.Exclude, c.oldPath)
}

func (s *side) takeHeader(counts bool) {
	switch {
	case !s.header || s.handwritten:
	case counts:
		s.label = cmp.Or(s.label, skipGenerated)
	default:
		s.doubted = cmp.Or(s.doubted, skipGenerated)
	}
}

// byName labels a file by its attributes and its path. The path of one that is new to a gate needs a precedent.
func (j judge) byName(file string, isNew bool) (side, error) {
	set, err := j.attributes.of(file)
	if err != nil {
		return side{}, err
	}
	generated, decided := set[attrGenerated]
	s := side{handwritten: decided && !generated}
	claim := func(label, name string, known func(string) (bool, error)) {
		if name == "" || s.label != "" || err != nil {
			return
		}
		ok := !isNew
		if isNew {
			ok, err = known(name)
		}
		if ok {
			s.label = label
		} else {
			s.doubted = cmp.Or(s.doubted, label)
		}
	}
	if vendored, decided := set[attrVendored]; vendored {
		s.label = skipVendored
	} else if !decided {
		claim(skipVendored, vendorFolder(file), j.precedent.hasFolder)
	}
	if kind, label := kindOf(path.Base(file)); label == skipLock || !decided {
		claim(label, kind, j.precedent.hasKind)
	}
	if generated {
		s.label = cmp.Or(s.label, skipGenerated)
	}
	return s, err
}
