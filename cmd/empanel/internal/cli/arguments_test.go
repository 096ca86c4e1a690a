package cli

import (
	"strings"
	"testing"
)

func TestWrongArgumentsLeadToTheHelp(t *testing.T) {
	for args, want := range map[string]string{
		"plugins new": "an argument is missing from `empanel plugins new NAME [flags]`; " +
			"see `empanel plugins new --help`",
		"show a b":   `"b" is an argument too many for ` + "`empanel show [RUN] [flags]`; see `empanel show --help`",
		"config foo": `unknown command "foo" for "empanel config"; see ` + "`empanel config --help`",
	} {
		root := (&app{}).root()
		root.SetArgs(strings.Fields(args))
		if err := root.Execute(); err == nil || err.Error() != want {
			t.Errorf("%s: %v", args, err)
		}
	}
}
