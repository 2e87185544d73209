package export

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPuttingBackLosesNoOtherExport(t *testing.T) {
	config := configOf(t, upstream("a", "old")+upstream("b", "old"))
	namedPipe(t, "started")
	namedPipe(t, "go-on")
	a, b := ringOf(t, "a", "rejected"), ringOf(t, "b", "new")
	first, second := make(chan error), make(chan error)
	go func() { first <- Once(t.Context(), config.withExec("echo >started; cat go-on; false"), a) }()
	read(t, "started")

	waiting := make(chan string, 1)
	other := config.withExec("cp out loaded")
	other.Notify = func(sentence string) { waiting <- sentence }
	go func() { second <- Once(t.Context(), other, b) }()
	select {
	case <-waiting:
		write(t, "go-on", "")
	case <-second:
		write(t, "go-on", "")
		t.Fatal("the second export did not wait for the first")
	}
	require.Error(t, <-first)
	require.NoError(t, <-second)
	assert.Equal(t, upstream("a", "old")+upstream("b", "new"), read(t, "out"))
	assert.Equal(t, read(t, "out"), read(t, "loaded"))
}

func TestAFileThatMayYetBePutBackIsNotCalledCurrent(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	namedPipe(t, "started")
	namedPipe(t, "go-on")
	newest := ringOf(t, "a", "new")
	first := make(chan error)
	go func() { first <- Once(t.Context(), config.withExec("echo >started; cat go-on; false"), newest) }()
	read(t, "started")

	waited := false
	second := config
	second.Notify = func(string) {
		waited = true
		write(t, "go-on", "")
	}
	require.NoError(t, Once(t.Context(), second, newest))
	if !waited {
		write(t, "go-on", "")
	}
	require.Error(t, <-first)
	assert.Equal(t, upstream("a", "new"), read(t, "out"))
}
