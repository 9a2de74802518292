package admit

import (
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
)

// checkEditorsSnippets looks at what the batch has led to, so that a delete, a field that is left
// out and a rollback all count as dropping a snippet.
func (t *txn) checkEditorsSnippets() {
	if t.batch.Editor == nil {
		return
	}
	for _, name := range t.touchedNames(record.Apps) {
		if t.base.App(name.ID).GetSnippet() != t.App(name.ID).GetSnippet() {
			t.refuse(finding.RecordForbidden, name, "snippet", "only an admin can set, change or drop a snippet, or delete an app that has one",
				`keep the snippet just as "rattan get" shows it, or have an admin make the change`)
		}
	}
}
