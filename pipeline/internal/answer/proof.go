package answer

import (
	"errors"
	"fmt"
	"strings"
)

// Proof is a reproduction of one candidate, or why there can be none.
type Proof struct {
	ID      string            `json:"id"`
	Files   map[string]string `json:"files"`
	Command string            `json:"command"`
	Expect  string            `json:"expect"`
	Cannot  string            `json:"cannot,omitempty"`
}

// Proofs reads a prover's answer, which owes one entry for each id.
func Proofs(text string, ids []string) (map[string]Proof, error) {
	var raw struct {
		Proofs []struct {
			Proof
			ID scalar `json:"id"`
		} `json:"proofs"`
	}
	if err := extract(text, "proofs", &raw); err != nil {
		return nil, err
	}
	var got []string
	var problems []error
	proofs := map[string]Proof{}
	for _, written := range raw.Proofs {
		p := written.Proof
		p.ID, p.Command = string(written.ID), strings.TrimSpace(p.Command)
		p.Expect, p.Cannot = strings.TrimSpace(p.Expect), strings.TrimSpace(p.Cannot)
		if p.Cannot == "" && (p.Command == "" || p.Expect == "") {
			problems = append(problems, fmt.Errorf(`the proof of %s needs "command" and "expect", or "cannot"`, p.ID))
		}
		got, proofs[p.ID] = append(got, p.ID), p
	}
	return proofs, errors.Join(append(problems, oneEach("proof", ids, got))...)
}
