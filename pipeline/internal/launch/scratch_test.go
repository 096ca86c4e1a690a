package launch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

func TestSweepRemovesOnlyWhatADeadHostLeft(t *testing.T) {
	parent := t.TempDir()
	for _, name := range []string{
		"empanel-1/" + scratchLock, "empanel-2/" + scratchLock, "empanel-3/notes", "empanel-mine/" + scratchLock,
	} {
		name = filepath.Join(parent, name)
		if err := errors.Join(os.Mkdir(filepath.Dir(name), 0o700), os.WriteFile(name, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	alive := flock.New(filepath.Join(parent, "empanel-2", scratchLock))
	if err := alive.Lock(); err != nil {
		t.Fatal(err)
	}
	defer alive.Close()
	for _, step := range []struct {
		after time.Duration
		want  []string
	}{
		{0, []string{"empanel-1", "empanel-2", "empanel-3", "empanel-mine"}},
		{time.Hour, []string{"empanel-2", "empanel-3", "empanel-mine"}},
	} {
		sweep(parent, time.Now().Add(step.after))
		if left, _ := fs.Glob(os.DirFS(parent), "*"); !slices.Equal(left, step.want) {
			t.Errorf("after %s, %v are left; want %v", step.after, left, step.want)
		}
	}
}
