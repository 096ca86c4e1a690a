package eval

import "math"

// Share is a count out of a total, with its 95% Wilson interval. With a total of 0 the interval is null.
type Share struct {
	Count    int         `json:"count"`
	Of       int         `json:"of"`
	Interval *[2]float64 `json:"interval"`
}

func (s *Share) add(counts bool) {
	if s.Of++; counts {
		s.Count++
	}
	s.Interval = new(wilson(s.Count, s.Of))
}

// wilson stays honest at none and at all, where the usual normal interval has no width.
func wilson(count, of int) [2]float64 {
	const z = 1.959964
	low := func(k, n float64) float64 {
		if k == 0 {
			return 0
		}
		return (k + z*z/2 - z*math.Sqrt(k*(n-k)/n+z*z/4)) / (n + z*z)
	}
	return [2]float64{low(float64(count), float64(of)), 1 - low(float64(of-count), float64(of))}
}

// signTest is the chance that tosses of a fair coin split at least as unevenly as a to b, either way.
func signTest(a, b int) float64 {
	n, tail := a+b, 0.0
	logTerm := -float64(n) * math.Ln2 // In logarithms, since 2 to the n overflows.
	for k := range min(a, b) + 1 {
		tail += math.Exp(logTerm)
		logTerm += math.Log(float64(n-k) / float64(k+1))
	}
	return min(1, 2*tail)
}

func ratio(part, whole int) *float64 {
	if whole == 0 {
		return nil
	}
	return new(float64(part) / float64(whole))
}
