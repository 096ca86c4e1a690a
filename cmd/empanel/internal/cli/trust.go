package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

func (a *app) trustCommand() *cobra.Command {
	var f configFlags
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Allow this repository's config to start programs and set endpoints",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			root, err := snapshot.TopLevel(cmd.Context(), ".")
			if err != nil {
				return err
			}
			_, err = config.Load(cmd.Context(), a.configOptions(f, root))
			untrusted, ok := errors.AsType[*config.UntrustedError](err)
			if !ok {
				return err
			}
			for _, setting := range untrusted.Settings {
				fmt.Println("Trusted:", report.Line(setting))
			}
			return untrusted.Trust(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&f.pipeline, "pipeline", "", "trust .empanel/`NAME`.yaml")
	return cmd
}
