// Package e2e tests Ringward with real processes and real faults.
package e2e

import (
	"testing"

	"github.com/ringward/ringward/e2e/processtest"
)

func TestMain(m *testing.M) { processtest.Main(m) }
