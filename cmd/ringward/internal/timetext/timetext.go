// Package timetext reads a time as an operator types it, such as "14:05" or
// "10m ago". It never returns a time that has not come yet, and never guesses a zone.
package timetext

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var errNotATime = errors.New("give a time such as 14:05, 'yesterday 14:05 UTC', '10m ago' or 2006-01-02T15:04:05Z")

// Parse reads a time that has passed. One with no zone is in the zone of now, and
// one with no date is the latest that fits.
func Parse(text string, now time.Time) (time.Time, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "now" {
		return now, nil
	}
	if a, ok := matchAgo(text); ok {
		return a.before(now)
	}
	if c, ok := matchClock(text); ok {
		return c.latest(now)
	}
	return time.Time{}, errNotATime
}

// ParseUpTo is Parse for a time up to which something counts. A time in whole seconds then
// stands for the end of that second, since what is shown at 14:05:07 happened within it.
func ParseUpTo(text string, now time.Time) (time.Time, error) {
	t, err := Parse(text, now)
	isWholeSecond := t.Nanosecond() == 0 && !strings.Contains(text, ".")
	if err != nil || !isWholeSecond {
		return t, err
	}
	return t.Add(time.Second - time.Nanosecond), nil
}

var (
	// unitWord captures the first letter of a unit, such as the m of "minutes".
	unitWord = regexp.MustCompile(`(s)ec(?:ond)?s?|(m)in(?:ute)?s?|(h)(?:ou)?rs?|(d)ays?`)
	// agoForm matches "2d3h30mago" or "-10m". It captures the days, and the rest.
	agoForm = regexp.MustCompile(`^-?(?:(\d{1,4})d)?([\d.][\d.hms]*[hms])?(?:ago)?$`)
)

// ago is a time such as "2 days 3 hours ago". Either part may be empty.
type ago struct {
	days     string // "2"
	duration string // "3h"
}

func matchAgo(text string) (ago, bool) {
	compact := unitWord.ReplaceAllString(strings.ReplaceAll(text, " ", ""), "$1$2$3$4")
	match := agoForm.FindStringSubmatch(compact)
	if match == nil {
		return ago{}, false
	}
	a := ago{days: match[1], duration: match[2]}
	return a, a.days != "" || a.duration != ""
}

func (a ago) before(now time.Time) (time.Time, error) {
	days, _ := strconv.Atoi(a.days) // zero if there are none
	duration, err := time.ParseDuration("0s" + a.duration)
	if err != nil {
		return time.Time{}, errNotATime
	}
	return now.AddDate(0, 0, -days).Add(-duration), nil
}

// clockForm captures the fields of a clock, in their order.
var clockForm = regexp.MustCompile(`^` +
	`(today|yesterday|\d{4}-\d\d-\d\d)?[ t]*` +
	`(?:(\d\d?:\d\d)(:\d\d(?:\.\d+)?)? *([ap]m)?)? *` +
	`([a-z]{1,5}|[+-]\d\d(?::?\d\d)?)?$`)

// clock is a time such as "yesterday 2:05:30 pm utc". It has a day, or hours and
// minutes, or both. The other parts may be empty.
type clock struct {
	day        string // "today", "yesterday" or "2027-03-01"
	hourMinute string // "2:05"
	seconds    string // ":30"
	amOrPM     string
	zone       string
}

func matchClock(text string) (clock, bool) {
	match := clockForm.FindStringSubmatch(text)
	if match == nil {
		return clock{}, false
	}
	c := clock{day: match[1], hourMinute: match[2], seconds: match[3], amOrPM: match[4], zone: match[5]}
	return c, c.day != "" || c.hourMinute != ""
}

// latest returns the latest time up to now at which the clock showed this.
func (c clock) latest(now time.Time) (time.Time, error) {
	zone, err := findZone(c.zone, now)
	if err != nil {
		return time.Time{}, err
	}
	today := now.In(zone).Format(time.DateOnly)
	yesterday := now.In(zone).AddDate(0, 0, -1).Format(time.DateOnly)

	var dates []string
	switch c.day {
	case "":
		dates = []string{today, yesterday}
	case "today":
		dates = []string{today}
	case "yesterday":
		dates = []string{yesterday}
	default:
		dates = []string{c.day}
	}
	var t time.Time
	for _, date := range dates {
		t, err = c.on(date, zone)
		if err != nil {
			return time.Time{}, errNotATime
		}
		if !t.After(now) {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s has not come yet", t.Format(time.DateTime+" MST"))
}

func (c clock) on(date string, zone *time.Location) (time.Time, error) {
	if c.hourMinute == "" {
		return time.ParseInLocation(time.DateOnly, date, zone)
	}
	seconds := c.seconds
	if seconds == "" {
		seconds = ":00"
	}
	layout := time.DateOnly + " 15:04:05"
	if c.amOrPM != "" {
		layout = time.DateOnly + " 3:04:05pm"
	}
	return time.ParseInLocation(layout, date+" "+c.hourMinute+seconds+c.amOrPM, zone)
}

// findZone knows UTC, offsets, and the names that the user's own zone has in summer
// and in winter. Other names are ambiguous: IST is Indian, Irish or Israeli time.
func findZone(name string, now time.Time) (*time.Location, error) {
	name = strings.ToUpper(name)
	switch name {
	case "":
		return now.Location(), nil
	case "Z", "UTC", "GMT":
		return time.UTC, nil
	}
	for _, monthsAgo := range []int{0, 3, 6, 9} {
		ownName, offset := now.AddDate(0, -monthsAgo, 0).Zone()
		if strings.EqualFold(ownName, name) {
			return time.FixedZone(ownName, offset), nil
		}
	}
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		if t, err := time.Parse(layout, name); err == nil {
			_, offset := t.Zone()
			return time.FixedZone(name, offset), nil
		}
	}
	return nil, fmt.Errorf("%q is not your time zone: give UTC, or an offset such as +02:00", name)
}
