package cli_test

import "testing"

func TestAnAgentsGroupDoesNotNarrowAnExplanation(t *testing.T) {
	t.Parallel()
	server := serve(t)
	run(t, "", server, "RATTAN_GROUP=edge", "explain", "a.test").expect(t, 0, "No listener")
	run(t, "", server, "RATTAN_EXPLAIN_GROUP=edge", "explain", "a.test").expect(t, 1, "groups/edge does not exist")
}
