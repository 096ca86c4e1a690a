package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/crc64"
	"io"
	"slices"
	"strings"
)

const (
	// renameLimit is where git stops looking for edited renames, since it compares every pair of files.
	renameLimit = 1000
	// chunkBytes cuts a long line, as git does.
	chunkBytes = 64
	// An added file is compared with at most perChunk of the holders of each of its rarestChunks.
	rarestChunks, perChunk = 8, 3
)

// chunk is a line, or a part of a long one.
type chunk struct{ hash, size uint32 }

// sketch is an added or deleted file. Its chunks are sorted.
type sketch struct {
	*change
	chunks []chunk
	size   int
	paired bool
}

// pairRenames finds the edited renames in a move that is too large for git. It compares a file only with those that
// share its rarest lines or the end of its path, so its time grows with the number of files and not with the square.
func (s *store) pairRenames(ctx context.Context, changes []change) ([]change, error) {
	var added, deleted []*sketch
	for i, c := range changes {
		if c.kind == "added" && c.after.regular() {
			added = append(added, &sketch{change: &changes[i]})
		} else if c.kind == "deleted" && c.before.regular() {
			deleted = append(deleted, &sketch{change: &changes[i]})
		}
	}
	if len(added)*len(deleted) <= renameLimit*renameLimit {
		return changes, nil
	}
	if err := s.sketch(ctx, slices.Concat(added, deleted)); err != nil {
		return nil, fmt.Errorf("cannot look for renames: %w", err)
	}
	index := indexOf(deleted)
	// The closest go first, so that a file is not taken by one that only shares its boilerplate.
	for _, least := range []int{90, 70, 50} {
		for _, to := range added {
			if to.paired {
				continue
			}
			if from := index.closest(to, least); from != nil {
				from.paired, to.paired = true, true
				to.kind, to.oldPath, to.before, from.kind = "renamed", from.path, from.before, ""
			}
		}
	}
	return slices.DeleteFunc(changes, func(c change) bool { return c.kind == "" }), nil
}

// sketch reads the files in one stream. One that is too large to review gets no chunks.
func (s *store) sketch(ctx context.Context, files []*sketch) error {
	var ids bytes.Buffer
	for _, file := range files {
		ids.WriteString(cmp.Or(file.after, file.before).id + "\n")
	}
	table := crc64.MakeTable(crc64.ECMA)
	return s.Stream(ctx, ids.Bytes(), func(r *bufio.Reader) error {
		var data bytes.Buffer
		for _, file := range files {
			size, err := readHeader(r)
			if err != nil {
				return err
			}
			var into io.Writer = &data
			if data.Reset(); size > maxFileBytes {
				into = io.Discard
			}
			if _, err := io.CopyN(into, r, size+1); err != nil {
				return err
			}
			for line := range bytes.Lines(data.Bytes()[:max(0, data.Len()-1)]) {
				for part := range slices.Chunk(bytes.TrimRight(line, "\r\n"), chunkBytes) {
					file.chunks = append(file.chunks, chunk{uint32(crc64.Checksum(part, table)), uint32(len(part))})
					file.size += len(part)
				}
			}
			slices.SortFunc(file.chunks, func(a, b chunk) int { return cmp.Compare(a.hash, b.hash) })
		}
		return nil
	}, "cat-file", "--batch", "--buffer")
}

// deletedFiles finds files by a chunk that they hold, or by an end of their path.
type deletedFiles struct {
	byChunk map[uint32][]*sketch
	byEnd   map[string][]*sketch
}

func indexOf(files []*sketch) deletedFiles {
	d := deletedFiles{map[uint32][]*sketch{}, map[string][]*sketch{}}
	for _, file := range files {
		for i, c := range file.chunks {
			if i == 0 || c.hash != file.chunks[i-1].hash {
				d.byChunk[c.hash] = append(d.byChunk[c.hash], file)
			}
		}
		for end := file.path; end != ""; _, end, _ = strings.Cut(end, "/") {
			d.byEnd[end] = append(d.byEnd[end], file)
		}
	}
	return d
}

// closest returns the file that is most like to, by at least that percentage. Of equals, the path decides.
func (d deletedFiles) closest(to *sketch, least int) (best *sketch) {
	var candidates []*sketch
	for end := to.path; end != "" && len(candidates) == 0; _, end, _ = strings.Cut(end, "/") {
		candidates = firstUnpaired(d.byEnd, end)
	}
	type held struct {
		hash    uint32
		holders int
	}
	var shared []held
	for _, c := range to.chunks {
		if n := len(d.byChunk[c.hash]); n > 0 {
			shared = append(shared, held{c.hash, n})
		}
	}
	shared = slices.Compact(shared)
	slices.SortFunc(shared, func(a, b held) int { return cmp.Or(a.holders-b.holders, cmp.Compare(a.hash, b.hash)) })
	for _, c := range shared[:min(len(shared), rarestChunks)] {
		candidates = append(candidates, firstUnpaired(d.byChunk, c.hash)...)
	}
	for i, from := range candidates {
		if slices.Contains(candidates[:i], from) {
			continue
		}
		if score := likeness(from, to); score >= least {
			best, least = from, score+1
		}
	}
	return best
}

// firstUnpaired drops the paired files that it passes, so that none is passed twice.
func firstUnpaired[K comparable](index map[K][]*sketch, key K) (first []*sketch) {
	files, n := index[key], 0
	for ; n < len(files) && len(first) < perChunk; n++ {
		if !files[n].paired {
			first = append(first, files[n])
		}
	}
	if n > len(first) {
		index[key] = files[n-len(first):]
		copy(index[key], first)
	}
	return first
}

// likeness is the percentage of the larger file that the other has too.
func likeness(a, b *sketch) int {
	same := 0
	for i, j := 0, 0; i < len(a.chunks) && j < len(b.chunks); {
		switch x, y := a.chunks[i], b.chunks[j]; {
		case x.hash < y.hash:
			i++
		case x.hash > y.hash:
			j++
		default:
			same, i, j = same+int(x.size), i+1, j+1
		}
	}
	return 100 * same / max(1, a.size, b.size)
}
