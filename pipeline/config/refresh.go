package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Refreshed is a pack at the commit that its ref names now.
type Refreshed struct {
	Pack
	// Before is the commit at which the ref stayed until now, or "" if it had not been fetched.
	Before string
}

// Refresh fetches each pack that the settings extend, those of the named pipelines too unless one is asked for, and
// pins each ref at the commit that it names now. If the settings do not load with those commits, no pin moves.
// With the packs it returns an [*UntrustedError] if something now waits for trust.
func Refresh(ctx context.Context, options Options) ([]Refreshed, error) {
	names := []string{options.Pipeline}
	if options.Pipeline == "" {
		names = append(names, Pipelines(options.Root)[len(presets):]...)
	}
	all := map[Pack]*fetched{}
	var untrusted error
	for i, name := range names {
		options.Pipeline = name
		l, before := newLoader(ctx, options), len(all)
		l.fetched, l.refresh = all, true
		_, err := l.load()
		if _, ok := errors.AsType[*UntrustedError](err); ok {
			untrusted = cmp.Or(untrusted, err)
		} else if err != nil && (i == 0 || len(all) > before || loads(ctx, options)) {
			return nil, fmt.Errorf("no ref was moved: %w", err)
		}
	}
	var refreshed []Refreshed
	for _, named := range slices.SortedFunc(maps.Keys(all), func(a, b Pack) int {
		return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Ref, b.Ref))
	}) {
		got := all[named]
		before, err := got.store.Pinned(got.Ref)
		if err == nil {
			err = got.store.Pin(ctx, got.Ref, got.Commit)
		}
		if err != nil {
			return refreshed, err
		}
		refreshed = append(refreshed, Refreshed{got.Pack, before})
	}
	return refreshed, untrusted
}

// loads reports whether the settings are sound with today's pins. A named pipeline that is broken anyway does not
// hold up a refresh.
func loads(ctx context.Context, options Options) bool {
	options.Inspect = true
	_, err := Load(ctx, options)
	return err == nil
}
