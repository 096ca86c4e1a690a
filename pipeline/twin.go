package pipeline

import twins "github.com/empanel-dev/empanel/pipeline/internal/twin"

func twin[To any](from any) To { return twins.Of[To](from) }
