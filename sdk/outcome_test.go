package sdk

import "testing"

func TestIsPermanent(t *testing.T) {
	for message, want := range map[string]bool{
		`401: {"message":"Incorrect API key provided"}`:          true,
		"unexpected status code: 403":                            true,
		"The model `x` does not exist":                           true,
		"400 This model's maximum context length is 8192 tokens": true,
		"429 insufficient_quota":                                 true,
		"terminated: other side closed":                          false,
		"429 Rate limit reached, try again in 401 ms":            false,
		"500 request 4041 failed":                                false,
		"context deadline exceeded":                              false,
	} {
		if IsPermanent(message) != want {
			t.Errorf("%q: want %v", message, want)
		}
	}
}
