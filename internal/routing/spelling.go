package routing

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// A task may decode a path once or twice, fold its case, merge its slashes and drop parts of it.
// Proxies do all of that to a copy, to see whether a request could be read as a restricted one.
// These patterns mean the same in Go and in HAProxy, where they are matched in any letter case.
const (
	// SoundHost is a host, once its port and last dots are gone, that can be read in one way only.
	SoundHost = `^([a-z0-9_.-]*|\[[0-9a-f:.]+\])$`
	// SoundTarget is a request's target whose path all tasks take to start at the same place.
	SoundTarget = `^(https?://[^/?\x23\x5c]*(/|\?|$)|/|\*$)`
	// UnsoundPath is a path as sent that has raw bytes, or starts as a reference to another host does.
	UnsoundPath = `[^!-~]|^/[/\x5c].`
	// UnsoundEncoding is, at any stage of decoding: a NUL, IIS's or an overlong escape, and
	// parameters whose end depends on whether they are cut off before or after the next stage.
	UnsoundEncoding = `%00|%u[0-9a-f]{4}|%c[01]%|;[^/;]*(%2f|%5c|\x5c)`
	// UnsoundDecoded is, after decoding twice: a third encoding, or a segment that climbs.
	UnsoundDecoded = `%[0-9a-f]{2}|[/\x5c][\x01-\x20]*\.[\x01-\x20]*\.[.\x01-\x20]*[/\x5c;?\x23]`
	// Parameters is the end of a segment that some tasks drop.
	Parameters = `([;?\x23]|::)[^/\x5c]*`
	// Separators is what some tasks take for one slash.
	Separators = `[/\x5c][/\x5c\x01-\x20]+|\x5c`
)

var (
	soundHost, soundTarget = anyCase(SoundHost), anyCase(SoundTarget)
	unsoundPath            = anyCase(UnsoundPath)
	unsoundEncoding        = anyCase(UnsoundEncoding)
	unsoundDecoded         = anyCase(UnsoundDecoded)
	parameters, separators = anyCase(Parameters), anyCase(Separators)
	// Windows drops the dots and spaces at the end of a name.
	padding = anyCase(`[.\x01-\x20]+[/\x5c]`)
	escape  = anyCase(`%([0-9a-f]{2})?`)
)

func anyCase(pattern string) *regexp.Regexp { return regexp.MustCompile("(?i)" + pattern) }

// ReadPath returns the one form of all the spellings of a path, without a last slash. It is false
// for a path that tasks may read in ways that no one form stands for.
func ReadPath(path string) (read string, ok bool) {
	sent := path + "/"
	once, err := url.PathUnescape(sent)
	if err != nil || unsoundPath.MatchString(sent) || unsoundEncoding.MatchString(sent) || unsoundEncoding.MatchString(once) {
		return "", false
	}
	// A decoded "?" or "#" ends a segment as ";" does, and a "%" that starts no escape is only a character.
	twice := escape.ReplaceAllStringFunc(strings.NewReplacer("?", ";", "#", ";").Replace(once), func(text string) string {
		if code, err := strconv.ParseUint(text[1:], 16, 8); err == nil {
			return string([]byte{byte(code)})
		}
		return "_"
	})
	if unsoundEncoding.MatchString(twice) || unsoundDecoded.MatchString(twice) {
		return "", false
	}
	read = separators.ReplaceAllString(padding.ReplaceAllString(parameters.ReplaceAllString(lowerASCII(twice), ""), "/"), "/")
	return strings.TrimSuffix(read, "/"), true
}

func lowerASCII(text string) string {
	lowered := []byte(text)
	for i, b := range lowered {
		if 'A' <= b && b <= 'Z' {
			lowered[i] += 'a' - 'A'
		}
	}
	return string(lowered)
}

// Depth returns the number of segments in a path's one form.
func Depth(path string) int {
	read, _ := ReadPath(path)
	return strings.Count(read, "/")
}
