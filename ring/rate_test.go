package ring_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

func TestRatesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]ring.Rate{
		"50MB": 50e6, "50mb": 50e6, "50M": 50e6, "50 MB/s": 50e6, "50MiB/s": 50 << 20, "1.5GiB/S": 3 << 29,
		"2000000": 2e6, "64kB": 64e3, "none": 0, "NONE": 0, "0": 0, "0MB": 0,
	} {
		got, err := ring.ParseRate(" " + text + " ")
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for text, cause := range map[string]string{
		"50Mb": "bits", "1Gb/s": "bits", "50Mbps": "bits", "50 mbit/s": "bits", "1,5MB": "comma",
		"": "not a rate", "-5MB": "not a rate", "fast": "not a rate", "5MB/min": "not a rate", "0.5": "not a rate", "9EB": "not a rate",
	} {
		_, err := ring.ParseRate(text)
		assert.ErrorContains(t, err, cause, text)
	}
}

func TestRatesAreWrittenAsTheyWereGiven(t *testing.T) {
	for _, text := range []string{"none", "1kB/s", "50MB/s", "50MiB/s", "1.5GB/s", "64KiB/s", "1234567B/s"} {
		rate, err := ring.ParseRate(text)
		require.NoError(t, err)
		assert.Equal(t, text, rate.String())
	}
}

func TestRateInJSONIsANumberOrText(t *testing.T) {
	var rates []ring.Rate
	require.NoError(t, json.Unmarshal([]byte(`[2000, 5e7, "2kB", "none", 0]`), &rates))
	assert.Equal(t, []ring.Rate{2000, 5e7, 2000, 0, 0}, rates)
	assert.ErrorContains(t, json.Unmarshal([]byte(`[-1]`), &rates), "not a rate")
	assert.ErrorContains(t, json.Unmarshal([]byte(`[true]`), &rates), "not a rate")
}
