// Refresh writes the table of package models from a public list of models.
//
//	refresh FROM TABLE
//
// FROM is the address or the path of models.dev's api.json, or the folder of Pi's model list.
package main

import (
	"fmt"
	"os"
	"time"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: refresh FROM TABLE")
		os.Exit(2)
	}
	if err := refresh(os.Args[1], os.Args[2], time.Now()); err != nil {
		fmt.Fprintln(os.Stderr, "refresh:", err)
		os.Exit(1)
	}
}

// refresh leaves the table as it was unless the whole list could be read.
func refresh(from, table string, now time.Time) error {
	l, err := read(from, now)
	if err != nil {
		return fmt.Errorf("%s: %w; set FROM to a copy of models.dev's api.json, or to pi", from, err)
	}
	text, err := l.table()
	if err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	return os.WriteFile(table, text, 0o644)
}

func read(from string, now time.Time) (list, error) {
	if info, err := os.Stat(from); err == nil && info.IsDir() {
		return readPi(from)
	}
	return readModelsDev(from, now)
}
