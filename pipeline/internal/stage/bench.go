package stage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/proof"
	"github.com/empanel-dev/empanel/pipeline/internal/sandbox"
)

// defaultProofTimeout is the time for one run of a proof, where config names none.
const defaultProofTimeout = 2 * time.Minute

type sandboxKeys struct {
	ProofTimeout    string `json:"proof_timeout"`
	Setup           string
	Sandbox, Mounts []string
	MemoryMB        int `json:"memory_mb"`
}

// benches is where a stage runs proofs. All its units share one, so that each tree is built once.
type benches struct {
	sandbox *sandbox.Sandbox
	once    sync.Once
	shared  *proof.Bench
}

// FindSandbox fails unless the stage's sandbox works. It returns what it found.
func (s *Stage) FindSandbox(ctx context.Context) (found string, err error) {
	own := keys[sandboxKeys](s)
	options := sandbox.Options{Wrap: own.Sandbox, Setup: own.Setup, Mounts: own.Mounts, MemoryMB: own.MemoryMB}
	if s.benches.sandbox, err = sandbox.Find(ctx, options); err != nil {
		return "", fmt.Errorf("a proof is a model's code, and never runs without a sandbox: %w", err)
	}
	return s.benches.sandbox.String(), nil
}

func (s *Stage) bench() *proof.Bench {
	s.benches.once.Do(func() {
		p, c := s.Pipeline, s.Pipeline.Change
		limit, _ := time.ParseDuration(keys[sandboxKeys](s).ProofTimeout)
		b := &proof.Bench{
			Sandbox: s.benches.sandbox, Snapshot: c.Snapshot, Limit: cmp.Or(limit, defaultProofTimeout),
			Secrets: c.Secrets, Project: sandbox.Project{
				Worktree: c.Snapshot.Dir, Cache: c.Snapshot.CacheDir(), Hide: []string{p.StateDir},
			},
		}
		for _, f := range c.Files {
			if f.Skip == "" {
				b.Project.Paths = append(b.Project.Paths, f.Path)
			}
		}
		for _, f := range p.Recheck {
			if s.Kind.Needs != Findings && f.Reproduced() {
				b.Without = slices.AppendSeq(b.Without, maps.Keys(f.Proof.Files))
			}
		}
		s.benches.shared = b
	})
	return s.benches.shared
}

// Close removes the trees that its stages have built.
func (p *Pipeline) Close() {
	for _, s := range p.Stages {
		if s.benches.once.Do(func() {}); s.benches.shared != nil {
			s.benches.shared.Close()
		}
	}
}
