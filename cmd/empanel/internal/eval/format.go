package eval

import (
	"fmt"
	"time"
)

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func mean(value *float64) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprintf("%.2f", *value)
}

func (s Share) interval() string {
	if s.Interval == nil {
		return "-"
	}
	return fmt.Sprintf("%.0f-%.0f%%", 100*s.Interval[0], 100*s.Interval[1])
}

func (s Share) text() string {
	if s.Of == 0 {
		return "-"
	}
	return of(s.Count, s.Of) + " (" + s.interval() + ")"
}

func of(part, whole int) string { return fmt.Sprintf("%d of %d", part, whole) }

func percent(ratio *float64) string {
	if ratio == nil {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100**ratio)
}

func dollars(amount float64) string {
	if amount > 0 && amount < 0.1 {
		return fmt.Sprintf("$%.4f", amount)
	}
	return fmt.Sprintf("$%.2f", amount)
}

// floor marks a figure that leaves out saved calls.
func (s Spent) floor(figure string) string {
	switch s.SavedCalls {
	case 0:
		return figure
	case s.Calls:
		return "saved"
	}
	return ">" + figure
}

func (s Spent) tokens() string {
	if s.Usage.Tokens() == 0 && s.UnpricedCalls > 0 {
		return "unknown"
	}
	return s.floor(fmt.Sprint(s.Usage.Tokens()))
}

func (s Spent) cost() string {
	switch {
	case s.UnpricedCalls == 0:
		return s.floor(dollars(s.Usage.CostUSD))
	case s.Usage.CostUSD == 0:
		return "unknown"
	}
	return ">" + dollars(s.Usage.CostUSD)
}

func (s Spent) time() string {
	d, unit := time.Duration(s.DurationMS)*time.Millisecond, 100*time.Millisecond
	if d > time.Minute {
		unit = time.Second
	} else if d < time.Second {
		unit = time.Millisecond
	}
	return s.floor(d.Round(unit).String())
}
