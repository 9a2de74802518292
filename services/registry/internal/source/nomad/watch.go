package nomad

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
)

const (
	// heartbeat is the longest that Nomad leaves an event stream silent.
	heartbeat = 30 * time.Second
	// maxStreams is the number of namespaces up to which each has its own stream. One stream for
	// all needs a token that may read all, but an agent takes only 100 connections from one address.
	maxStreams = 32
)

type session struct {
	client      *api.Client
	changes     *catalog.Changes
	resync      time.Duration
	named       []string
	allocations *allocations
}

// listing is the services of the namespaces that are followed.
type listing struct {
	namespaces []string
	services   map[catalog.Name]bool
	index      uint64
}

func in(ctx context.Context, namespace string) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: namespace}).WithContext(ctx)
}

func (s *session) Watch(ctx context.Context) error {
	before, err := s.list(ctx)
	if err != nil {
		return err
	}
	scopes := before.namespaces
	if len(scopes) > maxStreams {
		scopes = []string{api.AllNamespacesNamespace}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for _, scope := range scopes {
			// The index has the stream repeat what happens while it is being opened.
			topics := map[api.Topic][]string{api.TopicService: {"*"}, api.TopicAllocation: {"*"}}
			// This call, unlike the others, puts its own context in the place of the options'.
			events, err := s.client.EventStream().Stream(catalog.MayWait(ctx, heartbeat), topics, before.index, &api.QueryOptions{Namespace: scope})
			if err != nil {
				return fmt.Errorf("open the event stream of the namespace %s: %w", scope, refusal(err))
			}
			group.Go(func() error { return s.follow(ctx, scope, events) })
			if err := s.listAllocations(ctx, scope); err != nil {
				return err
			}
		}
		first, err := s.list(ctx)
		if err != nil {
			return err
		}
		for name := range first.services {
			s.changes.Add(name)
		}
		s.changes.Listed()
		first.namespaces = before.namespaces
		group.Go(func() error { return s.pollWaiting(ctx) })
		group.Go(func() error { return s.pollPassing(ctx) })
		return s.compare(ctx, first)
	})
	return group.Wait()
}

func (s *session) follows(namespace string) bool {
	return len(s.named) == 0 || slices.Contains(s.named, namespace)
}

// list asks for each namespace by name, since a list of all leaves out what the token may not read.
func (s *session) list(ctx context.Context) (listing, error) {
	namespaces := s.named
	if len(namespaces) == 0 {
		all, _, err := s.client.Namespaces().List(in(ctx, ""))
		if err != nil {
			return listing{}, fmt.Errorf("list the namespaces: %w", refusal(err))
		}
		for _, namespace := range all {
			namespaces = append(namespaces, namespace.Name)
		}
		slices.Sort(namespaces)
	}
	l := listing{services: map[catalog.Name]bool{}}
	for _, namespace := range namespaces {
		stubs, meta, err := s.client.Services().List(in(ctx, namespace))
		if err = refusal(err); errors.Is(err, catalog.ErrDenied) && len(s.named) == 0 {
			continue
		} else if err != nil {
			return listing{}, fmt.Errorf("list the services of the namespace %s: %w", namespace, err)
		}
		if l.namespaces = append(l.namespaces, namespace); l.index == 0 {
			l.index = meta.LastIndex
		}
		for _, stub := range stubs {
			for _, service := range stub.Services {
				l.services[catalog.Name{Namespace: namespace, Service: service.ServiceName}] = true
			}
		}
	}
	if len(l.namespaces) == 0 {
		return listing{}, fmt.Errorf("%w: it has read-job in no namespace", catalog.ErrDenied)
	}
	return l, nil
}

func (s *session) listAllocations(ctx context.Context, scope string) error {
	options := in(ctx, scope)
	options.Params = map[string]string{"task_states": "false"}
	stubs, _, err := s.client.Allocations().List(options)
	if err != nil {
		return fmt.Errorf("list the allocations of the namespace %s: %w", scope, refusal(err))
	}
	for _, stub := range stubs {
		s.allocations.set(stub, true)
	}
	return nil
}

func (s *session) follow(ctx context.Context, scope string, stream <-chan *api.Events) error {
	for events := range stream {
		if events.Err != nil {
			return fmt.Errorf("the event stream of the namespace %s ended: %w", scope, events.Err)
		}
		for _, event := range events.Events {
			if err := s.take(event); err != nil {
				return fmt.Errorf("read an event of the topic %s: %w", event.Topic, err)
			}
		}
	}
	return ctx.Err()
}

func (s *session) take(event api.Event) error {
	switch event.Topic {
	case api.TopicService:
		service, err := event.Service()
		if service != nil && s.follows(service.Namespace) {
			s.changes.Add(catalog.Name{Namespace: service.Namespace, Service: service.ServiceName})
		}
		return err
	case api.TopicAllocation:
		stub, err := allocationOf(event)
		if err == nil {
			s.allocations.set(stub, false)
		}
		return err
	}
	return nil
}

// compare notices what no event announces: a namespace that is new, since a stream keeps to those
// that it began with, and a change of the token's rights.
func (s *session) compare(ctx context.Context, last listing) error {
	limiter := rate.NewLimiter(1, 2)
	for index := uint64(1); ; {
		if err := limiter.Wait(ctx); err != nil {
			return err
		}
		options := in(catalog.MayWait(ctx, s.resync+s.resync/16), "")
		options.WaitIndex, options.WaitTime = index, s.resync
		_, meta, err := s.client.Namespaces().List(options)
		if err != nil {
			return fmt.Errorf("list the namespaces: %w", refusal(err))
		}
		now, err := s.list(ctx)
		switch {
		case err != nil:
			return err
		case !slices.Equal(now.namespaces, last.namespaces):
			return fmt.Errorf("%w, since there are other namespaces to read", catalog.ErrStartOver)
		case now.index < last.index:
			return fmt.Errorf("%w, since Nomad's index went back from %d to %d", catalog.ErrStartOver, last.index, now.index)
		}
		for _, pair := range [][2]listing{{now, last}, {last, now}} {
			for name := range pair[0].services {
				if !pair[1].services[name] {
					s.changes.Add(name)
				}
			}
		}
		s.allocations.forgetEnded(s.resync)
		last, index = now, max(1, meta.LastIndex)
	}
}
