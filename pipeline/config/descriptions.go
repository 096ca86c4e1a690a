package config

// descriptions says what each key means, for the schema. It is keyed by "parent.key", or by the key alone at the top
// and for the keys that say who answers, which have several places.
var descriptions = map[string]string{
	"$schema":                "Where editors find this schema.",
	"version":                "The version of this file's format: 1.",
	"extends":                "What this file builds on: a preset, none, a file, a pack, or a list of them.",
	"detect":                 "The executors to try, in order, when none is set.",
	"require_verified_model": "Fail a call whose executor cannot tell which model answered.",
	"executors":              "Executors by name. One that is not listed is the plugin of that name with no options.",
	"plugins":                "Plugin programs by name.",
	"reviewers":              "Reviewers by name.",
	"stages":                 "The stages, in order.",
	"guidelines":             "Names or globs of guideline files, looked for above each changed file. auto finds more.",
	"instructions":           "Instructions for all reviewers of some paths.",
	"exclude":                "Globs of files to skip.",
	"include":                "Globs of generated, vendored or lock files to review after all.",
	"retry":                  "Recovery from a retryable failure.",
	"budget":                 "The most that one run may spend.",
	"max_concurrent":         "The most units that run at once.",
	"max_shard_tokens":       "The most diff that one call gets, however large the model's context.",
	"related_code":           "The most of a shard, in percent, that related code may fill. 0 turns it off.",
	"state":                  "How much the state folder keeps.",
	"loop":                   "The review loop.",

	"executor":       "The executor that makes the calls.",
	"model":          "PROVIDER/ID. The id is all that follows the first slash.",
	"thinking":       "The thinking level.",
	"model_aliases":  "Other ids that count as this model.",
	"context_window": "The model's context in tokens, where the executor does not know it.",
	"price":          "US dollars for a million tokens, where the executor does not know it.",
	"timeout":        "The deadline of one attempt, such as 20m.",

	"extends.git":  "The address of a git repository of shared config.",
	"extends.ref":  "Its tag, commit or branch. It stays at the commit first fetched, until empanel config refresh.",
	"extends.path": "The config file, from that repository's root.",

	"price.input":       "Input tokens.",
	"price.output":      "Output tokens.",
	"price.cache_read":  "Tokens read from the prompt cache. The default is the input price.",
	"price.cache_write": "Tokens written to the prompt cache. The default is the input price.",

	"executors.plugin":         "The plugin. The default is the executor's own name.",
	"executors.options":        "The plugin's options.",
	"executors.env":            "Settings added to its environment, each NAME=value.",
	"executors.max_concurrent": "The most calls that it makes at once.",

	"executors.ignore_token_counts": "Never take a low count of tokens for a cut prompt, for a server that miscounts.",

	"plugins.command": "The program and its arguments. It starts in this file's folder.",
	"plugins.sha256":  "The digest that the program must have.",
	"plugins.env":     "Variables that it gets: NAME passes one on, NAME=value sets one.",

	"reviewers.plugin":      "The reviewer plugin. The default is prompt.",
	"reviewers.prompt":      "What this reviewer looks for.",
	"reviewers.prompt_file": "A file that holds the prompt.",
	"reviewers.paths":       "Globs of the files that it reviews. The default is all.",
	"reviewers.count":       "How many independent instances run.",
	"reviewers.enabled":     "False takes it off the panel.",
	"reviewers.validate":    "False lets its findings skip validation.",
	"reviewers.options":     "The plugin's options.",
	"reviewers.when":        "The changes that it runs on. The default is all.",
	"reviewers.env":         "Variables that it gets: NAME passes one on, NAME=value sets one.",

	"stages.name":          "The name shown in reports. The default is the kind.",
	"stages.kind":          "What the stage does.",
	"stages.reviewers":     "Review: who runs. Validate: whose findings are checked. The default is all.",
	"stages.prompt":        "Summary and validate: replaces the built-in brief. Review: is added to each reviewer's.",
	"stages.prompt_file":   "A file that holds the prompt.",
	"stages.keep_severity": "Validate: keep the reviewers' severities, whatever the validator gives.",
	"stages.see_findings":  "Review: show the reviewers what earlier stages found.",
	"stages.threshold":     "Validate and aggregate: the lowest confidence that passes.",
	"stages.plugin":        "Context and filter: the plugin that does the work. With command, any program can.",
	"stages.options":       "The plugin's options.",
	"stages.env":           "Variables that the plugin gets: NAME passes one on, NAME=value sets one.",
	"stages.when":          "The changes that the stage runs on. The default is all.",

	"when.paths":     "Globs, one of which a changed file must match.",
	"when.min_lines": "The fewest added and removed lines in the whole change.",
	"when.max_lines": "The most added and removed lines in the whole change.",

	"instructions.paths": "Globs of the files that it applies to. The default is all.",
	"instructions.text":  "The instruction.",

	"retry.max_attempts": "Attempts for a call, the first included.",

	"budget.max_tokens": "Tokens of all kinds.",
	"budget.max_usd":    "US dollars, for the models whose price is known.",

	"state.max_age": "Remove what has not been used for this long, such as 720h.",
	"state.max_mb":  "Remove the least recently used past this size.",

	"loop.pipeline":     "The pipeline that the loop runs.",
	"loop.max_attempts": "Reviews before the user is asked.",
	"loop.max_fixers":   "The most fixers that run at once.",
	"loop.min_severity": "The lowest severity that must be fixed.",
	"loop.verify":       "Shell commands that must pass after a fix.",
	"loop.recipes":      "Guidance files by recipe name, in lower case.",
	"loop.fixer":        "Who makes the fixes, if not the run's executor and model.",
}
