package check

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const maxWeight = 256

func checkBackend(s *typesv1.Section, facts *haproxyv1.Backend) error {
	if _, _, err := parseBackendName(strings.TrimPrefix(facts.GetName(), haproxycfg.TCPPrefix)); err != nil {
		return err
	}
	if !slices.Contains(haproxycfg.Algorithms(), facts.GetBalance()) {
		return fmt.Errorf("%s is not a way to balance", quote(facts.GetBalance()))
	}
	if path := facts.GetCheckPath(); path != "" {
		if err := routing.CheckHealthPath(path); err != nil {
			return fmt.Errorf("the health check's path: %w", err)
		}
	}
	if err := checkAuthorities(facts); err != nil {
		return err
	}
	for i, server := range facts.GetServers() {
		err := checkServer(server)
		if i > 0 && server.GetName() <= facts.GetServers()[i-1].GetName() {
			err = errors.New("it is repeated or out of order")
		}
		if err != nil {
			return fmt.Errorf("the server %s: %w", quote(server.GetName()), err)
		}
	}
	return checkText(s, haproxycfg.ConfigFile, haproxycfg.BackendText(facts))
}

func checkServer(server *haproxyv1.Server) error {
	name := server.GetName()
	if strings.Contains(name, "/") || record.CheckID(record.Tasks, strings.ReplaceAll(name, ":", "/")) != nil {
		return errors.New("its name is not made from a task's id")
	}
	if err := routing.CheckAddress(server.GetHost()); err != nil {
		return fmt.Errorf("host %s: %w", quote(server.GetHost()), err)
	}
	if port := server.GetPort(); port == 0 || port > math.MaxUint16 {
		return fmt.Errorf("port %d is not from 1 to %d", port, math.MaxUint16)
	}
	if weight := server.GetWeight(); weight > maxWeight {
		return fmt.Errorf("weight %d is more than %d", weight, maxWeight)
	}
	return checkOptions(server.GetOptions())
}

// checkOptions allows only what haproxycfg writes. Other options name files, and all of them go
// into runtime commands.
func checkOptions(options []string) error {
	for i := 0; i < len(options); i++ {
		option := options[i]
		if option == "check" || isTransportFlag(option) {
			continue
		}
		if i++; i == len(options) || !isOptionValue(option, options[i]) {
			return fmt.Errorf("the option %s is not allowed, or has no valid value", quote(option))
		}
	}
	return nil
}

func isOptionValue(option, value string) bool {
	switch option {
	case "rise", "fall", "port":
		n, err := strconv.ParseUint(value, 10, 16)
		return err == nil && n > 0
	case "minconn", "maxconn":
		n, err := strconv.ParseUint(value, 10, 31)
		return err == nil && n > 0
	case "inter":
		interval, err := time.ParseDuration(value)
		digits := strings.TrimSuffix(strings.TrimSuffix(value, "s"), "m")
		return err == nil && isNumber(digits) && interval > 0 && interval.Milliseconds() <= math.MaxInt32
	case "addr":
		// This takes IPv6 only in brackets, as HAProxy does.
		address, err := netip.ParseAddrPort(value + ":1")
		return err == nil && routing.CheckAddress(address.Addr().String()) == nil
	}
	return isTransportValue(option, value)
}
