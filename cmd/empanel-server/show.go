package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/review"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
)

// errIncomplete gives the exit code that `empanel show` has for such a review.
var errIncomplete = errors.New("the review is incomplete")

func showCommand() *cobra.Command {
	var temporal connection
	var options report.Options
	cmd := &cobra.Command{
		Use: "show FORGE OWNER/NAME NUMBER", Short: "Print a pull request's latest review, once it has ended",
		Args: cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			number, err := strconv.Atoi(args[2])
			if err != nil {
				return errors.New("the last argument must be the pull request's number")
			}
			c, err := temporal.dial(cmd.Context())
			if err != nil {
				return err
			}
			defer c.Close()
			result, err := review.Result(cmd.Context(), c, review.Pull{Forge: args[0], Repo: args[1], Number: number})
			if err != nil {
				return err
			}
			err = report.Write(cmd.OutOrStdout(), result, options)
			if err != nil || result.Status != pipeline.Incomplete {
				return err
			}
			return errIncomplete
		},
	}
	temporal.register(cmd.Flags(), true)
	cmd.Flags().StringVar(&options.Format, "format", "text", "one of "+strings.Join(report.Formats(), ", "))
	return cmd
}
