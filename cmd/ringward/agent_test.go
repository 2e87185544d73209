package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnAgentsChildInheritsNoCredential(t *testing.T) {
	env := []string{"RINGWARD_TOKEN=a", "RINGWARD_TOKEN_FILE=b", "RINGWARD_PEER_TOKEN=c", "RINGWARD_SERVER=d"}
	assert.Equal(t, []string{"RINGWARD_SERVER=d"}, slices.DeleteFunc(env, isCredentialVariable))
}
