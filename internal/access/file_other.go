//go:build !unix

package access

import (
	"io/fs"
	"os"
)

// On Windows a file takes its access from its directory, and a directory cannot be synced.

func keepOwner(*os.File, fs.FileInfo) error { return nil }

func syncDir(string) error { return nil }
