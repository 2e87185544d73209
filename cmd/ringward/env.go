package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const envAnnotation = "ringward_env"

// withEnv lets the named flags, or all that are defined so far if none is named,
// come from the environment: --data-dir from RINGWARD_DATA_DIR. A flag wins over
// its variable, and an empty variable counts as unset.
func withEnv(cmd *cobra.Command, names ...string) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[envAnnotation] != nil || len(names) > 0 && !slices.Contains(names, flag.Name) {
			return
		}
		variable := "RINGWARD_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		flag.Usage += " [$" + variable + "]"
		_ = cmd.Flags().SetAnnotation(flag.Name, envAnnotation, []string{variable}) // fails only for an unknown flag
	})
}

func readEnv(cmd *cobra.Command) (err error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		for _, variable := range flag.Annotations[envAnnotation] {
			if value := os.Getenv(variable); value != "" && !flag.Changed && err == nil {
				if failed := cmd.Flags().Set(flag.Name, value); failed != nil {
					err = usagef("%s: %w", variable, failed)
				}
			}
		}
	})
	return err
}
