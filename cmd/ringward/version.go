package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
)

// version is set by a release build: -ldflags "-X main.version=v1.2.3".
var version string

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(version, info.Main.Version, "(devel)")
	}
	return cmp.Or(version, "(devel)")
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  checkArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			output.Line(cmd.OutOrStdout(), "ringward %s %s %s/%s", currentVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return nil
		},
	}
}
