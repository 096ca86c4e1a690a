package launch

import (
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
)

var (
	// forgeToken matches the variables that let their holder act on a forge or in CI.
	forgeToken = lazy.Regexp(`(?i)^((GITHUB|GH|GITLAB|GL|GITEA|FORGEJO|CI|ACTIONS|TEMPORAL|EMPANEL|INPUT)` +
		`_(\w*_)?(TOKEN|SECRET|PASSWORD|JWT(_V2)?|API_KEY)|CI_REPOSITORY_URL)$`)
	// gitLocation matches those with which a git hook would point a plugin's git at the user's repository.
	gitLocation = lazy.Regexp(`^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX` +
		`|CONFIG_\w+_\d+|CONFIG_COUNT|CONFIG_PARAMETERS)$`)
	basic = lazy.Regexp(`(?i)^(PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMPDIR|XDG_CACHE_HOME` +
		`|SYSTEMROOT|SYSTEMDRIVE|COMSPEC|PATHEXT|TEMP|TMP|USERPROFILE|APPDATA|LOCALAPPDATA)$`)
	secretName = lazy.Regexp(`(?i)(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|JWT)(_?\d+)?$`)
)

// ExecutorEnv is the host's environment without its forge tokens, plus the named settings. An
// agent needs the rest for the user's login, keys and proxy.
func ExecutorEnv(host, named []string) []string {
	pass := func(name string) bool { return !forgeToken().MatchString(name) && !gitLocation().MatchString(name) }
	return filter(host, named, pass)
}

// ReviewerEnv is what any program needs in order to run, plus the named settings.
func ReviewerEnv(host, named []string) []string {
	return filter(host, named, basic().MatchString)
}

// filter keeps the variables that pass or are named, and adds those given as NAME=value.
func filter(host, named []string, pass func(name string) bool) []string {
	env := []string{}
	for _, entry := range host {
		if name, _, _ := strings.Cut(entry, "="); pass(name) || slices.Contains(named, name) {
			env = append(env, entry)
		}
	}
	for _, entry := range named {
		if strings.Contains(entry, "=") {
			env = append(env, entry)
		}
	}
	return env
}

// Secrets returns the values of the variables whose names say that they are secret. Short words
// and paths are left out: masking "postgres" everywhere would ruin a report.
func Secrets(env []string) []string {
	var secrets []string
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		value = strings.TrimSpace(value)
		word := len(value) < 12 && !strings.ContainsAny(value, "0123456789")
		if secretName().MatchString(name) && len(value) >= 8 && !word && !strings.HasPrefix(value, "/") {
			secrets = append(secrets, value)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return secrets
}
