// Package report writes a result for people and for programs. No format lets a review that did not
// finish read as clean, or text from a change or a model act as anything but text.
package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

// Options says how to write a report.
type Options struct {
	Format string
	// Color allows terminal colours in the text format.
	Color bool
	// Unfold gives low findings whole in the text format, which otherwise has a line for each.
	Unfold bool
	// Diffs, from [pipeline.LoadDiffs], is for the html format. Without it findings show their excerpts.
	Diffs map[string]string
	// Dir is for the quickfix format. If it is a folder of the reviewed work tree, paths start there.
	Dir string
}

var writers = map[string]func(io.Writer, *pipeline.Result, Options) error{
	"codequality": writeCodeQuality,
	"quickfix":    writeQuickfix,
	"rdjson":      writeRDJSON,
	"sarif":       writeSARIF,
	"html":        writeHTML,
	"json":        writeJSON,
	"markdown":    writeMarkdown,
	"text":        writeText,
}

// Formats returns the names of the formats.
func Formats() []string { return slices.Sorted(maps.Keys(writers)) }

// Write writes the result.
func Write(w io.Writer, result *pipeline.Result, options Options) error {
	write, ok := writers[options.Format]
	if !ok {
		return fmt.Errorf("there is no format %q; the formats are %s", options.Format, strings.Join(Formats(), ", "))
	}
	if options.Format != "json" {
		result = withStates(result)
	}
	return write(w, withCauses(result), options)
}

func writeJSON(w io.Writer, result *pipeline.Result, _ Options) error {
	return encode(w, result)
}
