package export

import (
	"io/fs"
	"os"
	"syscall"
)

const (
	newFileMode fs.FileMode = 0o644
	privateMode fs.FileMode = 0o600
)

// access says who may read and write a file.
type access struct {
	mode fs.FileMode
	// owner is nil for a new file, which belongs to this process and obeys its umask.
	owner *owner
}

type owner struct{ user, group int }

func accessOf(path string) (access, error) {
	info, err := os.Stat(path)
	if err != nil {
		return access{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return access{mode: info.Mode().Perm(), owner: &owner{user: int(stat.Uid), group: int(stat.Gid)}}, nil
}

// isPublic reports whether every user may read the file.
func (a access) isPublic() bool { return a.mode&0o004 != 0 }

// applyTo gives a file the owner and mode, as far as this process may.
func (a access) applyTo(file *os.File) error {
	const unchanged = -1
	mode := a.mode
	if err := file.Chown(unchanged, a.owner.group); err != nil {
		// The file stays in this process's group, which the mode was not meant for.
		mode = withoutGroupPrivilege(mode)
	}
	if err := file.Chmod(mode); err != nil {
		return err
	}
	_ = file.Chown(a.owner.user, unchanged) // only root may give a file away
	return nil
}

// withoutGroupPrivilege lets the group do only what everyone may: 0640 becomes
// 0600, and 0664 becomes 0644.
func withoutGroupPrivilege(mode fs.FileMode) fs.FileMode {
	user, group, others := mode&0o700, mode&0o070, mode&0o007
	return user | (group & (others << 3)) | others
}
