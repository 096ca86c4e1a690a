package mockmodel

import (
	"crypto/sha256"
	"sync"
	"time"
)

// digest stands for a sequence of values.
type digest [sha256.Size]byte

func (d digest) then(values ...any) digest { return sha256.Sum256(append(d[:], encode(values)...)) }

// mark asks for the prefix that ends with a block to be stored. The zero value does not.
type mark struct {
	price float64
	life  time.Duration
}

const readPrice = 0.1

// prefix is a request up to the end of one block.
type prefix struct {
	digest digest
	tokens int
	mark   mark
}

// prompt is a request as a cache sees it.
type prompt struct {
	prefixes []prefix
	last     prefix
	// minimum is the size in tokens below which a mark does nothing.
	minimum int
	// reach is the number of blocks, its own included, at which a mark looks for an entry.
	reach int
}

// depend makes all later prefixes depend on settings, which cost no tokens.
func (p *prompt) depend(settings ...any) { p.last.digest = p.last.digest.then(settings...) }

// add appends a block, at four bytes a token.
func (p *prompt) add(block object, m mark) {
	text := encode(block)
	p.last = prefix{p.last.digest.then(text), p.last.tokens + (len(text)+3)/4, m}
	p.prefixes = append(p.prefixes, p.last)
}

// marks returns the places of the marked blocks.
func (p *prompt) marks() (places []int) {
	for i, prefix := range p.prefixes {
		if prefix.mark != (mark{}) {
			places = append(places, i)
		}
	}
	return places
}

type entry struct {
	life    time.Duration
	expires time.Time
}

// cache stores prefixes at their marks, and keeps the bill.
type cache struct {
	mu              sync.Mutex
	entries         map[digest]entry
	billed, largest float64
}

// quote is what a request costs, as the cache stood when it arrived.
type quote struct {
	plain, read, written int
	cost                 float64
	// stores holds the entry that was read, whose life starts anew, and those to be written.
	stores map[digest]time.Duration
}

func (q quote) total() int { return q.plain + q.read + q.written }

func (c *cache) quote(p prompt) quote {
	c.mu.Lock()
	defer c.mu.Unlock()
	q, hit := quote{stores: map[digest]time.Duration{}}, -1
	for _, at := range p.marks() {
		for i := at; i > hit && at-i < p.reach; i-- {
			if time.Now().Before(c.entries[p.prefixes[i].digest].expires) {
				hit = i
			}
		}
	}
	if hit >= 0 {
		found := p.prefixes[hit]
		q.read, q.stores[found.digest] = found.tokens, c.entries[found.digest].life
		q.cost = readPrice * float64(q.read)
	}
	for _, at := range p.marks() {
		if marked := p.prefixes[at]; marked.tokens >= p.minimum {
			fresh := max(marked.tokens-q.read-q.written, 0)
			q.written, q.cost = q.written+fresh, q.cost+marked.mark.price*float64(fresh)
			q.stores[marked.digest] = max(marked.mark.life, q.stores[marked.digest])
		}
	}
	q.plain = p.last.tokens - q.read - q.written
	q.cost += float64(q.plain)
	return q
}

// charge bills a request whose answer begins. Only now can others read what it wrote.
func (c *cache) charge(q quote) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.billed, c.largest = c.billed+q.cost, max(c.largest, float64(q.total()))
	for digest, life := range q.stores {
		c.entries[digest] = entry{life, time.Now().Add(life)}
	}
}

func (c *cache) bill() (billed, largest float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.billed, c.largest
}
