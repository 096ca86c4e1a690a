package sandbox

// removeAtDeath does nothing here. A later review removes what is left.
func removeAtDeath(string) (release func()) { return func() {} }
