package githubapp

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// keep is how long a token is handed out. It would last an hour, but uninstalling the app revokes it
// unannounced, and only a renewal is sure to find that out.
const keep = 5 * time.Minute

// Installation is the app on one account. It is safe for concurrent use.
type Installation struct {
	app   *App
	owner string

	// turn guards the rest. Unlike a mutex, it lets a caller stop waiting.
	turn    chan struct{}
	id      int64
	token   string
	renewAt time.Time
}

// For returns the app on a user's or an organisation's account. It makes no request, and all its
// results for one account share a token.
func (a *App) For(owner string) *Installation {
	owner = strings.ToLower(owner)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.accounts[owner] == nil {
		a.accounts[owner] = &Installation{app: a, owner: owner, turn: make(chan struct{}, 1)}
	}
	return a.accounts[owner]
}

// Token returns a token with most of its life ahead. Ask for each use, and do not keep it.
// After the app is installed anew, the old token is dropped at the next call of [App.Installations],
// or within five minutes.
func (i *Installation) Token(ctx context.Context) (string, error) {
	select {
	case i.turn <- struct{}{}:
		defer func() { <-i.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if !i.fresh() {
		if err := i.renew(ctx); err != nil {
			return "", err
		}
	}
	return i.token, nil
}

func (i *Installation) fresh() bool {
	i.app.mu.Lock()
	defer i.app.mu.Unlock()
	return i.app.listed[i.owner] == i.id && i.app.now().Before(i.renewAt)
}

func (i *Installation) renew(ctx context.Context) error {
	ids, err := i.app.Installations(ctx)
	if err != nil {
		return err
	}
	id, ok := ids[i.owner]
	if !ok {
		return fmt.Errorf("the GitHub App %d is not installed on the account %q, or is suspended; install it there",
			i.app.id, i.owner)
	}
	var answer struct {
		Token     string
		ExpiresAt time.Time `json:"expires_at"`
	}
	path := fmt.Sprintf("/app/installations/%d/access_tokens", id)
	if _, err := i.app.call(ctx, http.MethodPost, path, &answer); err != nil {
		return fmt.Errorf("cannot get a token for the account %q: %w", i.owner, err)
	}
	now := i.app.now()
	if answer.Token == "" || !answer.ExpiresAt.After(now) {
		return fmt.Errorf("GitHub gave no live token for the account %q; check the API's address", i.owner)
	}
	i.id, i.token, i.renewAt = id, answer.Token, now.Add(min(keep, answer.ExpiresAt.Sub(now)/2))
	return nil
}
