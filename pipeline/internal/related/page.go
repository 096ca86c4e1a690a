package related

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	minRoom = 400
	// minRank leaves out what would be padding, however much room there is.
	minRank = 5
	maxLine = 200
	// maxRepeat is the longest run of lines that is printed again so that a function reads in one piece.
	maxRepeat = 10
	// lessPerShare is taken off the ranks of a changed file's excerpts for each fair share that it has had.
	lessPerShare = 30
)

// origin says where a prompt has a line already.
type origin string

const (
	inDiff origin = "in the diff"
	above  origin = "above"
)

// page is the text for one call.
type page struct {
	room    int
	printed map[place]origin
}

// fill prints the best excerpts that fit, and names the best of the others.
func (p *page) fill(excerpts []*excerpt) string {
	excerpts = slices.DeleteFunc(excerpts, func(e *excerpt) bool { return e.rank < minRank || !p.adds(e, e.cut(0)) })
	slices.SortStableFunc(excerpts, func(a, b *excerpt) int { return b.rank - a.rank })
	var causes []string
	queues, spent, functions := map[string][]*excerpt{}, map[string]int{}, 0
	for _, e := range excerpts {
		if queues[e.cause] == nil {
			causes = append(causes, e.cause)
		}
		if queues[e.cause] = append(queues[e.cause], e); e.whole && !e.in.test {
			functions++
		}
	}
	var out strings.Builder
	var left []*excerpt
	forList := min(600, p.room/8)
	for range excerpts {
		var e *excerpt
		best := 0
		for _, cause := range causes {
			if queue := queues[cause]; len(queue) > 0 {
				if rank := queue[0].rank - lessPerShare*spent[cause]*len(causes)/p.room; e == nil || rank > best {
					e, best = queue[0], rank
				}
			}
		}
		queues[e.cause] = queues[e.cause][1:]
		// The changed functions together leave some room for the rest, and no other excerpt takes much.
		limit := max(1500, p.room/8)
		if e.whole && !e.in.test {
			limit = max(1500, p.room/8, p.room*3/5/functions)
		}
		text, fits := p.print(e, min(limit, p.room-forList-out.Len()))
		if !fits {
			left = append(left, e)
		}
		out.WriteString(text)
		spent[e.cause] += len(text)
	}
	return out.String() + leftOut(left, forList)
}

func leftOut(left []*excerpt, room int) string {
	if len(left) == 0 {
		return ""
	}
	text := "Left out for lack of room:"
	for i, e := range left {
		var line int
		if len(e.at) > 0 {
			line = e.at[0]
		} else {
			line = e.of.head
		}
		item := fmt.Sprintf(" %s (%s:%d);", e.name, quoted(e.in.path), line)
		if len(text)+len(item)+len(" 100000 more.\n") > room {
			return fmt.Sprintf("%s %d more.\n", text, len(left)-i)
		}
		text += item
	}
	return strings.TrimSuffix(text, ";") + ".\n"
}

// cuts is the number of lengths that an excerpt comes in.
const cuts = 4

// cut returns the excerpt's lines in order. Cut 0 is the longest.
func (e *excerpt) cut(n int) (lines []int) {
	from, to := 1, len(e.in.lines)-1
	add := func(a, b int) {
		for line := max(a, from); line <= min(b, to); line++ {
			lines = append(lines, line)
		}
	}
	d, reach := e.of, [cuts]int{10, 7, 4, 2}[n]
	if d != nil {
		from, to = d.start, d.end
		signature := d.head
		for signature < min(d.end, d.head+6) && strings.ContainsAny(lastByte(e.in.code[signature]), ",(") {
			signature++
		}
		add(d.head, signature)
	}
	switch {
	case len(e.at) == 0 && n == 0 && d.kind == value && d.parent != nil && d.parent.kind >= class:
		// A field or a constant reads best among its neighbours, whose order may give it its value.
		from, to = d.parent.head, d.parent.end
		if add(from, from); to-from < 16 {
			add(from, to)
		}
		add(d.start, min(d.end, d.head+90))
	case len(e.at) == 0:
		add(d.head-[cuts]int{15, 15, 6, 2}[n], d.head+[cuts]int{90, 45, 20, 6}[n])
	case e.whole:
		reach = [cuts]int{400, 60, 25, 8}[n]
		add(from, d.head)
	case d != nil && n == 0 && to-from < 30:
		add(from, to)
	}
	done := 0
	for _, line := range slices.Sorted(slices.Values(e.at)) {
		add(max(done+1, line-reach), line+reach)
		done = line + reach
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func lastByte(text string) string { return text[max(0, len(text)-1):] }

// adds reports whether the lines hold anything that the prompt lacks.
func (p *page) adds(e *excerpt, lines []int) bool {
	// A use or a definition that is in sight needs nothing round it.
	if e.use {
		lines = e.at
	} else if len(e.at) == 0 {
		lines = slices.DeleteFunc(slices.Clone(lines), func(n int) bool { return n < e.of.start || n > e.of.end })
	}
	return slices.ContainsFunc(lines, func(n int) bool {
		return p.printed[place{e.in.path, n}] == "" && len(strings.TrimSpace(e.in.lines[n])) > 1
	})
}

// print returns the longest cut that fits the limit, which is "" if the prompt has it all.
func (p *page) print(e *excerpt, limit int) (_ string, fits bool) {
	for n := range cuts {
		lines := e.cut(n)
		if !p.adds(e, lines) {
			return "", n == 0
		}
		if limit < len(e.about) {
			break
		}
		if text := p.text(e, lines); len(text) <= limit {
			for _, line := range lines {
				if at := (place{e.in.path, line}); p.printed[at] == "" {
					p.printed[at] = above
				}
			}
			return text, true
		}
	}
	return "", false
}

func (p *page) text(e *excerpt, lines []int) string {
	var out strings.Builder
	fmt.Fprintf(&out, "### %s: %s\n", quoted(e.in.path), e.about)
	for i := 0; i < len(lines); i++ {
		n := lines[i]
		if i > 0 && n > lines[i-1]+1 {
			out.WriteString("...\n")
		}
		where, run := p.printed[place{e.in.path, n}], 1
		for where != "" && i+run < len(lines) && lines[i+run] == n+run &&
			p.printed[place{e.in.path, n + run}] == where {
			run++
		}
		if run > maxRepeat {
			fmt.Fprintf(&out, "... lines %d to %d are %s\n", n, n+run-1, where)
			i += run - 1
			continue
		}
		line := strings.TrimRight(e.in.lines[n], " \t\r")
		if len(line) > maxLine {
			// Half of a secret would not be masked where the prompt is saved.
			line = line[:strings.LastIndexAny(line[:maxLine], " \t\"'`")+1] + "..."
		}
		out.WriteString(strconv.Itoa(n) + "  " + line + "\n")
	}
	if e.of != nil && lines[len(lines)-1] < e.of.end {
		fmt.Fprintf(&out, "... it goes on to line %d\n", e.of.end)
	}
	return strings.ToValidUTF8(out.String(), "\uFFFD") + "\n"
}

// quoted keeps a path with a line break in it from passing for more than a path.
func quoted(name string) string {
	if strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}
