package zoocfg

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// The ports of a member that names none.
const (
	DefaultQuorumPort   = 2888
	DefaultElectionPort = 3888
	DefaultClientPort   = 2181
)

// DefaultDataDir is the rendered dataDir, relative to the agent's folder.
const DefaultDataDir = "data"

// MultiAddressFlag is the JVM flag for several addresses. No key of zoo.cfg replaces it.
const MultiAddressFlag = "-Dzookeeper." + KeyMultiAddress + "=true"

// Files is what one member runs from.
type Files struct {
	Config, MyID string
	// JVMFlags go into SERVER_JVMFLAGS.
	JVMFlags []string
}

// Render returns a member's files at bootstrap. Later ZooKeeper owns the membership, and zoo.cfg
// is the settings with KeyDynamicFile.
func Render(settings Settings, membership Membership, id int64) Files {
	files := Files{Config: settings.String() + membership.String(), MyID: strconv.FormatInt(id, 10) + "\n"}
	if membership.NeedsMultiAddress() {
		files.JVMFlags = []string{MultiAddressFlag}
	}
	return files
}

// MembershipOf returns the members of a valid ensemble, with their default ports and the addresses
// that settings add.
func MembershipOf(ensemble *registryv1.Ensemble) Membership {
	membership := make(Membership, len(ensemble.GetMembers()))
	for i, member := range ensemble.GetMembers() {
		membership[i] = serverOf(ensemble, member)
	}
	slices.SortStableFunc(membership, func(a, b Server) int { return cmp.Compare(a.ID, b.ID) })
	return membership
}

func serverOf(ensemble *registryv1.Ensemble, member *registryv1.Member) Server {
	server := Server{
		ID: int64(member.GetId()), Observer: member.GetRole() == registryv1.Member_ROLE_OBSERVER,
		Client: Endpoint{Host: clientHost(member), Port: int(cmp.Or(member.GetClientPort(), DefaultClientPort))},
	}
	own := map[string]*registryv1.MemberPorts{}
	for host, ports := range member.GetPortsByAddress() {
		own[CanonicalHost(host)] = ports
	}
	for _, host := range slices.Concat(member.GetAddresses(), ExtraHosts(ensemble.GetSettings()[ServerKey(server.ID)])) {
		host = CanonicalHost(host)
		address := Address{
			Host:         host,
			QuorumPort:   int(cmp.Or(own[host].GetQuorumPort(), member.GetQuorumPort(), DefaultQuorumPort)),
			ElectionPort: int(cmp.Or(own[host].GetElectionPort(), member.GetElectionPort(), DefaultElectionPort)),
		}
		if !slices.Contains(server.Addresses, address) {
			server.Addresses = append(server.Addresses, address)
		}
	}
	if member.Group != nil {
		server.Vote = &Vote{Group: int64(member.GetGroup()), Weight: 1}
		if member.Weight != nil {
			server.Vote.Weight = int64(member.GetWeight())
		}
	}
	return server
}

// clientHost keeps a member on loopback there, so that several can share a machine and a port.
func clientHost(member *registryv1.Member) string {
	switch addresses := member.GetAddresses(); {
	case member.GetClientAddress() != "":
		return CanonicalHost(member.GetClientAddress())
	case len(addresses) > 0 && IsLoopback(addresses[0]):
		return CanonicalHost(addresses[0])
	}
	return AnyHost
}

// ExtraHosts reads the value of the setting "server.ID".
func ExtraHosts(value string) []string {
	var hosts []string
	for host := range strings.SplitSeq(value, "|") {
		if host = strings.Trim(host, blanks); host != "" {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// SettingsOf returns the settings of one member of a valid ensemble: the defaults, the ensemble's
// own, and the generated ones.
func SettingsOf(ensemble *registryv1.Ensemble, id int64) Settings {
	// The admin server would take port 8080 on every address, and asks for no login.
	settings := Settings{KeyTickTime: "2000", KeyInitLimit: "10", KeySyncLimit: "5", KeyAdminServer: "false"}
	for _, member := range ensemble.GetMembers() {
		if int64(member.GetId()) != id || member.GetSecureClientPort() == 0 {
			continue
		}
		settings[KeyConnectionFactory] = NettyFactory
		settings[KeySecureClientPort] = strconv.Itoa(int(member.GetSecureClientPort()))
		if host := clientHost(member); !IsAnyHost(host) {
			settings[KeySecureClientAddress] = host
		}
	}
	for key, value := range ensemble.GetSettings() {
		if !IsServerKey(key) {
			settings[key] = Trim(value)
		}
	}
	commands := commandsIn(settings[KeyCommands])
	settings[KeyCommands] = strings.Join(append(commands, MissingCommands(settings[KeyCommands])...), ",")
	settings[KeyDataDir], settings[KeyReconfig], settings[KeyStandalone] = DefaultDataDir, "true", "false"
	return settings
}

func commandsIn(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

// MissingCommands returns the four-letter commands that agents need and a whitelist lacks.
func MissingCommands(list string) []string {
	listed := commandsIn(list)
	return slices.DeleteFunc([]string{"conf", "mntr", "ruok", "srvr"}, func(command string) bool {
		return slices.Contains(listed, command) || slices.Contains(listed, "*")
	})
}

// Reserved says what to do in place of setting a key that Rattan generates or leaves to agents, or
// returns "" for a free key. It knows the key in any case, and with the prefix of a JVM flag.
func Reserved(key string) string {
	key = strings.TrimPrefix(strings.ToLower(Trim(key)), "zookeeper.")
	is := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, key) })
	}
	switch {
	case is(KeyClientPort, KeyClientAddress, KeySecureClientPort, KeySecureClientAddress):
		return "set clientPort, secureClientPort or clientAddress on each member"
	case is(KeyDataDir, KeyDataLogDir):
		return "remove it; each member's agent is told where its data is"
	case is(KeyPeerType):
		return "set the member's role"
	case is(KeyMultiAddress):
		return "remove it; the JVM flag is set whenever a member has several addresses"
	case is(KeyDynamicFile, KeyReconfig, KeyStandalone, VersionKey), strings.HasPrefix(key, "digestauthenticationprovider."):
		return "remove it; members are changed through reconfig, which depends on it"
	case IsServerKey(key):
		return "give the member under members; server.ID takes only further hosts, as in extra-a|extra-b"
	case isVoteKey(key):
		return "set group and weight on each member; ZooKeeper reads every key that starts so as membership"
	}
	return ""
}
