package render

import (
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
)

// Partitions shows each node's partitions.
func Partitions(w io.Writer, partitions wire.Partitions) error {
	t := output.NewTable(w, "NODE", "COUNT", "PARTITIONS")
	for _, id := range slices.Sorted(maps.Keys(partitions.Nodes)) {
		numbers := partitions.Nodes[id]
		t.Row(id, strconv.Itoa(len(numbers)), runs(numbers))
	}
	return t.Flush()
}

// runs writes sorted numbers as in "0-3,7".
func runs(numbers []int) string {
	var parts []string
	for len(numbers) > 0 {
		length := 1
		for length < len(numbers) && numbers[length] == numbers[0]+length {
			length++
		}
		part := strconv.Itoa(numbers[0])
		if length > 1 {
			part += "-" + strconv.Itoa(numbers[length-1])
		}
		parts = append(parts, part)
		numbers = numbers[length:]
	}
	return strings.Join(parts, ",")
}
