package routing

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// ParseRange reads an IP address, or a range such as "10.0.0.0/8". IPv4 in IPv6's spelling is IPv4.
func ParseRange(text string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(text); err == nil && ip.Zone() == "" {
		text = fmt.Sprintf("%s/%d", ip, ip.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil && strings.ContainsAny(text, ", "):
		return netip.Prefix{}, errors.New("it has a space or a comma; give each range as an item of its own")
	case err != nil:
		return netip.Prefix{}, errors.New(`it is no IP address, and no range such as "10.0.0.0/8"`)
	case prefix != prefix.Masked():
		return netip.Prefix{}, fmt.Errorf("it has bits past its length; write %s for the range, or %s for the one address", prefix.Masked(), prefix.Addr())
	case prefix.Addr().Is4In6():
		return netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96), nil
	}
	return prefix, nil
}
