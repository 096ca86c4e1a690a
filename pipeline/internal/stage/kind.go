// Package stage holds the kinds of stage, a file each. Other code goes by what a kind says of
// itself, and never asks which kind a stage is.
package stage

import (
	"context"
	"slices"
)

// Kinds lists those that a config can name.
var Kinds = []*Kind{contextKind, summary, review, validate, prove, filter, aggregate}

// Kind says what a stage does. Plan and Merge are pure, so any driver can call them, anywhere.
type Kind struct {
	Name string
	// Keys are its own config keys. Every kind also takes those of its Staff.
	Keys  []string
	Staff Staff
	// Needs must have been given by an earlier stage. A pipeline's order is checked from these two.
	Needs, Gives Product
	// Sandboxed says that it runs a model's code, so it needs a sandbox, and trust in a repository's config.
	Sandboxed bool

	// Plan returns a member's units, which may be none.
	Plan func(s *Stage, m *Member, state State) []Unit
	// Run runs one unit. If the unit's caller has a failure on record, the output is thrown away.
	Run func(ctx context.Context, w *Work) Output
	// Merge puts the outputs of all units into the state, if none failed. An error fails the stage.
	Merge func(s *Stage, state *State, units []Unit, outputs []Output) error
}

// Staff says who a stage's members are.
type Staff int

// The staffs.
const (
	Nobody Staff = iota
	// OneAgent is a single member, labelled with the stage's name.
	OneAgent
	// OnePlugin is a single member with no agent: a plugin of the kind's name, which users write.
	OnePlugin
	// Reviewers are the instances of each reviewer that the stage lists.
	Reviewers
)

// Product is what one stage leaves for a later one.
type Product int

// The products.
const (
	// Context and Summary are for reviewers. Context adds up, and a summary replaces an earlier one.
	Context Product = iota + 1
	Summary
	Findings
	// Scores replace the reviewers' confidence in their findings.
	Scores
	// Final is the result. Every pipeline ends with it.
	Final
)

// Named returns the kind of that name. An unknown one has no staff, and needs and gives nothing.
func Named(name string) *Kind {
	if i := slices.IndexFunc(Kinds, func(k *Kind) bool { return k.Name == name }); i >= 0 {
		return Kinds[i]
	}
	return &Kind{}
}
