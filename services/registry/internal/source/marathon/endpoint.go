package marathon

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// endpoint is one member of the cluster. Its URL holds no credentials, so it is safe to print.
type endpoint struct {
	url   *url.URL
	login *url.Userinfo
}

func parseEndpoints(cfg Config) ([]endpoint, error) {
	var shared *url.Userinfo
	if cfg.User != "" {
		shared = url.UserPassword(cfg.User, cfg.Password)
	} else if cfg.Password != "" {
		return nil, errors.New("a password is given without a user")
	}
	var endpoints []endpoint
	for i, text := range cfg.Endpoints {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		// A URL that is refused is not quoted: there is no telling which part of it is a password.
		u, err := url.Parse(text)
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" ||
			u.RawQuery != "" || u.Fragment != "" || strings.Contains(u.Path, "@") {
			return nil, fmt.Errorf("endpoint %d is not a URL of the form http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH]; in a password, percent-encode what is not a letter or a digit", i+1)
		}
		endpoints = append(endpoints, endpoint{
			url:   &url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimRight(u.Path, "/")},
			login: cmp.Or(u.User, shared),
		})
	}
	if len(endpoints) == 0 {
		return nil, errors.New("no endpoint is given; expected a URL such as http://127.0.0.1:8080")
	}
	return endpoints, nil
}

func (e endpoint) authorize(request *http.Request) {
	if e.login != nil {
		password, _ := e.login.Password()
		request.SetBasicAuth(e.login.Username(), password)
	}
}

// serves reports whether a URL has the endpoint's scheme, host and port.
func (e endpoint) serves(u *url.URL) bool {
	port := func(u *url.URL) string {
		if u.Scheme == "https" {
			return cmp.Or(u.Port(), "443")
		}
		return cmp.Or(u.Port(), "80")
	}
	return e.url.Scheme == u.Scheme && strings.EqualFold(e.url.Hostname(), u.Hostname()) && port(e.url) == port(u)
}
