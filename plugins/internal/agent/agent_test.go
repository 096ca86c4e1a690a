package agent

import "testing"

func TestAPlanThatIsUsedUpIsPermanent(t *testing.T) {
	for message, want := range map[string]bool{
		"429 Monthly usage limit reached":                       true,
		"429 The spend limit is reached.":                       true,
		"You've hit your weekly limit":                          true,
		"You have exhausted your daily quota on this model.":    true,
		"429 Usage limit for this minute. Please retry in 20s.": false,
		"429 You've hit your rate limit":                        false,
		"429 You exceeded your current quota; check your plan.": false,
	} {
		if got := Refused(message, false).Permanent; got != want {
			t.Errorf("%q: got %v", message, got)
		}
	}
}
