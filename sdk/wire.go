package sdk

import (
	"cmp"
	"strings"

	"github.com/empanel-dev/empanel/sdk/proto"
)

// The wire*.go files convert between the SDK's types and the generated ones.

// valid makes text fit for a proto string, which fails the whole message if it is not UTF-8.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// cause stands in for a failure's message if that is blank.
func cause(message string) string {
	if strings.TrimSpace(message) == "" {
		return "the plugin failed and gave no reason"
	}
	return message
}

func each[From, To any](items []From, convert func(From) To) []To {
	var converted []To
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

func encodeOptions(o Options) *proto.Options { return &proto.Options{Json: o.JSON, Dir: valid(o.Dir)} }
func decodeOptions(o *proto.Options) Options { return Options{JSON: o.GetJson(), Dir: o.GetDir()} }

func encodeDescription(d Description) *proto.DescribeResponse {
	c := d.Capabilities
	kind := proto.Kind(proto.Kind_value["KIND_"+strings.ToUpper(string(d.Kind))])
	return &proto.DescribeResponse{
		Name: d.Name, Title: d.Title, Version: d.Version, Doc: d.Doc, OptionsSchema: d.Options, Aliases: d.Aliases,
		Kind: kind, Capabilities: &proto.Capabilities{Tools: c.Tools, Writes: c.Writes,
			ReportsModel: c.ReportsModel, Scripted: c.Scripted, Calls: c.Calls, Checkout: c.Checkout},
	}
}

func decodeDescription(d *proto.DescribeResponse) Description {
	c := d.GetCapabilities()
	kinds := map[proto.Kind]Kind{
		proto.Kind_KIND_EXECUTOR: KindExecutor, proto.Kind_KIND_REVIEWER: KindReviewer,
		proto.Kind_KIND_CONTEXT: KindContext, proto.Kind_KIND_FILTER: KindFilter,
	}
	return Description{
		Name: d.GetName(), Title: cmp.Or(d.GetTitle(), d.GetName()), Version: d.GetVersion(), Doc: d.GetDoc(),
		Options: d.GetOptionsSchema(), Aliases: d.GetAliases(), Kind: kinds[d.GetKind()],
		Capabilities: Capabilities{c.GetTools(), c.GetWrites(), c.GetReportsModel(), c.GetScripted(),
			c.GetCalls(), c.GetCheckout()},
	}
}
