package roll_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rattan-dev/rattan/internal/zoocfg"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/roll"
)

const seeds = 5

func randomEnsemble(r *rand.Rand) *registryv1.Ensemble {
	for {
		e := &registryv1.Ensemble{Id: "main", Settings: map[string]string{"maxClientCnxns": fmt.Sprint(r.IntN(2))}, AllowDowntime: r.IntN(8) == 0}
		several, grouped := r.IntN(3) == 0, r.IntN(5) == 0
		for _, i := range r.Perm(maxID)[:1+r.IntN(5)] {
			m := member(uint32(i) + 1)
			if several && r.IntN(2) == 0 {
				m.Addresses = append(m.Addresses, fmt.Sprint("10.1.0.", i+1))
			}
			if r.IntN(6) == 0 {
				m.ElectionPort = 3999
			}
			if r.IntN(5) == 0 {
				m.Role = registryv1.Member_ROLE_OBSERVER
			} else if grouped {
				m.Group, m.Weight = new(r.Uint32N(3)), new(r.Uint32N(3))
			}
			e.Members = append(e.Members, m)
		}
		if zoocfg.MembershipOf(e).HasQuorum(func(int64) bool { return true }) {
			return e
		}
	}
}

func forSeeds(t *testing.T, property func(*testing.T, *rand.Rand)) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { property(t, rand.New(rand.NewPCG(seed, 4))) })
	}
}

// admitted reports whether the record was taken. Of two that can both spare a voter, none is refused.
func (m *model) admitted(next *registryv1.Ensemble) bool {
	sturdy := func(membership zoocfg.Membership) bool {
		return len(membership.Voters()) >= 3 && !membership.Hierarchical()
	}
	err := m.apply(next)
	if _, refused := errors.AsType[*roll.Refusal](err); !refused {
		m.check(err)
	}
	m.require(err == nil || !sturdy(m.membership) || !sturdy(zoocfg.MembershipOf(next)), "%v is refused: %v", next, err)
	return err == nil
}

func TestARollTakesTheStepsThatItAnnouncedAndEndsAtTheRecord(t *testing.T) {
	steps := 0
	forSeeds(t, func(t *testing.T, r *rand.Rand) {
		m := formed(t, randomEnsemble(r))
		for range 3 {
			if !m.admitted(randomEnsemble(r)) {
				continue
			}
			announced := m.status().GetRoll().GetRemaining()
			m.settle()
			// A new leader changes their order, and with it which restart also brings the flag.
			taken := m.status().GetRoll().GetDone()
			m.require(len(taken) == len(announced), "it announced %q", announced)
			steps += len(taken)

			m.mustApply(m.ensemble)
			m.require(len(m.run().GetDone()) == 0, "the same record takes steps")
		}
	})
	if steps < 10*seeds {
		t.Errorf("only %d steps were taken", steps)
	}
}

func TestRollsStaySafeWhenRecordsChangeMidwayAndAgentsLag(t *testing.T) {
	forSeeds(t, func(t *testing.T, r *rand.Rand) {
		m := newModel(t)
		m.mustApply(randomEnsemble(r))
		for range 200 {
			switch event := r.IntN(60); {
			case event == 0 || event < 12 && !m.roll.GetFormed():
				if next := randomEnsemble(r); m.ensemble.GetAllowDowntime() == next.GetAllowDowntime() {
					_ = m.apply(next) // A refusal leaves all as it was.
				}
			case event == 1:
				m.clock = roll.Clock{Now: m.clock.Now}
			case event == 2 && m.version > 0:
				voters := m.membership.Voters()
				m.leader = voters[r.IntN(len(voters))].ID
			case event == 3:
				m.machines[1+r.Int64N(maxID)].away = true
			case event < 8:
				for _, s := range m.machines {
					s.away = false
				}
			}
			m.turn(func() bool { return r.IntN(4) > 0 })
		}
		for _, s := range m.machines {
			s.away = false
		}
		m.settle()
	})
}

func TestTheLeaderRestartsLast(t *testing.T) {
	for leader := int64(1); leader <= 5; leader++ {
		m := formed(t, ensemble(1, 2, 3, 4, 5))
		m.leader = leader
		m.mustApply(with(m.ensemble, "tickTime", "1000"))
		if m.settle(); len(m.restarts) != 5 || slices.Index(m.restarts, leader) != 4 {
			t.Errorf("with the leader %d, the restarts are %v", leader, m.restarts)
		}
	}
}
