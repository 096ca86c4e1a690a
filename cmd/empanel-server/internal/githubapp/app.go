// Package githubapp signs in to GitHub as an app, and keeps a token for each account that has installed it.
package githubapp

import (
	"bytes"
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/empanel-dev/empanel/sdk/secret"
)

// ErrRefused is in the error for an answer of 401 or 403.
var ErrRefused = errors.New("GitHub refused the app")

// App is a GitHub App. It is safe for concurrent use.
type App struct {
	api    string
	id     int64
	key    *rsa.PrivateKey
	client *http.Client
	now    func() time.Time

	mu       sync.Mutex
	accounts map[string]*Installation
	// listed is the last answer of Installations. It shows when a token's installation is gone.
	listed map[string]int64
}

// New checks its arguments and makes no request. The address is that of GitHub's REST API.
func New(api string, id int64, pemKey []byte) (*App, error) {
	address, err := url.Parse(api)
	if err != nil || address.Scheme != "https" && address.Scheme != "http" || address.Host == "" ||
		address.User != nil || strings.ContainsAny(api, "?#") {
		return nil, errors.New("the API's address must be like https://api.github.com or https://HOST/api/v3")
	}
	if id < 1 {
		return nil, errors.New("the app's id must be the number that its settings page shows as App ID")
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM(bytes.TrimPrefix(pemKey, []byte("\ufeff")))
	if err != nil { // The parser's error can quote parts of the key.
		return nil, errors.New("the app's key is not an RSA private key in PEM form with no passphrase; " +
			"generate one on the app's settings page, and use that file as it is")
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &App{
		api: strings.TrimRight(api, "/"), id: id, key: key, now: time.Now, accounts: map[string]*Installation{},
		client: &http.Client{Timeout: 30 * time.Second, CheckRedirect: stay},
	}, nil
}

// Installations asks GitHub for the ids of the installations that are not suspended, by the lower-case
// login of their accounts.
func (a *App) Installations(ctx context.Context) (map[string]int64, error) {
	ids := map[string]int64{}
	for page := 1; ; page++ {
		var list []struct {
			ID          int64
			Account     struct{ Login string }
			SuspendedAt string `json:"suspended_at"`
		}
		header, err := a.call(ctx, http.MethodGet, "/app/installations?per_page=100&page="+strconv.Itoa(page), &list)
		if err != nil {
			return nil, fmt.Errorf("cannot list the installations of the GitHub App %d: %w", a.id, err)
		}
		for _, one := range list {
			// An enterprise's installation has no login, and no repositories.
			if one.SuspendedAt == "" && one.Account.Login != "" {
				ids[strings.ToLower(one.Account.Login)] = one.ID
			}
		}
		// The link's address is not used, as it could name another host.
		if len(list) == 0 || !strings.Contains(header.Get("Link"), `rel="next"`) {
			break
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.listed = maps.Clone(ids)
	return ids, nil
}

// sign makes a JWT. GitHub allows ten minutes at most, so both ends leave room for a clock that is off.
func (a *App) sign() (string, error) {
	now := a.now()
	return jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    strconv.FormatInt(a.id, 10),
		IssuedAt:  jwt.NewNumericDate(now.Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(now.Add(8 * time.Minute)),
	}).SignedString(a.key)
}

// call makes a request as the app itself, and decodes the answer.
func (a *App) call(ctx context.Context, method, path string, answer any) (http.Header, error) {
	signed, err := a.sign()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, a.api+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+signed)
	request.Header.Set("Accept", "application/vnd.github+json")
	request.Header.Set("User-Agent", "empanel")
	response, err := a.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 8<<20))
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, failure(response.StatusCode, body, signed)
	}
	if json.Unmarshal(body, answer) != nil { // Its error can quote the answer, which may hold a token.
		return nil, errors.New("the answer is not GitHub's JSON; check the API's address")
	}
	return response.Header, nil
}

func failure(status int, body []byte, signed string) error {
	said := strconv.Itoa(status)
	var problem struct{ Message string }
	if json.Unmarshal(body, &problem) == nil && problem.Message != "" {
		said += fmt.Sprintf(" %.300q", secret.Mask(problem.Message, signed))
	}
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w with %s; check the app's id, its key and this machine's clock", ErrRefused, said)
	case status == http.StatusNotFound:
		return fmt.Errorf("GitHub answered %s; check the API's address and the app's id", said)
	case status/100 == 3:
		return fmt.Errorf("GitHub answered %s, and a redirect is not followed; check the API's address", said)
	}
	return fmt.Errorf("GitHub answered %s; try again later", said)
}
