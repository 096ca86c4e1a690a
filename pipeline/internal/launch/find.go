package launch

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const prefix = "empanel-plugin-"

// OnPath maps the name of each plugin on PATH to its program. Relative entries of PATH are passed
// over, so that a repository cannot supply a plugin.
func OnPath() map[string]string {
	found := map[string]string{}
	for _, dir := range slices.Backward(filepath.SplitList(os.Getenv("PATH"))) {
		if !filepath.IsAbs(dir) {
			continue
		}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			name, ok := strings.CutPrefix(entry.Name(), prefix)
			if !ok {
				continue
			}
			if program, err := exec.LookPath(filepath.Join(dir, entry.Name())); err == nil {
				found[strings.TrimSuffix(name, ".exe")] = program
			}
		}
	}
	return found
}

// Verify checks a plugin's pinned digest. It is that of the program, or of the script when the
// command is an interpreter on PATH followed by a file.
func Verify(command []string, dir, want string) error {
	file, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	if file != command[0] {
		for _, arg := range command[1:] {
			if !filepath.IsAbs(arg) {
				arg = filepath.Join(dir, arg)
			}
			if info, err := os.Stat(arg); err == nil && info.Mode().IsRegular() {
				file = arg
				break
			}
		}
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(content)
	if got := hex.EncodeToString(sum[:]); !strings.EqualFold(got, want) {
		return fmt.Errorf("%s has sha256 %s, not the pinned %s; if you changed it on purpose, pin the new digest",
			file, got, want)
	}
	return nil
}
