package sdk

import (
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/sdk/proto"
)

func encodeSetup(s Setup) *proto.Setup {
	return &proto.Setup{Model: valid(s.Model), Thinking: s.Thinking, Write: s.Write, System: []byte(s.System),
		Root: s.Root, Scratch: s.Scratch, Options: encodeOptions(s.Options), ContextWindow: int64(s.ContextWindow)}
}

func decodeSetup(s *proto.Setup) Setup {
	return Setup{s.GetModel(), s.GetThinking(), s.GetWrite(), string(s.GetSystem()), s.GetRoot(), s.GetScratch(),
		decodeOptions(s.GetOptions()), int(s.GetContextWindow())}
}

func encodeModel(m *Model) *proto.Model {
	if m == nil {
		return nil
	}
	return &proto.Model{
		Provider: valid(m.Provider), Id: valid(m.ID), Thinking: valid(m.Thinking), Served: each(m.Served, valid),
		ContextWindow: int64(m.ContextWindow), MaxTokens: int64(m.MaxTokens), Unlisted: m.Unlisted,
		Price: encodePrice(m.Price), Deployment: m.Deployment,
	}
}

func decodeModel(m *proto.Model) *Model {
	if m == nil {
		return nil
	}
	return &Model{
		Provider: m.GetProvider(), ID: m.GetId(), Thinking: m.GetThinking(), Served: m.GetServed(),
		ContextWindow: int(m.GetContextWindow()), MaxTokens: int(m.GetMaxTokens()), Unlisted: m.GetUnlisted(),
		Price: decodePrice(m.GetPrice()), Deployment: m.GetDeployment(),
	}
}

func encodePrice(p Price) *proto.Price {
	return &proto.Price{Input: p.Input, Output: p.Output, CacheRead: p.CacheRead, CacheWrite: p.CacheWrite}
}

func decodePrice(p *proto.Price) Price {
	return Price{p.GetInput(), p.GetOutput(), p.GetCacheRead(), p.GetCacheWrite()}
}

func encodeUsage(u Usage) *proto.Usage {
	return &proto.Usage{Input: int64(u.Input), Output: int64(u.Output), CacheRead: int64(u.CacheRead),
		CacheWrite: int64(u.CacheWrite), CostUsd: u.CostUSD}
}

func decodeUsage(u *proto.Usage) Usage {
	return Usage{int(u.GetInput()), int(u.GetOutput()), int(u.GetCacheRead()), int(u.GetCacheWrite()), u.GetCostUsd()}
}

func encodeProgress(p Progress) *proto.ExecuteResponse {
	wire := &proto.Progress{
		Action: valid(p.Action), Usage: encodeUsage(p.Usage), Begun: p.Begun,
		Input: int64(p.Input), ToolWords: int64(p.ToolWords),
	}
	return &proto.ExecuteResponse{Response: &proto.ExecuteResponse_Progress{Progress: wire}}
}

func encodeOutcome(outcome Outcome) *proto.ExecuteResponse {
	d := outcome.outcome()
	wire := &proto.Outcome{Model: encodeModel(d.Model), Retries: int32(d.Retries), Usage: encodeUsage(d.Usage)}
	switch o := outcome.(type) {
	case *Success:
		return encodeOutcome(*o)
	case *Failure:
		return encodeOutcome(*o)
	case Success:
		wire.Result = &proto.Outcome_Success{Success: &proto.Success{Text: []byte(o.Text)}}
	case Failure:
		wire.Result = &proto.Outcome_Failure{Failure: &proto.Failure{
			Reason: valid(string(o.Reason)), Message: []byte(o.Message), Permanent: o.Permanent,
			PartialText: []byte(o.PartialText), LastText: []byte(o.LastText),
		}}
	}
	return &proto.ExecuteResponse{Response: &proto.ExecuteResponse_Outcome{Outcome: wire}}
}

func decodeOutcome(o *proto.Outcome) Outcome {
	switch {
	case o.GetSuccess() != nil:
		return Success{decodeDiagnostics(o), string(o.GetSuccess().GetText())}
	case o.GetFailure() != nil:
		return decodeFailure(o)
	}
	return violation("the plugin's outcome is neither a success nor a failure")
}

func decodeFailure(o *proto.Outcome) Failure {
	f := o.GetFailure()
	reason, message := StopReason(f.GetReason()), string(f.GetMessage())
	if !slices.Contains([]StopReason{StopTerminated, StopAborted, StopTimeout, StopLength}, reason) {
		reason, message = StopError, cause(message)
	} else if strings.TrimSpace(message) == "" {
		message = string(reason)
	}
	return Failure{decodeDiagnostics(o), reason, message, f.GetPermanent(),
		string(f.GetPartialText()), string(f.GetLastText())}
}

func decodeDiagnostics(o *proto.Outcome) Diagnostics {
	return Diagnostics{decodeModel(o.GetModel()), int(o.GetRetries()), decodeUsage(o.GetUsage())}
}
