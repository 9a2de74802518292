package stream

import (
	"context"

	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// The limits of a Report's inspections.
const (
	maxInspections     = 64
	maxInspectionError = 1024
	maxServerProblem   = 256
)

// answerQuestions runs until ctx ends. It is apart from the stream, so that no update waits for it.
func (c *Client) answerQuestions(ctx context.Context, asked <-chan []*rendererv1.Question) {
	for answered := map[string]*rendererv1.Inspection{}; ; {
		var questions []*rendererv1.Question
		select {
		case questions = <-asked:
		case <-ctx.Done():
		}
		var answers []*rendererv1.Inspection
		for _, q := range questions[:min(len(questions), maxInspections)] {
			if answered[q.GetId()] == nil {
				answered[q.GetId()] = c.inspect(ctx, q)
			}
			answers = append(answers, answered[q.GetId()])
		}
		clear(answered)
		for _, answer := range answers {
			answered[answer.GetId()] = answer
		}
		c.mu.Lock()
		c.inspections = answers
		c.mu.Unlock()
		if ctx.Err() != nil {
			return
		}
		signal(c.reported)
	}
}

func (c *Client) inspect(ctx context.Context, q *rendererv1.Question) *rendererv1.Inspection {
	if c.cfg.Inspect == nil {
		return &rendererv1.Inspection{Id: q.GetId(), Error: "this agent cannot look into its program"}
	}
	servers, err := c.cfg.Inspect(ctx, q.GetBackend())
	if err != nil {
		return &rendererv1.Inspection{Id: q.GetId(), Error: clip(err.Error(), maxInspectionError)}
	}
	for name, problem := range servers {
		servers[name] = clip(problem, maxServerProblem)
	}
	return &rendererv1.Inspection{Id: q.GetId(), Servers: servers}
}
