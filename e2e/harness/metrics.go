package harness

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// metricsPorts are where the roles without a gateway serve /metrics, with Options.Metrics.
var metricsPorts = map[string]int{"registry": 17410, "renderer": 17411, "validator": 17412, "agent": 17413}

// MetricsAddress returns where a role serves /metrics.
func (c *Cluster) MetricsAddress(role string) string {
	if port, own := metricsPorts[role]; own {
		return fmt.Sprint(c.IP, ":", port)
	}
	return c.Gateway
}

// Send makes a request with further headers, as pairs of name and value, and returns the reply.
func (c *Cluster) Send(method, address, path, body string, headers ...string) (http.Header, string, error) {
	request, err := http.NewRequest(method, c.scheme+"://"+address+path, strings.NewReader(body))
	if err != nil {
		return nil, "", err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	}
	return response.Header, string(text), err
}

// Scrape returns the series at an address, each under its name and labels as they were spelled.
func (c *Cluster) Scrape(address string) (map[string]float64, error) {
	_, text, err := c.Send(http.MethodGet, address, "/metrics", "")
	if err != nil {
		return nil, err
	}
	series := map[string]float64{}
	for line := range strings.Lines(text) {
		if line[0] == '#' {
			continue
		}
		cut := strings.LastIndexByte(line, ' ')
		if _, twice := series[line[:cut]]; twice {
			return nil, fmt.Errorf("%s is there twice", line[:cut])
		}
		if series[line[:cut]], err = strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64); err != nil {
			return nil, err
		}
	}
	return series, nil
}
