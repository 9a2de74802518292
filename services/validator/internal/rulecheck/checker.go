// Package rulecheck has the real HAProxy judge rendered rules: many in one run, and each only once.
package rulecheck

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
	"github.com/rattan-dev/rattan/internal/serving"
)

const (
	cacheSize  = 1 << 16
	maxRunning = 4
	// One call never takes every place, so a single write need not wait for a large apply.
	maxRunningPerCall = 2
	runTimeout        = 30 * time.Second
)

// Rule is a rule section that is known to be safe for HAProxy to read.
type Rule struct {
	Name       string // rules of one name define the same ACLs, so they never share a frontend
	Expression string
	Text       string
}

// Verdict is what HAProxy says of a rule. The zero value is a clean pass.
type Verdict struct {
	Refusal string // HAProxy's words, if it refuses the rule
	Warning string // HAProxy's words, if it takes the rule with a warning
	Err     error  // why there is no verdict
}

type key [sha256.Size]byte

// job is a rule whose verdict is still to come.
type job struct {
	Rule
	key     key
	verdict Verdict
}

// Checker runs "haproxy -c". It is safe for concurrent use.
type Checker struct {
	program  string
	verdicts *lru.Cache[key, Verdict]
	running  *semaphore.Weighted
}

// New returns a checker. The program is looked for when needed, so it may be installed later.
func New(program string) (*Checker, error) {
	verdicts, err := lru.New[key, Verdict](cacheSize)
	if err != nil {
		return nil, err
	}
	return &Checker{program: program, verdicts: verdicts, running: semaphore.NewWeighted(maxRunning)}, nil
}

// Check returns a verdict for each rule.
func (c *Checker) Check(ctx context.Context, rules []Rule) []Verdict {
	verdicts := make([]Verdict, len(rules))
	waiting := map[int]*job{}
	byKey := map[key]*job{}
	var jobs []*job
	for i, rule := range rules {
		k := key(sha256.Sum256([]byte(rule.Text)))
		var cached bool
		if verdicts[i], cached = c.verdicts.Get(k); cached {
			continue
		}
		if byKey[k] == nil {
			byKey[k] = &job{Rule: rule, key: k}
			jobs = append(jobs, byKey[k])
		}
		waiting[i] = byKey[k]
	}

	var group sync.WaitGroup
	places := make(chan struct{}, maxRunningPerCall)
	for batch := range serving.Chunks(jobs, func(j *job) int { return len(j.Text) }) {
		places <- struct{}{}
		group.Go(func() {
			c.judge(ctx, batch)
			<-places
		})
	}
	group.Wait()
	for i, j := range waiting {
		verdicts[i] = j.verdict
	}
	return verdicts
}

// judge settles every job. A rule passes only in a run that passes as a whole.
func (c *Checker) judge(ctx context.Context, jobs []*job) {
	for len(jobs) > 0 {
		said, err := c.run(ctx, jobs)
		if err == nil {
			for _, j := range jobs {
				c.settle(j, Verdict{Warning: said.warnings[j]})
			}
			return
		}
		if !isRefusal(err) || len(said.alerts) == 0 {
			c.isolate(ctx, jobs, said, err)
			return
		}
		var rest []*job
		for _, j := range jobs {
			if alert, blamed := said.alerts[j]; blamed {
				c.settle(j, Verdict{Refusal: alert})
			} else {
				rest = append(rest, j)
			}
		}
		jobs = rest
	}
}

// isolate deals with a failure that names no rule. If some rule may be its cause, halving finds it.
func (c *Checker) isolate(ctx context.Context, jobs []*job, said remarks, failure error) {
	_, crashed := errors.AsType[*exec.ExitError](failure)
	if crashed || isRefusal(failure) {
		empty, err := c.run(ctx, nil)
		switch {
		case isRefusal(err):
			failure = fmt.Errorf("HAProxy refuses a config that has no rules, so it may be older than 2.6: %s", empty.general)
		case err != nil:
			failure = err
		case len(jobs) > 1:
			c.judge(ctx, jobs[:len(jobs)/2])
			c.judge(ctx, jobs[len(jobs)/2:])
			return
		case !crashed && said.general != "":
			c.settle(jobs[0], Verdict{Refusal: said.general})
			return
		}
	}
	for _, j := range jobs {
		j.verdict = Verdict{Err: failure}
	}
}

func (c *Checker) settle(j *job, verdict Verdict) {
	j.verdict = verdict
	c.verdicts.Add(j.key, verdict)
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*haproxyexec.RefusedError](err)
	return refused
}

func (c *Checker) run(ctx context.Context, jobs []*job) (remarks, error) {
	config := newScaffold(jobs)
	output, path, err := c.runFiles(ctx, map[string]string{haproxycfg.ConfigFile: config.text.String(), haproxycfg.PolicyMap: ""})
	return config.read(output, path), err
}
