package timetext

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTimesAsOperatorsTypeThem(t *testing.T) {
	now := time.Date(2027, 3, 10, 15, 0, 0, 0, time.FixedZone("CET", 3600))
	for text, want := range map[string]string{
		"14:05":                     "03-10 13:05:00",
		"15:05":                     "03-09 14:05:00",
		"9:05:30":                   "03-10 08:05:30",
		"2:05 PM":                   "03-10 13:05:00",
		"14:05 UTC":                 "03-09 14:05:00",
		"yesterday 14:05":           "03-09 13:05:00",
		"today":                     "03-09 23:00:00",
		"10m ago":                   "03-10 13:50:00",
		"-1h30m":                    "03-10 12:30:00",
		"2 days ago":                "03-08 14:00:00",
		"1 hour 5 minutes ago":      "03-10 12:55:00",
		"2027-03-01":                "02-28 23:00:00",
		"2027-03-01 14:05:06 CET":   "03-01 13:05:06",
		"2027-03-01T14:05:06.5Z":    "03-01 14:05:06",
		"2027-03-01T14:05:06-05:00": "03-01 19:05:06",
	} {
		got, err := Parse(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, want, got.UTC().Format("01-02 15:04:05"), text)
	}
	for _, text := range []string{"", "ago", "0", "25:00", "14:05 PST", "01/02/2027", "2027-03-11", "today 16:00", "2 months ago"} {
		_, err := Parse(text, now)
		assert.Error(t, err, text)
	}
}
