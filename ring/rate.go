package ring

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Rate is bytes a second. As a limit, zero is none. In JSON it is written as a
// number, and read from a number or from a string that ParseRate accepts.
type Rate int64

// maxRate is exact as a JSON number in every language.
const maxRate = 1e15

// inBits matches the ways to write bits, which would be read as eight times too much.
var inBits = regexp.MustCompile(`[KMGT]i?b(/s)?$|(?i:bps|bits?(/s)?)$`)

// ParseRate reads a rate such as "50MB", "1.5 GiB/s" or "2000000". "none" is zero.
func ParseRate(text string) (Rate, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "none") {
		return 0, nil
	}
	if inBits.MatchString(text) {
		return 0, fmt.Errorf("%.40q may mean bits, and a rate is in bytes a second: write it like 50MB or 50MiB/s", text)
	}
	if strings.Contains(text, ",") {
		return 0, fmt.Errorf("the comma in %.40q could mean two things: write it like 1.5MB or 1500kB", text)
	}
	bytes, err := humanize.ParseBytes(strings.TrimSuffix(strings.ToLower(text), "/s"))
	roundedToZero := bytes == 0 && strings.ContainsAny(text, "123456789")
	if err != nil || bytes > maxRate || roundedToZero {
		return 0, fmt.Errorf("%.40q is not a rate such as 50MB, 50MiB/s or none", text)
	}
	return Rate(bytes), nil
}

// String writes the rate exactly, in the unit that makes it shortest.
func (r Rate) String() string {
	if r == 0 {
		return "none"
	}
	units := []struct {
		name string
		size float64
	}{{"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12}, {"KiB", 1 << 10}, {"MiB", 1 << 20}, {"GiB", 1 << 30}, {"TiB", 1 << 40}}
	shortest := strconv.FormatInt(int64(r), 10) + "B"
	for _, unit := range units {
		text := strconv.FormatFloat(float64(r)/unit.size, 'f', -1, 64) + unit.name
		if float64(r) >= unit.size && len(text) <= len(shortest) {
			shortest = text
		}
	}
	return shortest + "/s"
}

// UnmarshalJSON reads a number or a string.
func (r *Rate) UnmarshalJSON(data []byte) error {
	var number float64
	if json.Unmarshal(data, &number) == nil {
		data = strconv.AppendQuote(nil, strconv.FormatFloat(number, 'f', -1, 64))
	}
	var text string
	if err := json.Unmarshal(data, &text); err != nil {
		return fmt.Errorf(`%.40s is not a rate such as 50000000 or "50MB"`, data)
	}
	parsed, err := ParseRate(text)
	*r = parsed
	return err
}
