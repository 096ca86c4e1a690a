package sdk

import (
	"testing"
	"time"
)

func TestALimitIsToldFromAnEmptyAccount(t *testing.T) {
	for message, want := range map[string]time.Duration{
		"429 Too many tokens this minute. Please retry in 24.5s.":     24500 * time.Millisecond,
		"Rate limit reached for requests. Please try again in 1m30s.": 90 * time.Second,
		"rate_limit_error: try again in 250ms":                        250 * time.Millisecond,
		"Too Many Requests; retry after 2 minutes":                    2 * time.Minute,
		`RESOURCE_EXHAUSTED: check your quota {"retryDelay": "34s"}`:  34 * time.Second,
		"HTTP 429 from example.com":                                   0,
	} {
		if wait, ok := IsLimited(message); !ok || wait != want {
			t.Errorf("%s: got %s, %v", message, wait, ok)
		}
	}
	for _, message := range []string{
		"429 insufficient_quota", "429 credit_balance_exhausted", "429 project_spend_limit_exceeded",
		"rate_limit_error enforced_spend_limit_reached", "Your credit balance is too low",
		`429 {"quotaId": "GenerateRequestsPerDayPerProject"}`, "429 Quota exceeded, limit: 0, model: m",
	} {
		if _, ok := IsLimited(message); ok || !IsPermanent(message) {
			t.Errorf("%s: waiting would not cure it", message)
		}
	}
	if _, ok := IsLimited("the error is on line 429"); ok {
		t.Error("a line number was taken for a status")
	}
}
