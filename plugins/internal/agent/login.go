package agent

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// FirstSet returns the name of the first of the variables that has a value, or "".
func FirstSet(names ...string) string {
	for _, name := range names {
		if os.Getenv(name) != "" {
			return name
		}
	}
	return ""
}

// Home returns the folder that the variable names, or else the given one in the user's home.
func Home(variable, folder string) string {
	if dir := os.Getenv(variable); dir != "" {
		return dir
	}
	home, _ := os.UserHomeDir()
	return filepath.Join(home, folder)
}

// ReadJSON reports whether an agent's file could be read and decoded. Pi and Gemini CLI allow
// comments in theirs, and Pi a comma before a closing bracket.
func ReadJSON(path string, into any) bool {
	text, err := os.ReadFile(path)
	if err == nil && !json.Valid(text) {
		text = trailingComma().ReplaceAll(comment().ReplaceAll(text, []byte("$1")), []byte("$1$2"))
	}
	return err == nil && json.Unmarshal(text, into) == nil
}

// Each matches a string first, so that what is in one stays.
var (
	comment       = Pattern(`("(?:\\.|[^"\\])*")|//.*|/\*(?s:.*?)\*/`)
	trailingComma = Pattern(`("(?:\\.|[^"\\])*")|,(\s*[\]}])`)
)

// Overrides is the warning that a variable is used in place of a subscription.
func Overrides(variable, login string) string {
	return variable + " overrides " + login + ", so calls are not charged to your plan; " +
		"to use the plan, unset the variable, or add `" + variable + "=` to the executor's env"
}

// Found says where an agent is and, if that is known, which login or key it uses.
func Found(title, path, uses string) string {
	if uses == "" {
		return title + " is at " + path
	}
	return title + " is at " + path + " and uses " + uses
}
