package main

import (
	"github.com/spf13/cobra"

	"github.com/ringward/ringward/sidecar/check"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check RING",
		Short: "Check the members of a timed ring, and mark them up or down",
		Long: `Check each member of a timed ring, by TCP or HTTP, until Ctrl-C. A server that
hangs fails too. Any number of checkers may run. Together they never leave more than
half of the members down, and never bring up one that an operator marked down.`,
		Example: `  ringward check cache
  ringward check web --http /healthz`,
	}
	config := check.Config{Interval: check.DefaultInterval, Timeout: check.DefaultTimeout}
	cmd.Flags().Func("http", "`PATH` to GET, which must answer 2xx (default: check by TCP)", func(path string) error {
		config.Path = path
		return check.ValidatePath(path)
	})
	cmd.Flags().BoolVar(&config.ConnectOnly, "connect-only", false, "pass a server that takes a connection, even if it hangs")
	cmd.MarkFlagsMutuallyExclusive("http", "connect-only")
	positiveDurationFlag(cmd, &config.Interval, "interval", "`DURATION` between checks")
	positiveDurationFlag(cmd, &config.Timeout, "timeout", "`DURATION` that one check may take")
	countFlag(cmd, &config.Fall, "fall", "failures in a row mark a member down")
	showDefault(cmd, "fall", check.DefaultFall)
	countFlag(cmd, &config.Rise, "rise", "passes in a row mark it up; more if it keeps going down")
	showDefault(cmd, "rise", check.DefaultRise)
	return remoteCommand(cmd, func(c *call, args []string) (err error) {
		config.Logger, err = c.log()
		if err != nil {
			return err
		}
		follower, err := c.dialRing(c.followerConfig(args[0]), config.Logger)
		if err != nil {
			return err
		}
		defer follower.Close()
		checker, err := check.New(follower, c.Client, config)
		if err != nil {
			return err
		}
		config.Logger.Info("checking", "ring", args[0], "members", follower.Ring().NumNodes())
		return checker.Run(c.ctx())
	})
}
