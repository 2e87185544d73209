package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// envAnnotation is the key under which a flag keeps the name of its variable.
const envAnnotation = "ringward_env"

// allowEnv lets the named flags come from the environment: --data-dir from
// RINGWARD_DATA_DIR. A flag wins over its variable, and an empty variable counts as unset.
func allowEnv(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		variable := "RINGWARD_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		cmd.Flags().Lookup(name).Usage += " [$" + variable + "]"
		_ = cmd.Flags().SetAnnotation(name, envAnnotation, []string{variable}) // the flag exists
	}
}

// allowEnvForAll is allowEnv for every flag that cmd has so far.
func allowEnvForAll(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[envAnnotation] == nil {
			allowEnv(cmd, flag.Name)
		}
	})
}

// readEnv sets the flags that were not given from their variables.
func readEnv(cmd *cobra.Command) error {
	var unset []*pflag.Flag
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[envAnnotation] != nil && !flag.Changed {
			unset = append(unset, flag)
		}
	})
	for _, flag := range unset {
		variable := flag.Annotations[envAnnotation][0]
		value := os.Getenv(variable)
		if value == "" {
			continue
		}
		if err := cmd.Flags().Set(flag.Name, value); err != nil {
			return usagef("%s: %w", variable, err)
		}
	}
	return nil
}
