package snapshot

import (
	"bytes"
	"cmp"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/empanel-dev/empanel/pipeline/internal/glob"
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
	skipNested     = "untracked nested repository"
)

// All of these are in lower case.
var (
	lockFiles = strings.Fields(`package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb
		deno.lock go.sum go.work.sum cargo.lock gemfile.lock composer.lock poetry.lock pipfile.lock uv.lock pdm.lock
		pixi.lock conda-lock.yml mix.lock pubspec.lock podfile.lock package.resolved packages.lock.json paket.lock
		gradle.lockfile flake.lock .terraform.lock.hcl module.bazel.lock chart.lock renv.lock`)
	vendorFolders = strings.Fields(`vendor node_modules bower_components third_party third-party .venv site-packages`)

	generatedSuffixes = strings.Fields(`.pb.go .pb.gw.go .pb.cc .pb.h _pb2.py _pb2.pyi _pb2_grpc.py _pb.js _pb.d.ts
		.min.js .min.mjs .min.css .js.map .mjs.map .css.map .designer.cs .g.cs .g.dart .freezed.dart`)

	secretNames = strings.Fields(`.envrc .netrc _netrc .npmrc .pypirc .pgpass .htpasswd .git-credentials .dev.vars
		id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk kubeconfig credentials credentials.json
		secrets.json secrets.yaml secrets.yml secrets.toml`)
	secretSuffixes = strings.Fields(`.env .pem .key .p8 .p12 .pfx .ppk .jks .keystore .kdbx
		.tfvars .tfstate .tfstate.backup`)
	sampleWords = strings.Fields(`example sample template dist defaults`)
)

// generatedHeader wants a comment that opens with the claim, so that prose about generated code passes.
var generatedHeader = regexp.MustCompile(`(?im)^[ \t]*(//+|#|/\*+| \*|<!--|--|;+|%+|""")[ \t]*` +
	`(@generated\b|<auto-?generated|` +
	`(code |this (file|code) (is|was) )?(auto-?|automatically )?generated\b.*\bdo not (edit|modify))`)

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

// judge decides which files are skipped.
type judge struct {
	rules      Rules
	objects    *objects
	attributes *attributes
}

func (s *Snapshot) judge(rules Rules) judge {
	tree := s.Base
	if rules.Gate {
		tree = s.Tip
	}
	return judge{rules: rules, objects: s.store.objects, attributes: newAttributes(tree)}
}

// side is what one side of a changed file is.
type side struct {
	// label is a reason to skip that Include overrides, and content is one that it does not.
	label, content string
	// handwritten is set when an attribute says that the file is not generated.
	handwritten bool
}

// decide returns the reason to skip c, if any, and whether to show the head whole in place of a diff.
// A file cannot hide by a change to itself: a label counts only if every side that exists has one.
func (j judge) decide(c change) (skip string, whole bool, err error) {
	if c.skip != "" {
		return c.skip, false, nil
	}
	if c.onlyDismissals() {
		return skipDismissals, false, nil
	}
	if glob.Match(j.rules.Exclude, c.path) && glob.Match(j.rules.Exclude, c.basePath()) {
		return skipExcluded, false, nil
	}
	// An added or deleted file is judged by the one side that it has.
	from, to := cmp.Or(c.before, c.after), cmp.Or(c.after, c.before)
	before, err := j.byName(c.basePath())
	if err != nil {
		return "", false, err
	}
	after, err := j.byName(c.path)
	if err != nil {
		return "", false, err
	}
	included := glob.Match(j.rules.Include, c.path)
	labelled := func() bool { return !included && before.label != "" && after.label != "" && to.regular() }
	if labelled() {
		return after.label, false, nil
	}
	content, generated, err := j.sniff(to)
	if err != nil {
		return "", false, err
	}
	generated = generated && (!j.rules.Gate || c.before.exists())
	after.add(content, generated)
	if from != to {
		if content, generated, err = j.sniff(from); err != nil {
			return "", false, err
		}
	}
	before.add(content, generated)
	switch {
	case labelled():
		return after.label, false, nil
	case after.content == skipLFS && before.content == "":
		return "", false, nil
	case after.content == skipBinary && before.content == "":
		if data, err := j.objects.read(to.id, maxFileBytes); err != nil || j.rules.Gate && utf8.Valid(data) {
			return "", true, err
		}
		return skipWasText, false, nil
	}
	return after.content, c.kind == "unchanged" || before.content == skipBinary || before.content == skipTooLarge, nil
}

func (s *side) add(content string, generated bool) {
	s.content = content
	if generated && !s.handwritten {
		s.label = cmp.Or(s.label, skipGenerated)
	}
}

func (j judge) byName(file string) (side, error) {
	set, err := j.attributes.of(file)
	if err != nil {
		return side{}, err
	}
	dir, name := path.Split(strings.ToLower(file))
	generated, decided := set[attrGenerated]
	s := side{handwritten: decided && !generated}
	if !decided {
		generated = hasSuffix(name, generatedSuffixes) || strings.HasPrefix(name, "zz_generated")
	}
	vendored, decided := set[attrVendored]
	if !decided {
		vendored = hasAny(strings.Split(dir, "/"), vendorFolders)
	}
	switch {
	case vendored:
		s.label = skipVendored
	case slices.Contains(lockFiles, name):
		s.label = skipLock
	case generated:
		s.label = skipGenerated
	}
	return s, nil
}

// sniff returns the reason, if any, why e cannot be read as text, and whether it has a generated-code header.
func (j judge) sniff(e entry) (content string, generated bool, err error) {
	if !e.regular() {
		return "", false, nil
	}
	data, err := j.objects.read(e.id, maxFileBytes)
	if errors.Is(err, ErrTooLarge) {
		return skipTooLarge, false, nil
	}
	content, generated = sniffData(data)
	return content, generated, err
}

func sniffData(data []byte) (content string, generated bool) {
	switch {
	case isBinary(data):
		return skipBinary, false
	case len(data) < 1024 && bytes.HasPrefix(data, []byte("version https://git-lfs.github.com/spec/v1")) &&
		bytes.Contains(data, []byte("\noid sha256:")):
		return skipLFS, false
	}
	top := bytes.TrimPrefix(data[:min(len(data), 2048)], []byte("\uFEFF"))
	return "", bytes.Contains(bytes.ToLower(top), []byte("generated")) && generatedHeader.Match(top)
}

// isBinary wants a NUL and a share of control bytes, where git takes one NUL as proof: a NUL in a
// comment must not hide a source file. Compressed data is about 10% control bytes.
func isBinary(data []byte) bool {
	if bytes.IndexByte(data, 0) < 0 {
		return false
	}
	control := 0
	for _, b := range data {
		if b < ' ' && (b < '\t' || b > '\r') && b != 0x1b {
			control++
		}
	}
	return control > 2 && control*50 > len(data) || control*4 > len(data)
}
