package state

import (
	"iter"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/tree"
)

// degree makes nodes a quarter of their usual size, since each revision copies those that it touches.
const degree = 8

// table is the records of one kind. Package tree says why its readers are not inlined.
type table struct {
	byID tree.Map[string, record.Message]
}

func (t *table) copy() table { return table{byID: tree.Copy(&t.byID)} }

func (t *table) set(id string, m record.Message) (old record.Message) {
	if t.len() == 0 {
		t.byID = tree.New[string, record.Message](degree)
	}
	old, _ = tree.Open(&t.byID).Set(id, m)
	return old
}

func (t *table) delete(id string) (old record.Message) {
	old, _ = tree.Open(&t.byID).Delete(id)
	return old
}

//go:noinline
func (t *table) len() int { return tree.Open(&t.byID).Len() }

//go:noinline
func (t *table) get(id string) record.Message {
	m, _ := tree.Open(&t.byID).Get(id)
	return m
}

//go:noinline
func (t *table) ascend(from string, yield func(string, record.Message) bool) {
	tree.Open(&t.byID).Ascend(from, yield)
}

func get[M record.Message](t *table, id string) M {
	typed, _ := t.get(id).(M)
	return typed
}

func ascend[M record.Message](t *table, from string) iter.Seq[M] {
	return func(yield func(M) bool) {
		t.ascend(from, func(_ string, m record.Message) bool {
			typed, _ := m.(M)
			return yield(typed)
		})
	}
}
