package change

import "strconv"

// Percent shows a fraction. It never rounds some to none, or most to all.
func Percent(fraction float64) string {
	switch {
	case fraction > 0 && fraction < 0.0005:
		return "<0.1%"
	case fraction >= 0.9995 && fraction < 1-1e-12: // a sum of fractions may fall just short of 1
		return ">99.9%"
	}
	return strconv.FormatFloat(100*fraction, 'f', 1, 64) + "%"
}
