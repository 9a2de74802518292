package record

import (
	"errors"
	"fmt"
	"strings"
)

// ReservedPrefix starts the ids of derived ACLs. The grammar keeps it from all other ids.
const ReservedPrefix = "_"

// AppID gives an app's id its first slash.
func AppID(id string) string {
	if id == "" || id[0] == '/' {
		return id
	}
	return "/" + id
}

// DefaultAclID is the id of the ACL derived for an app from a group's default ACL.
func DefaultAclID(group, app string) string {
	return ReservedPrefix + "default/" + group + app
}

// LabelAclID is the id of an ACL derived for a group from an app's labels. The key tells the app's
// ACLs apart, and its prefix keeps it from being taken for a part of the app's id.
func LabelAclID(group, app, key string) string {
	return ReservedPrefix + "label/" + group + app + "/" + ReservedPrefix + key
}

// CheckID says why an id is not one of its kind. This is the one definition of the grammar:
// segments joined by slashes, with a slash in front for an app, and one segment alone for a group.
func CheckID(kind Kind, id string) error {
	switch kind {
	case Groups, Ensembles, Firewalls:
		return CheckSegment(id)
	case Apps:
		id = strings.TrimPrefix(id, "/")
	default:
		if strings.HasPrefix(id, "/") {
			return errors.New("only an app's id starts with a slash")
		}
	}
	if id == "" {
		return errors.New("it is empty")
	}
	for segment := range strings.SplitSeq(id, "/") {
		if segment == "" {
			return errors.New("it has two slashes in a row, or one at the end")
		}
		if err := CheckSegment(segment); err != nil {
			return err
		}
	}
	return nil
}

// CheckSegment says why a text is not one segment of an id. Listeners and ports are named so too.
func CheckSegment(segment string) error {
	if segment == "" {
		return errors.New("it is empty")
	}
	for i, r := range segment {
		switch {
		case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
		case r != '.' && r != '_' && r != '-':
			return fmt.Errorf("it contains %q, and only letters, digits, '.', '_' and '-' are allowed", r)
		case i == 0:
			return fmt.Errorf("%.64q starts with %q, not with a letter or a digit", segment, r)
		}
	}
	return nil
}

// Under reports whether an app's id is the prefix or lies below it, by whole segments.
func Under(id, prefix string) bool {
	rest, ok := strings.CutPrefix(id, strings.TrimSuffix(AppID(prefix), "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// HoldID is the id of the hold on a section of a target.
func HoldID(target, key string) string { return target + "/" + key }

// BaselineID is the id of the baseline that a group has for a record.
func BaselineID(group string, of Name) string { return group + "/" + of.String() }

// ParseBaselineID is the reverse of BaselineID.
func ParseBaselineID(id string) (group string, of Name, err error) {
	group, name, _ := strings.Cut(id, "/")
	of, err = ParseName(name)
	return group, of, err
}

// IsLabelAclID reports whether LabelAclID made an id.
func IsLabelAclID(id string) bool { return strings.HasPrefix(id, ReservedPrefix+"label/") }
