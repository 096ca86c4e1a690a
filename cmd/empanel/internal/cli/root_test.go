package cli

import (
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryCommandHasAnExample(t *testing.T) {
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		if cmd.Example == "" || cmd.Short == "" {
			t.Errorf("%s lacks an example or a description", cmd.CommandPath())
		}
		for _, args := range invocations(cmd.Example) {
			if err := parse(args); err != nil && cmd.HasParent() { // The root's examples go on in prose.
				t.Errorf("%s: %q: %v", cmd.CommandPath(), args, err)
			}
		}
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	walk((&app{}).root())
}
