package gateway_test

import (
	"net/http"
	"testing"
)

func TestConsoleFilesAreServedAndRevalidated(t *testing.T) {
	s := start(t)
	s.do("GET /", "").is(http.StatusOK, "<title>Rattan</title>")
	script := s.do("GET /console/main.js", "").is(http.StatusOK)
	s.do("GET /console/main.js", "", "If-None-Match: "+script.header.Get("ETag")).is(http.StatusNotModified)
	s.do("GET /console/pages.js", "", "If-None-Match: "+script.header.Get("ETag")).is(http.StatusOK)
	for _, request := range []string{"GET /console/", "GET /console/lib", "GET /console/../console.go", "POST /"} {
		s.do(request, "").is(http.StatusNotFound)
	}
}

func TestListsAreSearchedAndKeptToSomeApps(t *testing.T) {
	s := start(t)
	s.do("POST /v1/records:apply", `{"records": [
		{"group": {"id": "g", "listeners": [{"name": "http", "bind": "127.0.0.1:8080"}], "defaultAcl": {"hosts": ["{{.Name}}.test"]}}},
		{"app": {"id": "/a", "env": {"PASSWORD": "hunter2"}}}, {"app": {"id": "/b"}}, {"app": {"id": "/c"}}, {"app": {"id": "/d"}},
		{"acl": {"id": "both", "paths": ["/Cart"], "split": [{"app": "/a", "weight": 1}, {"app": "/b", "weight": 1}]}}]}`).is(http.StatusOK)
	s.do("GET /v1/apps?search=+cART", "").has("apps.0.id", `"/a"`).has("apps.1.id", `"/b"`).has("apps.2", "null")
	s.do("GET /v1/apps?search=hunter2", "").has("apps", "[]")
	s.do("GET /v1/acls?search=/b", "").has("acls.0.id", `"both"`).has("acls.1", "null")
	s.do("GET /v1/acls?apps=b&apps=/a&apps=/c", "").has("acls.0.id", `"_default/g/c"`).has("acls.1.id", `"both"`).has("acls.2", "null")
	s.do("GET /v1/acls?apps=a&app=b", "").is(http.StatusBadRequest, "not both")
	s.do("GET /v1/routes?apps=a&apps=d&origin=default", "").has("routes.0.host", `"d.test"`).has("routes.1", "null")
}

func TestBambooServicesTakeEtags(t *testing.T) {
	s := start(t)
	put := func(rule, etag string) reply {
		return s.do("POST /v1/bambooServices:put", `{"service": {"id": "/a", "config": {"Acl": "`+rule+`"}}, "etag": `+etag+`}`)
	}
	etag := func() string { return s.do("GET /v1/acls/bamboo/a", "").at("etag") }
	put("path /1", `""`).is(http.StatusOK)
	first := etag()
	put("path /2", first).is(http.StatusOK)
	put("path /3", first).is(http.StatusConflict, "ETAG_STALE")
	s.do("POST /v1/bambooServices:delete", `{"id": "/a", "etag": `+first+`}`).is(http.StatusConflict, "ETAG_STALE")
	s.do("POST /v1/bambooServices:delete", `{"id": "/a", "etag": `+etag()+`}`).is(http.StatusOK)
}
