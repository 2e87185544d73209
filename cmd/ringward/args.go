package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// argNames returns the arguments in a command's Use line, which is their only
// description. There, [NAME] may be left out and NAME... may be repeated.
func argNames(cmd *cobra.Command) []string {
	var names []string
	for _, word := range strings.Fields(cmd.Use)[1:] {
		if strings.HasPrefix(word, "-") {
			break // the rest are flags that the command needs
		}
		names = append(names, word)
	}
	return names
}

func isOptional(argName string) bool   { return strings.HasPrefix(argName, "[") }
func isRepeatable(argName string) bool { return strings.Contains(argName, "...") }

// checkArgs checks the number of arguments against the command's Use line.
func checkArgs(cmd *cobra.Command, args []string) error {
	names := argNames(cmd)
	for i, name := range names {
		if i >= len(args) && !isOptional(name) {
			return fmt.Errorf("%s is missing", strings.TrimSuffix(name, "..."))
		}
		if isRepeatable(name) {
			return nil
		}
	}
	if len(args) > len(names) {
		return fmt.Errorf("unexpected argument %q", args[len(names)])
	}
	return nil
}

// kindOfArg returns what the argument at an index stands for, such as "RING" or
// "ID". It returns "" if the command takes none there.
func kindOfArg(cmd *cobra.Command, index int) string {
	for i, name := range argNames(cmd) {
		if i == index || isRepeatable(name) {
			return strings.Trim(name, "[].")
		}
	}
	return ""
}

func parseChangeID(ringName, text string) (uint64, error) {
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil || id == 0 {
		return 0, usagef("CHANGE must be a number that 'ringward status %s' shows, not %q", ringName, text)
	}
	return id, nil
}

func parseEpoch(ringName, text string) (uint64, error) {
	epoch, err := strconv.ParseUint(text, 10, 64)
	if err != nil || epoch == 0 {
		return 0, usagef("EPOCH must be a number that 'ringward history %s' shows, not %q", ringName, text)
	}
	return epoch, nil
}
