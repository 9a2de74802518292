package e2e_test

import (
	"encoding/base64"
	"fmt"
	"strings"
)

func checkCanaryExample(e *exampleRun) {
	// The split hashes the address, so these clients divide alike in every run.
	clients := func() map[string]int {
		answers := map[string]int{}
		for client := range 60 {
			ask := func() string { return askOn(dialFrom(e.T, fmt.Sprint("127.0.1.", client+1), e.at(8080)), "news", "") }
			first := ask()
			same(e.T, "a client's second answer", ask(), first)
			answers[first]++
		}
		return answers
	}
	if answers := clients(); answers["news-canary-1"] == 0 || answers["news-stable-1"] < 45 || len(answers) != 2 {
		e.Errorf("the clients went to %v", answers)
	}
	e.cli(`{kind: Task, id: news-canary-1, app: /news/canary, host: 127.0.0.1, ports: [1], state: unhealthy}`, "apply", "-f", "-", "--wait")
	same(e.T, "the stable app's clients without a canary", clients()["news-stable-1"], 60)
}

func checkBlueGreenExample(e *exampleRun) {
	e.want("pay-blue-1", 8080, "GET pay.example.com/")
	e.want("pay-green-1", 8080, "GET green.pay.example.com/")
	e.cli(strings.NewReplacer("weight: 100", "weight: 0", "weight: 0", "weight: 100").Replace(e.text), "apply", "-f", "-", "--wait")
	e.want("pay-green-1", 8080, "GET pay.example.com/")
}

func checkProtectedExample(e *exampleRun) {
	login := func(password string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("ops:"+password))
	}
	e.want("forum-1", 8080, "GET forum.example.com/")
	header := e.want("forum-1", 8080, "GET forum.example.com/admin", login("change-me"))
	same(e.T, "the login that the task sees", header.Get("Seen-Authorization"), "")
	same(e.T, "Cache-Control", header.Get("Cache-Control"), "no-store")
	e.want("401", 8080, "GET FORUM.example.com/admin/users")
	for _, path := range []string{"//admin", "/%61dmin", "/x/../admin", "/Admin"} {
		e.want("400", 8080, "GET forum.example.com"+path)
	}
	for range 25 {
		e.request(8080, "GET forum.example.com/admin", login("a guess"))
	}
	e.want("429", 8080, "GET forum.example.com/admin", login("a guess"))
	e.cli(strings.Replace(e.text, "127.0.0.0/8, ", "", 1), "apply", "-f", "-", "--wait")
	e.want("403", 8080, "GET forum.example.com/admin", login("change-me"))
}

func checkRewriteExample(e *exampleRun) {
	header := e.want("charts-1", 8080, "GET tools.example.com/charts/cpu?since=1h")
	same(e.T, "the stripped path", header.Get("Seen-Path"), "/cpu?since=1h")
	same(e.T, "the prefix", header.Get("Seen-X-Forwarded-Prefix"), "/charts")
	same(e.T, "the replaced path", e.want("users-1", 8080, "GET tools.example.com/v1/users").Get("Seen-Path"), "/api/v1/users")
	e.want("400", 8080, "GET tools.example.com/v1/../../metrics")
}
