package glob

import (
	"path"
	"slices"
	"strings"
)

// Auto is the entry of guidelines that stands for the files that [RuleFile] knows.
const Auto = "auto"

// The kinds of rule file, the most useful to a review first.
const (
	ToolRules = iota
	StyleGuide
	ContributorGuide
)

// All of these are in lower case, and start at the folder that the file governs.
var (
	toolFiles = []string{
		".cursor/bugbot.md", ".gemini/styleguide.md", ".greptile/rules.md", ".greptile/config.json", "greptile.json",
		".coderabbit.yaml", ".coderabbit.yml", "best_practices.md", ".windsurfrules", ".clinerules", "agent.md",
	}
	// toolFolders gives the endings of the rule files in a folder and below.
	toolFolders = []struct {
		dir     string
		endings []string
	}{
		{".cursor/rules", []string{".mdc", ".md"}},
		{".github/instructions", []string{".instructions.md"}},
		{".windsurf/rules", []string{".md"}},
		{".clinerules", []string{".md", ".txt"}},
	}
	docFolders = []string{"docs", "doc", "documentation"}
	// Other folders of the docs are about the product, or are translations.
	docSections = []string{
		"internals", "dev", "devel", "developer", "developers", "development", "contributing", "markdown", "source",
		"en",
	}
	// A guide's name is compared without its ending, hyphens and underscores.
	guideEndings = []string{"", ".md", ".markdown", ".rst", ".txt", ".adoc"}
	styleGuides  = []string{
		"codestyle", "codingstyle", "styleguide", "codingstandards", "codingguidelines", "codingconventions",
		"codeconventions", "codereview",
	}
	contributorGuides = []string{"contributing", "contribute", "hacking"}
)

// RuleFile reports whether projects or review tools keep rules at that path, of what kind, and for which folder.
func RuleFile(file string) (dir string, kind int, ok bool) {
	for at := 0; ; {
		if kind, ok = ruleKind(strings.ToLower(file[at:]), at == 0); ok {
			return path.Clean(file[:at]), kind, true
		}
		slash := strings.IndexByte(file[at:], '/')
		if slash < 0 {
			return "", 0, false
		}
		at += slash + 1
	}
}

func ruleKind(file string, atRoot bool) (kind int, ok bool) {
	if slices.Contains(toolFiles, file) {
		return ToolRules, true
	}
	for _, folder := range toolFolders {
		if strings.HasPrefix(file, folder.dir+"/") {
			// Cline keeps its commands there too.
			return ToolRules, !strings.HasPrefix(file, ".clinerules/workflows/") &&
				slices.ContainsFunc(folder.endings, func(ending string) bool { return strings.HasSuffix(file, ending) })
		}
	}
	dir, ending := path.Dir(file), path.Ext(file)
	if dir != "." && !holdsGuides(dir) || !slices.Contains(guideEndings, ending) {
		return 0, false
	}
	name := strings.ReplaceAll(strings.ReplaceAll(strings.TrimSuffix(path.Base(file), ending), "-", ""), "_", "")
	// Further down, these two words mostly name a part of the product.
	if slices.Contains(styleGuides, name) || atRoot && (name == "style" || name == "conventions") {
		return StyleGuide, true
	}
	return ContributorGuide, slices.Contains(contributorGuides, name) ||
		name == "pullrequests" && path.Base(dir) == "contributing"
}

func holdsGuides(dir string) bool {
	top, section, nested := strings.Cut(dir, "/")
	return dir == ".github" || dir == ".gitlab" ||
		slices.Contains(docFolders, top) && (!nested || slices.Contains(docSections, section))
}

// LeadsToRules reports whether a folder, named from the one that it would govern, may have rule files in or below it.
func LeadsToRules(dir string) bool {
	dir = strings.ToLower(dir)
	for _, folder := range toolFolders {
		if strings.HasPrefix(folder.dir+"/", dir+"/") || strings.HasPrefix(dir, folder.dir+"/") {
			return true
		}
	}
	return holdsGuides(dir) || slices.ContainsFunc(toolFiles, func(file string) bool { return path.Dir(file) == dir })
}
