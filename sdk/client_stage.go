package sdk

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"google.golang.org/grpc"

	"github.com/empanel-dev/empanel/sdk/proto"
)

// Context asks a context stage for its text, which comes back without a byte order mark or carriage returns.
func (c *Client) Context(ctx context.Context, change Change) (string, error) {
	request := &proto.ContextRequest{Change: encodeChange(change)}
	response, err := c.stage.Context(ctx, request, grpc.MaxCallRecvMsgSize(proto.MaxMessage))
	if err != nil {
		return "", broken(err)
	}
	text := strings.TrimPrefix(string(response.GetText()), "\uFEFF")
	switch text = strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")); {
	case len(text) > MaxContext:
		return "", unreadable("its context has %d bytes, and the limit is %d; have it give less", len(text), MaxContext)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return "", unreadable("its context is not text in UTF-8; have it convert what it reads")
	}
	return text, nil
}

// Filter asks a filter for its verdicts. Each is for another of the findings, and has a reason or a severity.
func (c *Client) Filter(ctx context.Context, change Change, findings []Candidate) ([]Verdict, error) {
	request, judged := &proto.FilterRequest{Change: encodeChange(change)}, map[string]bool{}
	for _, f := range findings {
		candidate := &proto.Candidate{Id: f.ID, Finding: encodeFinding(f.Finding), Reviewers: f.Reviewers}
		request.Candidates, judged[f.ID] = append(request.Candidates, candidate), false
	}
	response, err := c.stage.Filter(ctx, request, grpc.MaxCallRecvMsgSize(proto.MaxMessage))
	if err != nil {
		return nil, broken(err)
	}
	var verdicts []Verdict
	for _, given := range response.GetVerdicts() {
		v := Verdict{given.GetId(), strings.TrimSpace(given.GetDrop()), Severity(strings.ToLower(given.GetSeverity()))}
		switch twice, known := judged[v.ID]; {
		case !known:
			return nil, unreadable("it gave a verdict for %.40q, which is not the id of one of its findings", v.ID)
		case twice:
			return nil, unreadable("it gave two verdicts for %s; have it give at most one", v.ID)
		case v.Drop == "" && v.Severity == "":
			return nil, unreadable("its verdict for %s has neither a reason to drop it nor a severity; "+
				"to leave a finding alone, give no verdict for it", v.ID)
		case v.Severity != "" && v.Severity.Rank() == 0:
			return nil, unreadable("it gave %s the severity %.40q; use critical, high, medium or low", v.ID, v.Severity)
		}
		verdicts, judged[v.ID] = append(verdicts, v), true
	}
	return verdicts, nil
}

func unreadable(format string, args ...any) Failure {
	return Failure{Reason: "invalid_output", Message: fmt.Sprintf("the output cannot be used: "+format, args...)}
}

func encodeChange(c Change) *proto.Change {
	return &proto.Change{
		Base: c.Base, Head: c.Head, Branch: valid(c.Branch), Root: c.Root, Checkout: c.Checkout,
		Files: each(c.Files, encodeFile), Options: encodeOptions(c.Options),
	}
}
