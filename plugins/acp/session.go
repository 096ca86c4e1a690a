package acp

import (
	"cmp"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

const protocolVersion = 1

// setting is one of a session's config options.
type setting struct {
	ID, Category string
	CurrentValue any
	Options      []offer
}

// offer is a value that a setting can take, or a group of them.
type offer struct {
	Value   string
	Options []offer
}

func values(offers []offer) (all []string) {
	for _, o := range offers {
		if o.Value != "" {
			all = append(all, o.Value)
		}
		all = append(all, values(o.Options)...)
	}
	return all
}

// begin opens a session with the model and the thinking level set, and returns the agent's version.
func (r *run) begin(dir string) (string, error) {
	var hello struct {
		ProtocolVersion int
		AgentInfo       struct{ Version string }
	}
	params := object{"protocolVersion": protocolVersion, "clientCapabilities": object{}}
	if err := r.call("initialize", params, &hello); err != nil {
		return "", err
	}
	if hello.ProtocolVersion != protocolVersion {
		return "", agent.Permanentf("%s speaks version %d of the protocol, and empanel speaks %d; "+
			"use a release of the agent that does too", r.Title, hello.ProtocolVersion, protocolVersion)
	}
	if err := r.call("session/new", object{"cwd": dir, "mcpServers": []string{}}, &r.session); err != nil {
		return "", err
	}
	if !r.gemini { // Its model is on the command line, and it names the full id only in its answer.
		if err := r.choose("model", "model", r.setup.Model); err != nil {
			return "", err
		}
		if err := r.choose("thought_level", "thinking", r.setup.Thinking); err != nil {
			return "", err
		}
		r.noteModel()
	}
	return hello.AgentInfo.Version, nil
}

// current returns the setting of a category, and its value. Both are zero if the agent has none.
func (r *run) current(category string) (setting, string) {
	for _, s := range r.session.ConfigOptions {
		if value, ok := s.CurrentValue.(string); ok && s.Category == category {
			return s, value
		}
	}
	return setting{}, ""
}

// choose sets only a value that is on offer, because an agent may put another in place of one
// that it does not know.
func (r *run) choose(category, key, want string) error {
	if want == "" {
		return nil
	}
	s, now := r.current(category)
	if s.ID == "" {
		return agent.Permanentf("%s offers no way to set %s; "+
			"leave %s out, and set it in the agent's own config or in options.command", r.Title, key, key)
	}
	offered := values(s.Options)
	_, id := sdk.SplitModel(want)
	found := slices.DeleteFunc(slices.Clone(offered), func(value string) bool { return value != want })
	if len(found) == 0 { // One side names the provider, and the other does not.
		found = slices.DeleteFunc(slices.Clone(offered),
			func(value string) bool { return value != id && !strings.HasSuffix(value, "/"+want) })
	}
	switch {
	case len(found) == 0:
		return agent.Permanentf("%s has no %s %s; choose one of %s", r.Title, key, want, strings.Join(offered, ", "))
	case len(found) > 1 && found[0] != want:
		return agent.Permanentf("%s has more than one %s %s; choose one of %s",
			r.Title, key, want, strings.Join(found, ", "))
	case found[0] == now:
		return nil
	}
	r.session.ConfigOptions = nil
	params := object{"sessionId": r.session.SessionID, "configId": s.ID, "value": found[0]}
	if err := r.call("session/set_config_option", params, &r.session); err != nil {
		return err
	}
	if _, now = r.current(category); now != found[0] {
		return agent.Permanentf("%s was given %s %s and kept %s; choose another",
			r.Title, key, found[0], cmp.Or(now, "its own"))
	}
	return nil
}

// noteModel takes the model from the session's settings.
func (r *run) noteModel() {
	if _, name := r.current("model"); name != "" {
		r.used(name)
		_, r.Model.Thinking = r.current("thought_level")
	}
}

// used keeps the first model as the resolved one and any later one as served, so that a switch shows.
func (r *run) used(name string) {
	if r.Model == nil {
		r.Model = &sdk.Model{}
		r.Model.Provider, r.Model.ID = sdk.SplitModel(name)
	} else if name != r.Model.String() && name != r.Model.ID && !slices.Contains(r.Model.Served, name) {
		r.Model.Served = append(r.Model.Served, name)
	}
}
