package caller

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// provider is a mock on a fake clock. refuse says whether it turns a request away, and with what wait.
type provider struct {
	refuse        func(serving int) (time.Duration, bool)
	begin, finish time.Duration
	// inStream says that a refusal comes after the answer has begun.
	inStream       bool
	mu             sync.Mutex
	serving, asked int
	said           []string
}

func (p *provider) say(why string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.said = append(p.said, why)
}

func (p *provider) call(t *throttle) error {
	defer t.leave()
	if err := t.enter(context.Background(), false, p.say); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Minute)
	defer cancel()
	for {
		time.Sleep(10 * time.Millisecond)
		p.mu.Lock()
		p.asked++
		wait, refused := p.refuse(p.serving)
		if !refused {
			p.serving++
		}
		p.mu.Unlock()
		if !refused {
			break
		}
		if p.inStream {
			t.taken()
		}
		if err := t.retry(ctx, wait, p.say); err != nil {
			return err
		}
	}
	time.Sleep(p.begin)
	t.taken()
	time.Sleep(p.finish)
	t.served()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serving--
	return nil
}

func (p *provider) panel(t *throttle, calls int) (took time.Duration, failures []string) {
	start := time.Now()
	var running sync.WaitGroup
	for range calls {
		running.Go(func() {
			if err := p.call(t); err != nil {
				p.mu.Lock()
				defer p.mu.Unlock()
				failures = append(failures, err.Error())
			}
		})
	}
	running.Wait()
	return time.Since(start), failures
}

func TestConcurrencyAdaptsToAProviderThatServesThreeAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &provider{begin: time.Second, finish: 59 * time.Second}
		p.refuse = func(serving int) (time.Duration, bool) { return time.Second, serving == 3 }
		took, failures := p.panel(newThrottle(0), 16)
		// Six rounds of a minute are the least.
		if failures != nil || took > 6*time.Minute+20*time.Second || p.asked > 16*3 {
			t.Errorf("it took %s and %d requests: %q", took, p.asked, failures)
		}
		if said := strings.Join(p.said, "\n"); !strings.Contains(said, "waiting its turn") {
			t.Errorf("it said only: %s", said)
		}
	})
}

func TestAQuotaIsSatOutAndThenAllRunTogetherAgain(t *testing.T) {
	for name, stated := range map[string]time.Duration{"stated": 25 * time.Second, "short": time.Second, "none": 0} {
		synctest.Test(t, func(t *testing.T) {
			p, opens := &provider{begin: time.Second, finish: 5 * time.Minute}, time.Now().Add(25*time.Second)
			p.refuse = func(int) (time.Duration, bool) { return stated, time.Now().Before(opens) }
			took, failures := p.panel(newThrottle(0), 5)
			if failures != nil || took > 5*time.Minute+40*time.Second || p.asked > 16 {
				t.Errorf("%s: it took %s and %d requests: %q", name, took, p.asked, failures)
			}
		})
	}
}

func TestALimitThatWaitingDoesNotCureEndsInTime(t *testing.T) {
	for want, stated := range map[string]time.Duration{"served no request after 8 waits": 0, "deadline": time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			p := &provider{refuse: func(int) (time.Duration, bool) { return stated, true }, inStream: true}
			took, failures := p.panel(newThrottle(0), 16)
			if len(failures) != 16 || !strings.Contains(failures[15], want) || took > 5*time.Minute {
				t.Errorf("it took %s: %q", took, failures)
			}
		})
	}
}

func TestTheLimitFromConfigHoldsInSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &provider{finish: time.Minute, refuse: func(serving int) (time.Duration, bool) { return 0, serving == 2 }}
		took, _ := p.panel(newThrottle(2), 6)
		if took.Round(time.Second) != 3*time.Minute || p.asked != 6 || p.said != nil {
			t.Errorf("it took %s and %d requests, and said %q", took, p.asked, p.said)
		}
	})
}
