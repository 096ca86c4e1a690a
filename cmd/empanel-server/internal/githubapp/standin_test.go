package githubapp

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const appID = 123

var appKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func asPEM(key *rsa.PrivateKey) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
}

type installed struct {
	ID          int64             `json:"id"`
	Account     map[string]string `json:"account"`
	SuspendedAt *time.Time        `json:"suspended_at"`
}

func on(login string, id int64) installed {
	return installed{ID: id, Account: map[string]string{"login": login}}
}

type grant struct {
	id      int64
	expires time.Time
}

// standIn is the part of an Enterprise Server that an app signs in to. Its clock moves only when told to.
type standIn struct {
	api string

	sync.Mutex
	now       time.Time
	life      time.Duration
	installed []installed
	tokens    map[string]grant
	requests  int
	// instead answers in place of the token's route.
	instead http.HandlerFunc
}

func start(t *testing.T, list ...installed) (*standIn, *App) {
	s := &standIn{now: time.Unix(2e9, 0), life: time.Hour, installed: list, tokens: map[string]grant{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v3/app/installations", s.list)
	mux.HandleFunc("POST /api/v3/app/installations/{id}/access_tokens", s.mint)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Lock()
		defer s.Unlock()
		s.requests++
		if err := s.verify(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")); err != nil {
			reply(w, http.StatusUnauthorized, map[string]string{"message": err.Error()})
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.api = server.URL + "/api/v3/"
	return s, s.app(appID, asPEM(appKey()), 0)
}

// app returns an app whose clock is ahead by skew.
func (s *standIn) app(id int64, key []byte, skew time.Duration) *App {
	app := must(New(s.api, id, key))
	app.now = func() time.Time { return s.now.Add(skew) }
	return app
}

func (s *standIn) change(do func()) {
	s.Lock()
	defer s.Unlock()
	do()
}

func reply(w http.ResponseWriter, status int, body any) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// verify shares no code with the signer.
func (s *standIn) verify(signed string) error {
	parts := strings.Split(signed, ".")
	part := func(n int) []byte { return must(base64.RawURLEncoding.DecodeString(parts[n])) }
	var fields struct {
		Alg, Iss string
		Iat, Exp int64
	}
	must(0, errors.Join(json.Unmarshal(part(0), &fields), json.Unmarshal(part(1), &fields)))
	sum, now := sha256.Sum256([]byte(parts[0]+"."+parts[1])), s.now.Unix()
	switch {
	case fields.Alg != "RS256" || rsa.VerifyPKCS1v15(&appKey().PublicKey, crypto.SHA256, sum[:], part(2)) != nil:
		return errors.New("bad signature")
	case fields.Iss != strconv.Itoa(appID):
		return errors.New("bad iss")
	case fields.Iat > now:
		return errors.New("bad iat")
	case fields.Exp <= now || fields.Exp > now+600 || fields.Exp > fields.Iat+600:
		return errors.New("bad exp")
	}
	return nil
}

func (s *standIn) list(w http.ResponseWriter, r *http.Request) {
	size := min(100, must(strconv.Atoi(r.FormValue("per_page"))))
	rest := s.installed[(must(strconv.Atoi(r.FormValue("page")))-1)*size:]
	if len(rest) > size {
		w.Header().Set("Link", `</not-to-be-followed>; rel="next"`)
		rest = rest[:size]
	}
	reply(w, http.StatusOK, rest)
}

func (s *standIn) has(id int64) bool {
	return slices.ContainsFunc(s.installed, func(i installed) bool { return i.ID == id && i.SuspendedAt == nil })
}

func (s *standIn) mint(w http.ResponseWriter, r *http.Request) {
	switch id := must(strconv.ParseInt(r.PathValue("id"), 10, 64)); {
	case s.instead != nil:
		s.instead(w, r)
	case !s.has(id):
		reply(w, http.StatusNotFound, map[string]string{"message": "Not Found"})
	default:
		token := fmt.Sprintf("ghs_%036d", len(s.tokens))
		s.tokens[token] = grant{id, s.now.Add(s.life)}
		reply(w, http.StatusCreated, map[string]any{"token": token, "expires_at": s.now.Add(s.life)})
	}
}

// opens returns the installation that the token will open after a while, or 0.
func (s *standIn) opens(token string, after time.Duration) int64 {
	s.Lock()
	defer s.Unlock()
	if g := s.tokens[token]; s.has(g.id) && g.expires.After(s.now.Add(after)) {
		return g.id
	}
	return 0
}
