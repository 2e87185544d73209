package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
)

const momentHelp = "an epoch, or a time such as 14:05 or '10m ago'"

// moment is an epoch or a time as an operator types it. The zero value is the present.
type moment struct{ admin.When }

func (m *moment) String() string { return "" }
func (m *moment) Type() string   { return "WHEN" }

func (m *moment) Set(text string) (err error) {
	if epoch, err := strconv.ParseUint(text, 10, 64); err == nil && epoch > 0 {
		m.When = admin.When{Epoch: epoch}
		return nil
	}
	m.Epoch = 0
	m.Time, err = parseTime(text, time.Now())
	return err
}

// ringAt fetches a ring, and for a moment in the past says how that was understood.
func (c *call) ringAt(name string, at moment) (*ring.Ring, error) {
	r, err := c.Snapshot(c.ctx(), name, at.When)
	switch {
	case err != nil:
	case at.Epoch != 0:
		say(c.notes(), "Epoch %d (%s) began at %s.", r.Epoch(), r.Phase(), localTime(r.Time()))
	case !at.Time.IsZero():
		say(c.notes(), "At %s, ring %s was in epoch %d (%s), which began at %s.", localTime(at.Time), name, r.Epoch(), r.Phase(), localTime(r.Time()))
	}
	return r, err
}

var (
	errNoTime = errors.New("give a time such as 14:05, 'yesterday 14:05 UTC', '10m ago' or 2006-01-02T15:04:05Z")

	unitWords = regexp.MustCompile(`(s)ec(?:ond)?s?|(m)in(?:ute)?s?|(h)(?:ou)?rs?|(d)ays?`)
	agoForm   = regexp.MustCompile(`^-?(?:(\d{1,4})d)?([\d.][\d.hms]*[hms])?(?:ago)?$`)
	clockForm = regexp.MustCompile(`^(today|yesterday|\d{4}-\d\d-\d\d)?[ t]*(?:(\d\d?:\d\d)(:\d\d(?:\.\d+)?)? *([ap]m)?)? *([a-z]{1,5}|[+-]\d\d(?::?\d\d)?)?$`)
)

// parseTime reads a time that has passed. One with no zone is in now's, and one
// with no date is the latest that fits.
func parseTime(text string, now time.Time) (time.Time, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "now" {
		return now, nil
	}
	if m := agoForm.FindStringSubmatch(unitWords.ReplaceAllString(strings.ReplaceAll(text, " ", ""), "$1$2$3$4")); m != nil && m[1]+m[2] != "" {
		days, _ := strconv.Atoi(m[1])
		rest, err := time.ParseDuration("0s" + m[2])
		if err != nil {
			return time.Time{}, errNoTime
		}
		return now.AddDate(0, 0, -days).Add(-rest), nil
	}
	m := clockForm.FindStringSubmatch(text)
	if m == nil || m[1]+m[2] == "" {
		return time.Time{}, errNoTime
	}
	day, layout, clock := m[1], time.DateOnly, ""
	if m[2] != "" {
		layout, clock = layout+" 15:04", " "+m[2]+m[3]+m[4]
		if m[3] != "" {
			layout += ":05"
		}
		if m[4] != "" {
			layout = strings.Replace(layout, "15", "3", 1) + "pm"
		}
	}
	on := func(daysAgo int) (time.Time, error) {
		return inZone(m[5], now, func(zone *time.Location) (time.Time, error) {
			date := day
			if !strings.Contains(day, "-") {
				date = now.In(zone).AddDate(0, 0, -daysAgo).Format(time.DateOnly)
			}
			return time.ParseInLocation(layout, date+clock, zone)
		})
	}
	t, err := on(0)
	if err == nil && (day == "yesterday" || day == "" && t.After(now)) {
		t, err = on(1)
	}
	if err == nil && t.After(now) {
		err = fmt.Errorf("%s has not come yet", t.Format(time.DateTime+" MST"))
	}
	return t, err
}

// inZone reads a time in the named zone: UTC, an offset, or a name that the
// user's own zone has in summer or winter. Other names mean several things.
func inZone(name string, now time.Time, read func(*time.Location) (time.Time, error)) (time.Time, error) {
	zone := now.Location()
	switch name {
	case "":
	case "z", "utc", "gmt":
		zone = time.UTC
	default:
		if zone = namedZone(strings.ToUpper(name), now); zone == nil {
			return time.Time{}, fmt.Errorf("%q is not your time zone: give UTC, or an offset such as +02:00", strings.ToUpper(name))
		}
	}
	t, err := read(zone)
	if err != nil {
		return t, errNoTime
	}
	return t, nil
}

func namedZone(name string, now time.Time) *time.Location {
	for months := 0; months < 12; months += 3 {
		if own, offset := now.AddDate(0, -months, 0).Zone(); strings.EqualFold(own, name) {
			return time.FixedZone(own, offset)
		}
	}
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		if t, err := time.Parse(layout, name); err == nil {
			_, offset := t.Zone()
			return time.FixedZone(name, offset)
		}
	}
	return nil
}
