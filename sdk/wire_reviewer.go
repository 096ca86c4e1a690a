package sdk

import "github.com/empanel-dev/empanel/sdk/proto"

func encodeInput(in Input) *proto.StepRequest {
	return &proto.StepRequest{
		Label: in.Label, Root: in.Root, Checkout: in.Checkout, Summary: []byte(in.Summary), Prompt: []byte(in.Prompt),
		Earlier: each(in.Earlier, encodeFinding), Options: encodeOptions(in.Options), State: in.State,
		Files: each(in.Files, encodeFile),
		Answers: each(in.Answers, func(a Answer) *proto.Answer {
			return &proto.Answer{Findings: each(a.Findings, encodeFinding), Covered: a.Covered, Text: []byte(a.Text)}
		}),
	}
}

func decodeInput(r *proto.StepRequest) Input {
	return Input{
		Label: r.GetLabel(), Root: r.GetRoot(), Checkout: r.GetCheckout(), Options: decodeOptions(r.GetOptions()),
		Summary: string(r.GetSummary()), Prompt: string(r.GetPrompt()),
		Earlier: each(r.GetEarlier(), decodeFinding), State: r.GetState(),
		Files: each(r.GetFiles(), decodeFile),
		Answers: each(r.GetAnswers(), func(a *proto.Answer) Answer {
			return Answer{each(a.GetFindings(), decodeFinding), a.GetCovered(), string(a.GetText())}
		}),
	}
}

func encodeFile(f File) *proto.File {
	return &proto.File{Path: f.Path, OldPath: f.OldPath, Change: f.Change, Type: f.Type, Diff: []byte(f.Diff)}
}

func decodeFile(f *proto.File) File {
	return File{f.GetPath(), f.GetOldPath(), f.GetChange(), f.GetType(), string(f.GetDiff())}
}

func encodeFinding(f Finding) *proto.Finding {
	return &proto.Finding{
		Path: valid(f.Path), Line: int32(f.Line), EndLine: int32(f.EndLine), Side: valid(f.Side),
		Severity: valid(string(f.Severity)), Confidence: int32(f.Confidence), Category: valid(f.Category),
		Title: []byte(f.Title), Body: []byte(f.Body), Evidence: []byte(f.Evidence),
		Suggestion: []byte(f.Suggestion), RelatedFiles: each(f.RelatedFiles, valid),
	}
}

func decodeFinding(f *proto.Finding) Finding {
	return Finding{
		Path: f.GetPath(), Line: int(f.GetLine()), EndLine: int(f.GetEndLine()), Side: f.GetSide(),
		Severity: Severity(f.GetSeverity()), Confidence: int(f.GetConfidence()), Category: f.GetCategory(),
		Title: string(f.GetTitle()), Body: string(f.GetBody()), Evidence: string(f.GetEvidence()),
		Suggestion: string(f.GetSuggestion()), RelatedFiles: f.GetRelatedFiles(),
	}
}

func encodeNext(next Next) *proto.StepResponse {
	switch n := next.(type) {
	case *Done:
		return encodeNext(*n)
	case *Ask:
		return encodeNext(*n)
	case Done:
		done := &proto.Done{Findings: each(n.Findings, encodeFinding), Covered: each(n.Covered, valid)}
		return &proto.StepResponse{Next: &proto.StepResponse_Done{Done: done}}
	case Ask:
		calls := each(n.Calls, func(c Call) *proto.Call {
			return &proto.Call{Brief: []byte(c.Brief), Files: each(c.Files, valid), Text: c.Text}
		})
		return &proto.StepResponse{Next: &proto.StepResponse_Ask{Ask: &proto.Ask{Calls: calls, State: n.State}}}
	}
	return &proto.StepResponse{}
}

func decodeNext(r *proto.StepResponse) Next {
	if done := r.GetDone(); done != nil {
		return Done{each(done.GetFindings(), decodeFinding), done.GetCovered()}
	}
	if ask := r.GetAsk(); ask != nil {
		decode := func(c *proto.Call) Call { return Call{string(c.GetBrief()), c.GetFiles(), c.GetText()} }
		return Ask{each(ask.GetCalls(), decode), ask.GetState()}
	}
	return nil
}
