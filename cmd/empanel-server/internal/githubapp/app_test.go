package githubapp

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

func says(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

func pkcs8(key any) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
}

func TestAKeyWorksHoweverItWasSaved(t *testing.T) {
	s, _ := start(t, on("acme", 7))
	windows := append([]byte("\ufeff"), bytes.ReplaceAll(asPEM(appKey()), []byte("\n"), []byte("\r\n"))...)
	for name, key := range map[string][]byte{"CRLF and a BOM": windows, "PKCS #8": pkcs8(appKey())} {
		if token, err := s.app(appID, key, 0).For("acme").Token(t.Context()); s.opens(token, 0) != 7 {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestNewRefusesBadInputWithoutQuotingIt(t *testing.T) {
	good := asPEM(appKey())
	public := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(&appKey().PublicKey)})
	other := pkcs8(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	for _, key := range [][]byte{nil, []byte("a client secret"), good[:900], public, other} {
		_, err := New("https://github.example", appID, key)
		if says(t, err, "not an RSA private key"); !strings.HasSuffix(err.Error(), "as it is") {
			t.Errorf("the parser's words were passed on: %v", err)
		}
	}
	for _, api := range []string{"", "github.example", "ftp://github.example", "https://me:hunter2@github.example",
		"https://github.example?hunter2", "https://hunter2 .example"} {
		_, err := New(api, appID, good)
		if says(t, err, "the API's address"); strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	}
	_, err := New("https://github.example", 0, good)
	says(t, err, "App ID")
}

func TestInstallationsReadsEveryPageEveryTime(t *testing.T) {
	suspended := on("late-payer", 900)
	suspended.SuspendedAt = new(time.Unix(1e9, 0))
	list := []installed{suspended, {ID: 901, Account: map[string]string{"slug": "an-enterprise"}}}
	for n := range int64(205) {
		list = append(list, on(fmt.Sprint("Org", n), n+1))
	}
	s, app := start(t, list...)
	if ids := must(app.Installations(t.Context())); len(ids) != 205 || ids["org0"] != 1 || ids["org204"] != 205 {
		t.Errorf("got %v", ids)
	}
	s.change(func() { s.installed = list[:3] })
	if ids := must(app.Installations(t.Context())); len(ids) != 1 {
		t.Errorf("got %v", ids)
	}
}

func TestARefusalSaysWhy(t *testing.T) {
	s, _ := start(t, on("acme", 7))
	key := asPEM(appKey())
	for want, app := range map[string]*App{
		"bad signature": s.app(appID, asPEM(must(rsa.GenerateKey(rand.Reader, 1024))), 0),
		"bad iss":       s.app(appID+1, key, 0),
		"bad iat":       s.app(appID, key, time.Hour),
		"bad exp":       s.app(appID, key, -time.Hour),
	} {
		_, listing := app.Installations(t.Context())
		_, minting := app.For("acme").Token(t.Context())
		if says(t, listing, want); !errors.Is(listing, ErrRefused) || !errors.Is(minting, ErrRefused) {
			t.Error(listing, minting)
		}
	}
}

func TestAClockMayBeALittleOff(t *testing.T) {
	s, _ := start(t)
	for _, skew := range []time.Duration{-5 * time.Minute, time.Minute} {
		if _, err := s.app(appID, asPEM(appKey()), skew).Installations(t.Context()); err != nil {
			t.Error(skew, err)
		}
	}
}

func TestATokenAlwaysHasHalfItsLifeLeft(t *testing.T) {
	for life, want := range map[time.Duration]int{time.Hour: 14, 4 * time.Minute: 35} {
		s, app := start(t, on("Acme", 7))
		s.change(func() { s.life = life })
		for minute := range 70 {
			if s.opens(must(app.For("aCME").Token(t.Context())), life/2) != 7 {
				t.Fatalf("a token of %v is about to expire in minute %d", life, minute)
			}
			s.change(func() { s.now = s.now.Add(time.Minute) })
		}
		if len(s.tokens) != want {
			t.Errorf("%d tokens of %v were made, want %d", len(s.tokens), life, want)
		}
	}
}

func TestCallersShareOneRenewalForEachAccount(t *testing.T) {
	s, app := start(t, on("acme", 7), on("other", 8))
	var group sync.WaitGroup
	for range 10 {
		for owner, id := range map[string]int64{"acme": 7, "ACME": 7, "other": 8} {
			group.Go(func() {
				if token, err := app.For(owner).Token(t.Context()); s.opens(token, 0) != id {
					t.Error(owner, err)
				}
			})
		}
	}
	if group.Wait(); len(s.tokens) != 2 || s.requests != 4 {
		t.Errorf("%d tokens in %d requests", len(s.tokens), s.requests)
	}
}

func TestACallerCanStopWaitingForAnothersRenewal(t *testing.T) {
	s, app := start(t, on("acme", 7))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	waiter := make(chan error, 1)
	s.change(func() {
		s.instead = func(http.ResponseWriter, *http.Request) {
			cancel()
			_, err := app.For("acme").Token(ctx)
			waiter <- err
		}
	})
	_, _ = app.For("acme").Token(t.Context())
	if err := <-waiter; !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestAnAppThatIsInstalledAnewRecovers(t *testing.T) {
	s, app := start(t)
	acme := app.For("acme")
	if s.requests != 0 {
		t.Error("For made a request")
	}
	_, err := acme.Token(t.Context())
	says(t, err, `not installed on the account "acme", or is suspended; install it there`)
	for n, then := range []func(){
		func() {},
		func() { s.change(func() { s.now = s.now.Add(keep) }) },
		func() { must(app.Installations(t.Context())) },
	} {
		id := int64(7 + n)
		s.change(func() { s.installed = []installed{on("acme", id)} })
		then()
		if token, err := acme.Token(t.Context()); s.opens(token, 0) != id {
			t.Errorf("no token for the installation %d: %v", id, err)
		}
	}
}

func TestABadAnswerLeaksNothingAndIsNotKept(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("a redirect was followed")
	}))
	defer elsewhere.Close()
	token := "ghs_" + strings.Repeat("Ab1", 12)
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{307, "", "a redirect is not followed"},
		{403, `{"message": "JWT and TOKEN"}`, `refused the app with 403 "Bearer [redacted] and [redacted]"`},
		{404, "<html>JWT", "404; check the API's address"},
		{502, "JWT", "502; try again"},
		{201, `{"token": "TOKEN", "expires_at": "TOKEN"}`, "not GitHub's JSON"},
		{201, `{"token": "TOKEN"}`, "no live token"},
		{201, `{"expires_at": "2999-01-01T00:00:00Z"}`, "no live token"},
	} {
		s, app := start(t, on("acme", 7))
		s.change(func() {
			s.instead = func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Location", elsewhere.URL)
				w.WriteHeader(c.status)
				fmt.Fprint(w, strings.NewReplacer("JWT", r.Header.Get("Authorization"), "TOKEN", token).Replace(c.body))
			}
		})
		_, err := app.For("acme").Token(t.Context())
		says(t, err, c.want)
		if text := err.Error(); strings.Contains(text, "eyJ") || strings.Contains(text, token) ||
			errors.Is(err, ErrRefused) != (c.status == 403) {
			t.Error(c.status, err)
		}
		s.change(func() { s.instead = nil })
		if token, err := app.For("acme").Token(t.Context()); s.opens(token, 0) != 7 {
			t.Error(c.status, err)
		}
	}
}
